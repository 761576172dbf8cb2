"""Finds the programs, files and folders that a job's commands and shell scripts name.

`lanes.plan.sharing.job_commands` reads the same text for another purpose: it splits the text into commands, from the
config alone. This module needs only the words, and resolves each with the job's real environment and PATH.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

from lanes.config.model.field_types import Command, InvokeTask
from lanes.config.model.job import Job
from lanes.system.inherited_variables import matches_any
from lanes.system.subprocesses import which

PYTHON_NAME = re.compile(r"(python|pypy)[\d.]*t?")

_SHELL_WORD = re.compile(r"[\w./+~@][\w./+~@-]*")
# This matches a glob such as data/*.csv or *.csv.
_SHELL_GLOB = re.compile(r"(?<![\w./*-])(?:(?:\./)?\w[\w./-]*/[\w.-]*\*[\w.*/-]*|\*\.\w+)")
# This matches the target of a redirection, and the first file after `tee`, `touch`, `mkdir` or `rm`.
_WRITTEN_FILE = re.compile(
    r"(?:>>?|(?:(?<=\btee )|(?<=\btouch )|(?<=\bmkdir )|(?<=\brm ))(?:-\w+ )*)[ \t]*[^\s;&|()<>$`]+"
)
_IMPORT_PATH = re.compile(r"\bPYTHONPATH='?([^\s;']+)")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# pip and uv start a script with this line, under sh, if the interpreter's path is too long for `#!`.
_EXEC_LINE = r"^'''exec' [\"']?(/[^\"']+?)[\"']? \"\$0\""
_SHELLS = ("sh", "bash", "dash", "zsh")
# A command that names one of these programs also depends on the files from which the program reads its tasks.
_TASK_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile",), "npm": ("package.json",)}
# A variable whose value has one of these endings may name a settings file.
_SETTINGS_ENDINGS = (".toml", ".ini", ".cfg", ".conf", ".yaml", ".yml", ".env", ".py", ".txt")
_MAX_SHEBANG_BYTES = 512
_MAX_SCRIPT_BYTES = 100_000
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")


def steps_around_run(job: Job) -> tuple[Command | InvokeTask, ...]:
    """Return the job's `setup`, `check` and `teardown` steps."""
    return (*job.setup, *job.check, *job.teardown)


class CommandInputs:
    """The words of a job's commands, and the programs, files and folders that those words name.

    Every word is looked up, because a program may be an argument, as in `timeout 5 tool`. A false match only makes the
    key stricter. Shell scripts and makefiles below `top` are searched for further words.
    """

    def __init__(self, job: Job, list_command: Command | None, top: Path, cwd: Path, env: Mapping[str, str]) -> None:
        self.words: set[str] = set()
        self.programs: dict[str, str] = {}  # The path of each word that names an executable file.
        self.files: set[str] = set()  # The absolute paths of the files that the words name.
        self.folders: set[str] = set()  # The absolute paths of the folders that the words name.
        self.globs: set[str] = set()  # The wildcard patterns in the commands, as absolute paths.
        self.import_path: list[str] = []  # The folders that a command puts in PYTHONPATH.
        self._top = top
        self._cwd = cwd
        self._env = {**env, "PWD": ".", "LANES_TRIAL": "1"}
        self._trial_count = job.repeat
        self._is_sandbox = job.uses_only_listed_files
        self._read_files: set[str] = set()
        # A word may name a script, whose own words are then added to this list.
        self._pending = list(self._words_in_definition(job, list_command))
        while self._pending:
            word = self._pending.pop()
            if word not in self.words and "\0" not in word:
                self.words.add(word)
                self._classify(word)
        if self._is_sandbox and job.is_graded and not job.container:
            self._add_tools_of_sandbox(job)

    def has_any(self, *programs: str) -> bool:
        """Return whether a word is one of these names, or a path that ends in one."""
        return any(os.path.basename(word) in programs for word in self.words)

    def has_option(self, *flags: str) -> bool:
        """Return whether one of these flags is in the commands or in $PYTEST_ADDOPTS."""
        options = self._env.get("PYTEST_ADDOPTS", "").split()
        # The words of a command are stored without their leading dashes.
        return any(flag.lstrip("-") in self.words or flag in options for flag in flags)

    def _words_in_definition(self, job: Job, list_command: Command | None) -> Iterator[str]:
        """Yield the words of the job's commands, arguments and variables, and the programs that Lanes starts for it."""
        server = job.assertions.server if job.assertions else None
        for command in (job.run, list_command, server, *steps_around_run(job)):
            if isinstance(command, InvokeTask):
                yield from (sys.executable, *command.args)
            elif isinstance(command, str):
                yield from ("bash", *self._words_in(command))
            elif command:
                for item in command:  # An item may be a script, as after `sh -c`.
                    yield from (item, *self._words_in(item))
        for value in (*job.args, *job.env.values()):
            yield from self._words_in(value)
        for name, value in self._env.items():
            is_counted = not (job.trust_inputs or matches_any(name, job.ignore_env))
            if is_counted and value.endswith(_SETTINGS_ENDINGS):
                yield value
        for model in (job.agent, job.judge):
            if model:
                yield from _SHELL_WORD.findall(model.bin or f"{model.vendor} {model.vendor}-agent")
                yield from self._words_in(" ".join(model.args))
        for mcp_server in job.agent.mcp.values() if job.agent else ():
            for item in (*mcp_server.command, *mcp_server.args, *mcp_server.env.values()):
                yield from (item, *self._words_in(item))
        if job.nox:
            yield sys.executable
        if job.tox:
            from lanes.plan.sharing.tox_commands import commands_in_environment
            from lanes.system.tox_program import find_tox

            yield find_tox(self._cwd, self._env) or "tox"
            yield from self._words_in(commands_in_environment(self._cwd, job.tox, job.args))

    def _add_tools_of_sandbox(self, job: Job) -> None:
        """Record the repository's programs that an agent in a sandbox can run, although no command may name them."""
        if job.agent and job.agent.bin and "/" in job.agent.bin:
            self._classify(os.path.join(os.path.relpath(".", job.cwd), job.agent.bin))  # It starts at the project.
        for folder in self._env.get("PATH", "").split(os.pathsep):
            real = Path(os.path.realpath(folder))
            # The key covers a virtual environment by its packages. Its scripts differ in every clone.
            if os.path.isabs(folder) and real.is_relative_to(self._top) and not (real.parent / "pyvenv.cfg").exists():
                for file in real.glob("*"):
                    if file.is_file() and os.access(file, os.X_OK):
                        self.programs[str(file.relative_to(self._top))] = str(file)

    def _words_in(self, script: str) -> list[str]:
        """Return the words of a shell script, except targets such as the file after `>`, `tee`, `touch` or `rm`.

        The globs and the PYTHONPATH entries in the text are recorded on the way.
        """
        expanded = self._expand(script).replace('"', "")
        for value in _IMPORT_PATH.findall(expanded):
            self.import_path += value.split(os.pathsep)
        expanded = _WRITTEN_FILE.sub(" ", expanded)
        self.globs.update(os.path.normpath(self._cwd / glob) for glob in _SHELL_GLOB.findall(expanded))
        return _SHELL_WORD.findall(expanded)

    def _expand(self, script: str) -> str:
        """Return a script with its variables replaced. A line with $LANES_TRIAL is there once for each trial.

        All trials share one key, so that must cover every file that a word such as `cases/$LANES_TRIAL` names.
        """
        texts = [Template(script).safe_substitute(self._env)]
        if self._trial_count > 1:
            lines = Template("\n".join(line for line in script.splitlines() if "LANES_TRIAL" in line))
            texts += [lines.safe_substitute(self._env, LANES_TRIAL=trial) for trial in range(2, self._trial_count + 1)]
        return "\n".join(texts)

    def _classify(self, word: str) -> None:
        """Record the program, file or folder that a word names, and queue the further words that it leads to."""
        expanded = word
        if word.startswith("~/"):
            expanded = self._env.get("HOME", "~") + word[1:]
        if program := which(expanded, self._env, self._cwd):
            self.programs[word] = program
            self._queue_words_of_file(program)
        path = os.path.normpath(os.path.join(self._cwd, expanded))
        # A sandbox holds none of the project's files except the job's `files`, which are in the key already.
        is_visible = os.path.isabs(expanded) or not self._is_sandbox
        if is_visible and os.path.isfile(path) and not path.startswith(_KERNEL_FOLDERS):
            self.files.add(path)
            self._queue_words_of_file(path)
        elif is_visible and os.path.isdir(path):
            self.folders.add(path)
        self._pending += _TASK_FILES.get(word, ())

    def _queue_words_of_file(self, path: str) -> None:
        """Queue the words of a file's `#!` line for look-up.

        If the file is one of the repository's shell scripts, or a task file such as a Makefile, queue all of its words.
        """
        if path in self._read_files:
            return
        self._read_files.add(path)
        with suppress(OSError), open(path, "rb") as file:
            start = file.readline(_MAX_SHEBANG_BYTES)
            interpreter = []
            if start.startswith(b"#!"):
                interpreter = os.fsdecode(start.removeprefix(b"#!")).split()
            self._pending += interpreter
            is_shell = _is_shell_script(path, interpreter)
            if (is_shell or _is_task_file(path)) and Path(path).is_relative_to(self._top):
                script = os.fsdecode(start + file.read(_MAX_SCRIPT_BYTES))
                self._pending += self._words_in(_COMMENT.sub("", script))
            elif is_shell:
                self._pending += re.findall(_EXEC_LINE, os.fsdecode(file.readline()))


def _is_shell_script(path: str, interpreter: list[str]) -> bool:
    """Return whether a file is a shell script, by its name or by `interpreter`, the words of its `#!` line."""
    return path.endswith(".sh") or any(os.path.basename(word) in _SHELLS for word in interpreter)


def _is_task_file(path: str) -> bool:
    """Return whether a file holds the commands of make, just or npm."""
    return any(os.path.basename(path) in names for names in _TASK_FILES.values())
