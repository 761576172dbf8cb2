"""Reads tox's INI format: https://tox.wiki/en/4.71.1/reference/config.html"""

import re
import sys
from collections.abc import Iterator
from configparser import ConfigParser
from fnmatch import fnmatchcase

# An open range such as `py3{12-}` ends at the Python versions that tox supports. These are those of tox 4.71.
OLDEST_MINOR = 11
NEWEST_MINOR = 15

_CONDITION = re.compile(r"([\w.!*?{}, -]+?)\s*:(?:\s+|$)")  # An example is `py3{11,12}-!cov: `.
_REFERENCE = re.compile(r"\{\[([^\]]+)\]([\w-]+)\}")  # An example is `{[testenv]commands}`.
_MAX_REFERENCE_DEPTH = 10  # Settings may refer to each other in a cycle.


class ToxIni:
    """The settings in a tox.ini, in setup.cfg, or in the `legacy_tox_ini` of pyproject.toml."""

    def __init__(self, text: str, core_section: str = "tox") -> None:
        self._parser = ConfigParser(interpolation=None)
        self._parser.read_string(text)
        self._core_section = core_section
        self._sections: dict[str, str] = {}  # The section of each environment that has one.
        for section in self._parser.sections():
            if section.startswith("testenv:"):
                for name in expand_names(section.removeprefix("testenv:")):
                    if name not in self._sections or section == f"testenv:{name}":
                        self._sections[name] = section

    @property
    def has_tox_settings(self) -> bool:
        """Whether the text is for tox. Some projects keep only flake8's or pytest's settings in a tox.ini."""
        return bool(self._sections) or any(map(self._parser.has_section, (self._core_section, "testenv")))

    def default_names(self) -> list[str]:
        """Return the names in `env_list`."""
        lines = self.core_setting("env_list", "envlist")
        return expand_names(",".join(lines))

    def described_names(self) -> list[str]:
        """Return the names of the environments that have a section."""
        return list(self._sections)

    def core_setting(self, *keys: str) -> list[str]:
        """Return the lines of a setting in `[tox]`. `keys` are its spellings."""
        return self._first_value([self._core_section], keys, environment="", depth=0)

    def setting(self, environment: str, *keys: str) -> list[str]:
        """Return the lines of a setting that apply to the environment. `keys` are its spellings."""
        section = self._sections.get(environment, f"testenv:{environment}")
        bases = ["testenv"]
        if self._parser.has_option(section, "base"):
            bases = expand_names(",".join(self._parser[section]["base"].splitlines()))
        sections = [section]
        for base in bases:
            sections.append(base if self._parser.has_section(base) else self._sections.get(base, ""))
        return self._first_value(sections, keys, environment, depth=0)

    def names_in(self, environment: str, key: str) -> list[str]:
        """Return the names of environments that a setting such as `depends` lists."""
        return expand_names(",".join(self.setting(environment, key)))

    def _first_value(self, sections: list[str], keys: tuple[str, ...], environment: str, depth: int) -> list[str]:
        """Return the value from the first section that has one. Lines that are all for other environments are none."""
        for section in sections:
            for key in keys:
                if not self._parser.has_option(section, key):
                    continue
                value = self._parser[section][key]
                lines = [self._resolve(line, environment, depth) for line in _lines_for(environment, value)]
                if lines or not value.strip():
                    return "\n".join(lines).replace("\\\n", " ").splitlines()
        return []

    def _resolve(self, line: str, environment: str, depth: int) -> str:
        """Return the line with each reference to another setting replaced by that setting's value."""

        def referenced_value(match: re.Match[str]) -> str:
            sections = [match[1]]
            if match[1].startswith("testenv:"):
                sections = [self._sections.get(match[1].removeprefix("testenv:"), ""), "testenv"]
            return "\n".join(self._first_value(sections, (match[2],), environment, depth + 1))

        return _REFERENCE.sub(referenced_value, line) if depth < _MAX_REFERENCE_DEPTH else line


def expand_names(text: str) -> list[str]:
    """Return the names that a list such as `py3{11-13}-{a,b}, lint` generates.

    A name with a substitution, such as `{env:NAME}`, stays as it is.
    """
    names: list[str] = []
    for pattern in re.findall(r"(?:\{[^}]*\}|[^,{])+", text):
        if pattern.strip():
            names += _expand_braces(pattern.strip())
    return list(dict.fromkeys(names))


def number_range(start: int | None, stop: int | None) -> range:
    """Return the numbers from `start` to `stop`, both included. An open end stands for a Python version."""
    major = 300 if (start or stop or 0) >= 300 else 0  # The range may be written as `py{312-}`.
    if start is None:
        start = min(major + OLDEST_MINOR, stop or 0)
    if stop is None:
        stop = max(major + NEWEST_MINOR, start)
    step = 1 if start <= stop else -1
    return range(start, stop + step, step)


def _expand_braces(pattern: str) -> Iterator[str]:
    group = re.search(r"\{([^}:]*)\}", pattern)
    if not group:
        yield pattern
        return
    for item in map(str.strip, group[1].split(",")):
        choices = [item]
        if bounds := re.fullmatch(r"(?=.*\d)(\d*)-(\d*)", item):
            start, stop = (int(bound) if bound else None for bound in bounds.groups())
            choices = list(map(str, number_range(start, stop)))
        for choice in choices:
            yield from _expand_braces(pattern[: group.start()] + choice + pattern[group.end() :])


def _lines_for(environment: str, value: str) -> Iterator[str]:
    """Yield the lines of a value without comments, and without those whose condition the environment does not meet."""
    factors = {*environment.split("-"), sys.platform}
    last_kept = ""
    continues_dropped_line = False
    for line in value.splitlines():
        line = re.sub(r"\s*(?<!\\)#.*", "", line).strip()
        condition = _CONDITION.match(line)
        alternatives = expand_names(condition[1]) if condition else []
        is_kept = not continues_dropped_line
        if condition and not any(" " in name or "{" in name for name in alternatives):
            is_kept = any(_meets(name, factors) for name in alternatives)
            line = line[condition.end() :]
        # A dropped line in the middle of a continued command does not take the rest of that command with it.
        continues_dropped_line = not is_kept and line.endswith("\\") and not last_kept.endswith("\\")
        if is_kept and line:
            last_kept = line
            yield line


def _meets(condition: str, factors: set[str]) -> bool:
    """Return whether the factors meet a condition such as `py312-!cov`."""
    for term in condition.split("-"):
        is_present = any(fnmatchcase(factor, term.removeprefix("!")) for factor in factors)
        if is_present == term.startswith("!"):
            return False
    return True
