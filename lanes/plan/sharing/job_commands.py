"""Reads the commands that a job may run, without running any.

The reading follows the job into its Nox session or tox environment, scripts, Makefile targets and task runners. It
takes every branch, so it may find commands that never run. A value that is known only at run time stays as `$NAME`.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from lanes.config.locate import NOXFILE
from lanes.config.model.field_types import InvokeTask
from lanes.config.placeholders import matrix_variable
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.script_files import commands_in_task_file, possible_pytest_addopts, read_script
from lanes.plan.sharing.shell_words import VARIABLE_REFERENCE, Words, expand_variables, has_any, split_commands

_MAX_SCRIPTS = 200  # Without a limit, a Makefile that calls itself with ever new arguments would be read for ever.

_PYTHON_AXES = ("python", "py", "python-version", "python_version", "interpreter")
_PYTHON_VERSION = r"""(?x)
    (?<![\w.=]) (?:(?:pypy|py|cp)-?)? 3\.(?:[89]|1\d) (?:\.\d+)? t?\b   # 3.12, pypy-3.10 or 3.13.1t, but not x==3.12
    | \b(?:pypy|py|cp)3\d+\b                                           # py312
"""
_PYTHON_OF_NOX_VARIANT = r"-((?:pypy|python)?-?\d[\w.]*)$"  # Matches the end of tests-3.12.

# The word after one of these may be a script that runs.
_LAUNCHERS = ("python", "pypy", "bash", "sh", "zsh", "dash", "source", ".", "node", "run", "exec", "time", "env")
_SHELL_KEYWORDS = ("if", "then", "elif", "else", "do", "while", "until", "!", "{", "command")
# Each of these programs takes its commands from one of these files. The whole file is read, whichever task is named.
_TASK_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "npm": ("package.json",),
    "pnpm": ("package.json",),
    "yarn": ("package.json",),
    "hatch": ("pyproject.toml", "hatch.toml"),
    "pdm": ("pyproject.toml", "hatch.toml"),
    "poe": ("pyproject.toml", "hatch.toml"),
}


class JobCommands:
    """Every command that one job may run.

    `all` holds each command as a tuple of words. `text` holds the same commands as one string, with one on each line.
    """

    def __init__(self, job: PlannedJob, root: Path) -> None:
        definition = job.definition
        self.job = job
        self.cwd = "." if definition.nox else definition.cwd  # Nox changes to the noxfile's folder.
        self.folder = root if self.cwd == "." else root / self.cwd
        self.in_session: list[Words] = []  # The commands that the job's Nox session or tox environment starts.
        self.outside_session: list[Words] = []  # All other commands, including those in scripts that a session runs.
        self._variables = {matrix_variable(name): value for name, value in job.matrix.items()}
        self._variables |= {str(name): value for name, value in definition.env.items()}
        self._scripts_read: set[str] = set()
        self._python_sources: list[str] = []  # Only a part of each is in `_scripts_read`, as shell text.

        for step in (*definition.setup, definition.run or "", *definition.check, *definition.teardown):
            if isinstance(step, InvokeTask):
                step = ["invoke", step.invoke, *step.args]
            script = step if isinstance(step, str) else " ".join(step)
            self._add_commands(script, self.outside_session)
        if definition.nox:
            self._add_nox_session(root / NOXFILE, definition.nox, definition.args)
        if definition.tox:
            from lanes.plan.sharing.tox_commands import commands_in_environment

            self._add_commands(commands_in_environment(self.folder, definition.tox, definition.args), self.in_session)
        self.all = self.in_session + self.outside_session
        self.text = "\n".join(" ".join(words) for words in self.all)

    @property
    def changes_folder(self) -> bool:
        """Whether some command may work in a folder other than the job's `cwd`."""
        return any(has_any(words, "cd", "pushd", "-C", "--directory", "--project") for words in self.all)

    @property
    def starts_tox_or_hatch(self) -> bool:
        """Whether some command may start one of these tools."""
        return any(_is_program(word, "tox") or _is_program(word, "hatch") for word in self.text.split())

    @property
    def python_version(self) -> str:
        """The Python version that the job's definition seems to ask for, such as "3.12" or "py312", or else ""."""
        definition = self.job.definition
        for axis, value in self.job.matrix.items():
            if axis.lower() in _PYTHON_AXES:
                return value
        run = definition.run if isinstance(definition.run, str) else " ".join(definition.run or ())
        text = " ".join([*self.job.matrix.values(), *definition.env.values(), definition.nox or "", run])
        if "3" not in text:  # Most jobs can do without compiling the patterns below.
            return ""
        text = re.sub(r"(?<=\w)=(?!=)", " ", text)  # This splits --python=3.12, but not the requirement x==3.12.
        version = re.search(_PYTHON_VERSION, text)
        return version[0] if version else ""

    def mentions(self, pattern: str) -> bool:
        """Return whether the pattern occurs in the job's commands or `env`, or in any file that holds its commands."""
        texts = [*self._scripts_read, *self._python_sources, *self._variables.values(), *self.job.definition.args]
        if self.job.definition.tox or self.starts_tox_or_hatch:
            from lanes.plan.sharing.tox_commands import config_text

            texts.append(config_text(self.folder))
        return any(re.search(pattern, text) for text in texts)

    def as_glob(self, path: str) -> str:
        """Convert a path in one of the job's commands to a glob that is relative to the project's folder.

        Each variable with an unknown value becomes a wildcard, so `out/$NAME.xml` gives `out/*.xml`.
        """
        glob = re.sub(VARIABLE_REFERENCE, "*", path)
        if path.startswith("$") and "/" in path:
            return "**/" + glob.partition("/")[2]
        return os.path.normpath(os.path.join(self.cwd, glob))

    def _add_nox_session(self, noxfile: Path, variant: str, posargs: Words) -> None:
        """Add the commands of one variant of a Nox session, such as tests-3.12(db='pg')."""
        from lanes.plan.sharing.python_source import commands_in_python

        session = variant.partition("(")[0]
        self._variables["session.name"] = re.sub(r"[^\w.-]", "_", variant)
        if python := re.search(_PYTHON_OF_NOX_VARIANT, session):
            session = session[: python.start()]
            self._variables["session.python"] = python[1]
        links = self.job.links
        others_run_notified = bool(links.notifies) and links.notifies <= links.delegated
        source = read_script(noxfile)
        self._python_sources.append(source)
        script = commands_in_python(source, (session,), with_notified=not others_run_notified)
        self._add_commands(script.replace("${session.posargs}", " ".join(posargs)), self.in_session)

    def _add_commands(self, script: str, destination: list[Words]) -> None:
        """Add the script's commands to `destination`, and those of the scripts that it calls to `outside_session`."""
        if script in self._scripts_read or len(self._scripts_read) > _MAX_SCRIPTS:
            return
        self._scripts_read.add(script)
        for words in split_commands(expand_variables(script, self._variables)):
            destination.append(words)
            for called_script in self._scripts_called_by(words):
                self._add_commands(called_script, self.outside_session)

    def _scripts_called_by(self, words: Words) -> Iterator[str]:
        """Yield, as shell text, the content of each script, Makefile recipe or task file that one command may run.

        For a pytest command, yield the options that `addopts` may add to it.
        """
        may_be_script = True
        for index, word in enumerate(words):
            program = os.path.basename(word)
            arguments = words[index + 1 :]
            if program in ("pytest", "py.test"):
                yield possible_pytest_addopts(self.folder, self._variables.get("PYTEST_ADDOPTS"))
            elif program in ("make", "gmake"):
                from lanes.plan.sharing.makefile import commands_in_makefile

                yield commands_in_makefile(self.folder, arguments)
            elif program in ("invoke", "inv"):
                yield self._script_text("tasks.py", arguments)
            elif program == "nox":
                yield self._script_text(NOXFILE, arguments)
            elif _is_program(word, "tox"):
                from lanes.plan.sharing.tox_commands import commands_in_tox_call

                yield commands_in_tox_call(self.folder, arguments)
            elif program in _TASK_FILES:
                for name in _TASK_FILES[program]:
                    yield commands_in_task_file(self.folder / name)
            elif index > 0 and words[index - 1] == "-m":
                module_path = word.replace(".", "/")
                yield self._script_text(f"{module_path}.py")
                yield self._script_text(f"{module_path}/__main__.py")
            elif may_be_script and (index > 0 or _looks_like_path(word)):  # A bare first word is found on the PATH.
                yield self._script_text(word)

            if program == "." or program.rstrip("0123456789.") in _LAUNCHERS:
                may_be_script = True
            elif not _can_precede_script(word):
                may_be_script = False

    def _script_text(self, path: str, functions: Words = ()) -> str:
        """Return a script of the project as shell text, or "" if there is no such script.

        If a Python script defines any of `functions`, its other functions are left out unless those use them.
        """
        if "venv/" in path or path.startswith("/"):  # These are installed programs, not the project's own scripts.
            return ""
        text = read_script(self.folder / path)
        first_line = text.partition("\n")[0]
        if text and (path.endswith(".py") or "python" in first_line):
            from lanes.plan.sharing.python_source import commands_in_python

            self._python_sources.append(text)
            return commands_in_python(text, functions)
        return text


def _is_program(word: str, name: str) -> bool:
    """Return whether the word names the program, as it does in `.venv/bin/tox`, `uvx tox@4` and `${TOX:-tox}`."""
    return name in word and bool(re.search(rf"(?:^|/|:-){name}(?:[@=<>].*|\}})?$", word))


def _looks_like_path(word: str) -> bool:
    return "/" in word or "." in word[1:]


def _can_precede_script(word: str) -> bool:
    """Return whether the word is an option, a variable, an assignment, a shell keyword or a number."""
    return word.startswith(("-", "$")) or "=" in word or word in _SHELL_KEYWORDS or word[0].isdigit()
