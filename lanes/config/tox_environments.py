"""Tells what a project's tox environments are, from tox's config file and without starting tox.

tox is not a dependency of Lanes, and asking it would add about half a second to every plan. The answers only serve to
plan jobs and to write a first config. Whether an environment exists, and what it runs, is decided by tox itself.
"""

import configparser
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from lanes.config.tox_ini import ToxIni
from lanes.config.tox_toml import ToxToml
from lanes.errors import UsageError

CONFIG_FILES = ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml")  # tox reads the first that has its settings.

_PYTHON_FACTOR = re.compile(
    r"(?:^|-)(?:(?P<name>py|pypy|cpython|graalpy)-?(?P<major>[23])\.?|(?P<bare>[23])\.)"
    r"(?P<minor>\d\d?)(?P<patch>(?(name)(?:\.\d+)?))(?P<build>t?)(?=-|$)"
)
_SUBSTITUTION = re.compile(r"\{([^{}]*)\}")
_MAX_NESTING = 10


class ToxEnvironments:
    """The environments in one config file of tox."""

    def __init__(self, path: Path, source: ToxIni | ToxToml) -> None:
        self.path = path
        self._source = source
        with _reading(path):
            self._listed = source.default_names()
            self._described = source.described_names()

    def default_names(self) -> list[str]:
        """Return the environments that a bare `tox` runs."""
        return self._listed or ["py"]

    def other_names(self) -> list[str]:
        """Return the other environments that the file describes, except those in which tox builds packages."""
        defaults = self.default_names()
        return [name for name in self._described if name not in defaults and not name.startswith(".")]

    def describes(self, name: str) -> bool:
        """Return whether the environment is in `env_list`, or has settings of its own."""
        return name in self._listed or name in self._described

    def setting(self, name: str, *keys: str) -> list[str]:
        """Return the lines of one of the environment's settings. `keys` are its spellings."""
        with _reading(self.path):
            return self._source.setting(name, *keys)

    def depends(self, name: str) -> list[str]:
        """Return the names, or globs, of the environments that have to end before this one starts."""
        with _reading(self.path):
            return self._source.names_in(name, "depends")

    def ignores_outcome(self, name: str) -> bool:
        """Return whether tox passes although the environment fails."""
        return _is_true(self.setting(name, "ignore_outcome"))

    def installs_project(self, name: str) -> bool:
        """Return whether tox builds the project and installs it in the environment."""
        if _is_true(self._source.core_setting("no_package", "skipsdist")) or self.setting(name, "package") == ["skip"]:
            return False
        return not _is_true(self.setting(name, "skip_install"))

    def commands(self, name: str, posargs: tuple[str, ...] = ()) -> list[str]:
        """Return the environment's commands as lines of shell text."""
        lines = []
        for key in ("commands_pre", "commands", "commands_post"):
            lines += self.setting(name, key)
        return [self.substitute(line, name, posargs) for line in lines]

    def folder(self, name: str, suffix: str = "") -> Path:
        """Return the environment's folder. With a suffix, it is the one that Lanes' tox plugin chooses instead."""
        own = [] if suffix else self.setting(name, "env_dir", "envdir")
        text = self.substitute("".join(own) or f"{{work_dir}}/{name}{suffix}", name)
        return self.path.parent / os.path.expandvars(text)

    def substitute(self, line: str, name: str, posargs: tuple[str, ...] = ()) -> str:
        """Return a line of an environment's setting with tox's substitutions filled in, or else written as `$NAME`."""
        with _reading(self.path):
            work_dir = "".join(self._source.core_setting("work_dir", "toxworkdir")) or ".tox"
        known = {"envname": name, "envpython": "python", "toxinidir": ".", "toxroot": ".", "homedir": "$HOME"}
        known |= {"toxworkdir": work_dir, "workdir": work_dir, "envdir": f"{work_dir}/{name}", "/": "/", ":": ":"}
        known |= {f"env{kind}dir": f"{work_dir}/{name}/{kind}" for kind in ("tmp", "log", "bin")}

        def value_of(match: re.Match[str]) -> str:
            key, _, rest = match[1].partition(":")
            if key == "posargs":
                return " ".join(posargs) or rest
            if key == "env":
                variable, _, default = rest.partition(":")
                return default or f"${variable}"
            return known.get(match[1].replace("_", ""), "$TOX_VALUE")

        # Substitutions nest, and the posargs and the work folder may hold braces of their own.
        for _ in range(_MAX_NESTING):
            line, replaced = _SUBSTITUTION.subn(value_of, line)
            posargs = ()
            if not replaced or len(line) > 2**16:
                break
        return line

    def python(self, name: str) -> str | None:
        """Return the environment's Python, such as "3.12" or "pypy3.11", or None if it does not name exactly one."""
        if python := _python_in(name):
            return python
        specs = self.setting(name, "base_python", "basepython")
        specs = specs or self._python_files(name) or self.setting(name, "default_base_python")
        if len(specs) != 1 or not re.fullmatch(r"[\w.-]+", specs[0]):
            return None
        return _python_in(specs[0].lower().replace("python", "py").replace("cpy", "py"))

    def _python_files(self, name: str) -> list[str]:
        """Return the version in the first `base_python_file` that exists, as a list with at most one item."""
        for file in self.setting(name, "base_python_file"):
            path = self.path.parent / file
            if path.is_file():
                versions = re.findall(r"(?m)^\s*([^#\s]+)", path.read_text("utf-8-sig", errors="replace"))
                return versions[:1]
        return []


def python_of(root: Path, env: str) -> str | None:
    """Return the Python of a tox environment, such as "3.12" or "pypy3.11", or None if it does not name exactly one.

    `root` is the folder in which tox starts.
    """
    if python := _python_in(env):
        return python
    environments = find_environments(root)
    return environments.python(env) if environments else None


@cache
def find_environments(folder: Path) -> ToxEnvironments | None:
    """Return the environments that tox finds when it starts in `folder`, or None if it finds no config."""
    for candidate in (folder, *folder.parents):
        for name in CONFIG_FILES:
            path = candidate / name
            if source := _read_source(path):
                return ToxEnvironments(path, source) if source.has_tox_settings else None
    return None


def _is_true(lines: list[str]) -> bool:
    return "".join(lines).lower() in ("true", "1", "yes", "on")


def _python_in(name: str) -> str | None:
    """Return the Python that a factor of the name stands for, as `py312` does in `py312-django`."""
    match = _PYTHON_FACTOR.search(name)
    if not match:
        return "pypy3" if {"pypy", "pypy3"} & set(name.split("-")) else None
    implementation = match["name"] if match["name"] in ("pypy", "graalpy") else ""
    return f"{implementation}{match['major'] or match['bare']}.{match['minor']}{match['patch']}{match['build']}"


def _read_source(path: Path) -> ToxIni | ToxToml | None:
    """Return the settings in the file, or None if tox would go on to the next file."""
    if not path.is_file():
        return None
    with _reading(path):
        text = path.read_text("utf-8-sig")
        if path.name == "tox.ini":
            return ToxIni(text)
        if path.name == "tox.toml":
            return ToxToml(tomllib.loads(text))
        if path.name == "setup.cfg":
            return ToxIni(text, "tox:tox") if "[tox:tox]" in text else None
        table = tomllib.loads(text).get("tool", {}).get("tox") if "tox" in text else None
        if table and "legacy_tox_ini" in table:
            return ToxIni(table["legacy_tox_ini"])
        return ToxToml(table) if table else None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Raise `UsageError` if the block finds the file unreadable, malformed, or with a value of the wrong type."""
    try:
        yield
    except (OSError, ValueError, configparser.Error) as error:
        raise UsageError(f"{path}: tox's settings cannot be read: {error}") from None
    except (TypeError, AttributeError, KeyError):
        raise UsageError(f"{path}: one of tox's settings has the wrong form. `tox config` says which.") from None
