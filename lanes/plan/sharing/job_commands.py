"""Reads the commands that a job may run, without running any.

The reading follows the job into its Nox session, scripts, Makefile targets and task runners. It takes every branch,
so it errs toward commands that never run. A value that is known only at run time stays in the text as `$NAME`.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from lanes.config.locate import NOXFILE
from lanes.config.model.field_types import InvokeTask
from lanes.config.placeholders import matrix_variable
from lanes.plan.request import PlannedJob

Words = tuple[str, ...]  # one simple command, without its quotes

VARIABLE = r"\$\{([^{}\s]+)\}|\$(\w+)"
_PYTHON_VERSION = r"(?<![\w.=])(?:(?:pypy|py|cp)-?)?3\.(?:[89]|1\d)(?:\.\d+)?t?\b|\b(?:pypy|py|cp)3\d+\b"
_MAX_SCRIPT_BYTES = 256 * 1024
_MAX_SCRIPTS = 200  # a Makefile can call itself with ever new arguments
_SEPARATORS = str.maketrans({**dict.fromkeys(";&|`()", "\n"), **dict.fromkeys("'\"", None), ">": " > "})
_INTERPRETERS = ("python", "pypy", "bash", "sh", "zsh", "dash", "source", ".", "node", "run", "exec", "time", "env")
_SHELL_KEYWORDS = ("if", "then", "elif", "else", "do", "while", "until", "!", "{", "command")
_PYTEST_CONFIGS = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
# These programs take their commands from a file, which is read whole.
_TASK_FILES = {
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "tox.toml"),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
    **dict.fromkeys(("hatch", "pdm", "poe"), ("pyproject.toml", "hatch.toml")),
}


class JobCommands:
    """Every command that one job may run."""

    def __init__(self, job: PlannedJob, root: Path) -> None:
        definition = job.definition
        self.job = job
        self.cwd = "." if definition.nox else definition.cwd  # Nox changes to the noxfile's folder
        self.folder = root if self.cwd == "." else root / self.cwd
        self.in_session: list[Words] = []  # what its Nox session starts itself
        self.elsewhere: list[Words] = []
        self._variables = {matrix_variable(name): value for name, value in job.matrix.items()}
        self._variables |= {str(name): value for name, value in definition.env.items()}
        self._seen: set[str] = set()
        for step in (*definition.setup, definition.run or "", *definition.check, *definition.teardown):
            if isinstance(step, InvokeTask):
                step = ["invoke", step.invoke, *step.args]
            self._read(step if isinstance(step, str) else " ".join(step), self.elsewhere)
        if definition.nox:
            self._read_session(root / NOXFILE, definition.nox, definition.args)
        self.all = [*self.in_session, *self.elsewhere]
        self.text = "\n".join(" ".join(words) for words in self.all)

    @property
    def changes_folder(self) -> bool:
        return any(word in ("cd", "pushd", "-C", "--directory", "--project") for words in self.all for word in words)

    @property
    def python_version(self) -> str:
        """The Python that the job's definition seems to ask for, such as "3.12" or "py312". It may be empty."""
        definition = self.job.definition
        for axis, value in self.job.matrix.items():
            if axis.lower() in ("python", "py", "python-version", "python_version", "interpreter"):
                return value
        run = definition.run if isinstance(definition.run, str) else " ".join(definition.run or ())
        given = " ".join([*self.job.matrix.values(), *definition.env.values(), definition.nox or "", run])
        version = re.search(_PYTHON_VERSION, re.sub(r"(?<=\w)=(?!=)", " ", given)) if "3" in given else None
        return version[0] if version else ""

    def as_glob(self, path: str) -> str:
        """Return a glob from the project's folder for a path that a command names."""
        glob = re.sub(VARIABLE, "*", path)
        if path.startswith("$") and "/" in path:
            return "**/" + glob.partition("/")[2]
        return os.path.normpath(os.path.join(self.cwd, glob))

    def _read_session(self, noxfile: Path, variant: str, args: Words) -> None:
        from lanes.plan.sharing.python_source import commands_in_python

        name = variant.partition("(")[0]
        self._variables["session.name"] = re.sub(r"[^\w.-]", "_", variant)
        if python := re.search(r"-((?:pypy|python)?-?\d[\w.]*)$", name):
            name = name[: python.start()]
            self._variables["session.python"] = python[1]
        source = commands_in_python(read_script(noxfile), (name,))
        self._read(source.replace("${session.posargs}", " ".join(args)), self.in_session)

    def _read(self, script: str, into: list[Words]) -> None:
        if script in self._seen or len(self._seen) > _MAX_SCRIPTS:
            return
        self._seen.add(script)
        for words in _split(_expand(script, self._variables)):
            into.append(words)
            for called in self._called_by(words):
                self._read(called, self.elsewhere)

    def _called_by(self, words: Words) -> Iterator[str]:
        """Yield, as shell text, the scripts and settings that one command brings in."""
        may_be_program = True
        for index, word in enumerate(words):
            name, rest = os.path.basename(word), words[index + 1 :]
            if name in ("pytest", "py.test"):
                yield _pytest_options(self.folder, self._variables.get("PYTEST_ADDOPTS"))
            elif name in ("make", "gmake"):
                from lanes.plan.sharing.makefile import commands_in_makefile

                yield commands_in_makefile(self.folder, rest)
            elif name in ("invoke", "inv"):
                yield self._script("tasks.py", rest)
            elif name == "nox":
                yield self._script(NOXFILE, rest)
            elif name in _TASK_FILES:
                yield from (_task_file(self.folder / file) for file in _TASK_FILES[name])
            elif index and words[index - 1] == "-m":
                module = word.replace(".", "/")
                yield from (self._script(f"{module}.py"), self._script(f"{module}/__main__.py"))
            elif may_be_program and ("/" in word or "." in word[1:] or index):
                yield self._script(word)
            is_prefix = word.startswith(("-", "$")) or "=" in word or word in _SHELL_KEYWORDS or word[0].isdigit()
            may_be_program = (
                name.rstrip("0123456789.") in _INTERPRETERS or name == "." or (may_be_program and is_prefix)
            )

    def _script(self, path: str, functions: Words = ()) -> str:
        if "venv/" in path or path.startswith("/") or not (text := read_script(self.folder / path)):
            return ""
        if path.endswith(".py") or "python" in text.partition("\n")[0]:
            from lanes.plan.sharing.python_source import commands_in_python

            return commands_in_python(text, functions)
        return text


@cache
def read_script(path: Path) -> str:
    """Return the start of a text file. Anything else, and a file that cannot be read, is empty."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            data = file.read(_MAX_SCRIPT_BYTES)
    except (OSError, ValueError):
        return ""
    return "" if b"\0" in data else data.decode(errors="replace")


def assigned_values(name: str, words: Words) -> list[str]:
    """Return the values that one command gives to a variable or a long option, as in `NAME=value`."""
    return [word.partition("=")[2] for word in words if word.startswith(f"{name}=")]


def _expand(script: str, variables: Mapping[str, str]) -> str:
    if "$" not in script:
        return script
    return re.sub(VARIABLE, lambda match: variables.get(match[1] or match[2], match[0]), script)


def _split(script: str) -> Iterator[Words]:
    lines = [line for line in script.replace("\\\n", " ").splitlines() if not line.lstrip().startswith("#")]
    for line in "\n".join(lines).translate(_SEPARATORS).splitlines():
        if words := tuple(line.split()):
            yield words


def _task_file(path: Path) -> str:
    """Return a YAML, TOML, INI or JSON file with its punctuation removed, so that its commands read as commands."""
    text = re.sub(r"[\[\],]", " ", read_script(path))
    return re.sub(r"\s+=\s+", "= ", text).replace("COVERAGE_FILE= ", "COVERAGE_FILE=")


@cache
def _pytest_options(folder: Path, from_job: str | None) -> str:
    """Return the options that pytest adds to its command line, from `addopts` and `$PYTEST_ADDOPTS`."""
    options = [os.environ.get("PYTEST_ADDOPTS", "") if from_job is None else from_job]
    for name in _PYTEST_CONFIGS:
        if "addopts" in (text := read_script(folder / name)):
            # The value is a TOML list, a TOML text of several lines, or one line and the indented lines after it.
            value = r"""\[.*?\]\s*$|\"\"\".*?\"\"\"|'''.*?'''|[^\n]*(?:\n[ \t]+[^\n]*)*"""
            options += re.findall(rf"^\s*addopts\s*[=:][ \t]*({value})", text, re.MULTILINE | re.DOTALL)
    lines = [line.partition("#")[0] for option in options for line in option.splitlines()]
    return " ".join(lines).translate(str.maketrans("[],", "   "))
