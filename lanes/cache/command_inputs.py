"""The programs and files that a job's commands name, as far as its definition and its shell scripts show them."""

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
# Such as data/*.csv or *.csv.
_SHELL_GLOB = re.compile(r"(?<![\w./*-])(?:(?:\./)?\w[\w./-]*/[\w.-]*\*[\w.*/-]*|\*\.\w+)")
# The target of a redirection, and the first file after `tee`, `touch`, `mkdir` or `rm`.
_WRITTEN_FILE = re.compile(
    r"(?:>>?|(?:(?<=\btee )|(?<=\btouch )|(?<=\bmkdir )|(?<=\brm ))(?:-\w+ )*)[ \t]*[^\s;&|()<>$`]+"
)
_IMPORT_PATH = re.compile(r"\bPYTHONPATH='?([^\s;']+)")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_SHELLS = ("sh", "bash", "dash", "zsh")
_TASK_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile",), "npm": ("package.json",)}
_SETTINGS_ENDINGS = (".toml", ".ini", ".cfg", ".conf", ".yaml", ".yml", ".env", ".py", ".txt")  # in a variable
_MAX_SHEBANG = 512
_MAX_SCRIPT = 100_000
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")


def steps(job: Job) -> tuple[Command | InvokeTask, ...]:
    return (*job.setup, *job.check, *job.teardown)


class Commands:
    """Every word counts, as in `timeout 5 tool`: one too many only makes the key stricter.

    Shell scripts and makefiles below `top` are searched for words too.
    """

    def __init__(self, job: Job, list_command: Command | None, top: Path, cwd: Path, env: Mapping[str, str]) -> None:
        self.words: set[str] = set()
        self.programs: dict[str, str] = {}  # from each word that names an executable file to its path
        self.files: set[str] = set()  # the paths of the other files that are named
        self.folders: set[str] = set()
        self.globs: set[str] = set()
        self.import_path: list[str] = []  # what a command puts in PYTHONPATH
        self._top = top
        self._cwd = cwd
        self._env = {**env, "PWD": "."}
        self._is_sandbox = job.workspace == "sandbox"
        self._searched: set[str] = set()
        self._pending = list(self._first_words(job, list_command))
        while self._pending:
            word = self._pending.pop()
            if word not in self.words and "\0" not in word:
                self.words.add(word)
                self._resolve(word)

    def has_any(self, *programs: str) -> bool:
        """Return whether a word is one of these names, or a path that ends in one."""
        return any(os.path.basename(word) in programs for word in self.words)

    def has_option(self, *flags: str) -> bool:
        """Return whether one of these flags is in the commands or in $PYTEST_ADDOPTS."""
        options = self._env.get("PYTEST_ADDOPTS", "").split()
        return any(flag.lstrip("-") in self.words or flag in options for flag in flags)

    def _first_words(self, job: Job, list_command: Command | None) -> Iterator[str]:
        for command in (job.run, list_command, job.assertions and job.assertions.server, *steps(job)):
            if isinstance(command, InvokeTask):
                yield from (sys.executable, *command.args)
            elif isinstance(command, str):
                yield from ("bash", *self._split(command))
            elif command:
                for item in command:  # An item may be a script, as after `sh -c`.
                    yield from (item, *self._split(item))
        for value in (*job.args, *job.env.values()):
            yield from self._split(value)
        for name, value in self._env.items():
            is_counted = not (job.trust_inputs or matches_any(name, job.ignore_env))
            if is_counted and value.endswith(_SETTINGS_ENDINGS):
                yield value
        if job.agent:
            yield from _SHELL_WORD.findall(job.agent.bin or f"{job.agent.vendor} {job.agent.vendor}-agent")
        if job.nox:
            yield sys.executable

    def _split(self, script: str) -> list[str]:
        """Return the words of shell text, less the files that it plainly only writes."""
        expanded = Template(script).safe_substitute(self._env).replace('"', "")
        for value in _IMPORT_PATH.findall(expanded):
            self.import_path += value.split(os.pathsep)
        expanded = _WRITTEN_FILE.sub(" ", expanded)
        self.globs.update(os.path.normpath(self._cwd / glob) for glob in _SHELL_GLOB.findall(expanded))
        return _SHELL_WORD.findall(expanded)

    def _resolve(self, word: str) -> None:
        spelled = word
        if word.startswith("~/"):
            spelled = self._env.get("HOME", "~") + word[1:]
        if program := which(spelled, self._env, self._cwd):
            self.programs[word] = program
            self._search(program)
        path = os.path.normpath(os.path.join(self._cwd, spelled))
        is_in_reach = os.path.isabs(spelled) or not self._is_sandbox
        if is_in_reach and os.path.isfile(path) and not path.startswith(_KERNEL_FOLDERS):
            self.files.add(path)
            self._search(path)
        elif is_in_reach and os.path.isdir(path):
            self.folders.add(path)
        self._pending += _TASK_FILES.get(word, ())

    def _search(self, path: str) -> None:
        """Add the words of a file's `#!` line, and all the words of one of the project's shell scripts."""
        if path in self._searched:
            return
        self._searched.add(path)
        with suppress(OSError), open(path, "rb") as file:
            start = file.readline(_MAX_SHEBANG)
            interpreter = os.fsdecode(start[2:]).split() if start.startswith(b"#!") else []
            self._pending += interpreter
            is_shell = path.endswith(".sh") or any(os.path.basename(word) in _SHELLS for word in interpreter)
            is_task_file = any(os.path.basename(path) in names for names in _TASK_FILES.values())
            if (is_shell or is_task_file) and Path(path).is_relative_to(self._top):
                self._pending += self._split(_COMMENT.sub("", os.fsdecode(start + file.read(_MAX_SCRIPT))))
            elif is_shell:
                # pip and uv start a script with `exec` from sh where the interpreter's path is too long for `#!`.
                self._pending += re.findall(r"^'''exec' [\"']?(/[^\"']+?)[\"']? \"\$0\"", os.fsdecode(file.readline()))
