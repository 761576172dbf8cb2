"""Reads the ways in which people name a Python, such as `3.12`, `python3.12`, `py312`, `3.13t` and `pypy3.11`."""

import re

from msgspec import Struct

AVAILABLE = "available"  # With this value, `--python` picks the Pythons that the machine has.
EXAMPLES = "3.12, 3.13t, pypy3.11 or the path of an interpreter"

_SPELLING = r"""(?xi)
    (?P<name>python|cpython|py|cp|pypy|graalpy)? [-@\ ]?
    (?: (?P<dotted>[23](?:\.[0-9]{1,3}){0,2}) | (?P<major>[23])(?P<minor>[0-9]{1,2}) )?
    (?P<free_threaded>t)?
"""
_TITLES = {"cpython": "Python", "pypy": "PyPy", "graalpy": "GraalPy"}


class PythonVersion(Struct, frozen=True):
    """A kind of Python. A version that is asked for may have fewer than three numbers."""

    numbers: tuple[int, ...]
    implementation: str = "cpython"  # As in `sys.implementation.name`.
    free_threaded: bool = False

    def agrees_with(self, other: "PythonVersion") -> bool:
        """Return whether one interpreter could be both, as for 3.12 and 3.12.1, but not for 3.13 and 3.13t."""
        same_kind = (self.implementation, self.free_threaded) == (other.implementation, other.free_threaded)
        return same_kind and self.has_numbers_of(other)

    def has_numbers_of(self, other: "PythonVersion") -> bool:
        """Return whether the versions are equal as far as both are given."""
        return all(own == others for own, others in zip(self.numbers, other.numbers, strict=False))

    @property
    def request(self) -> str:
        """The spelling that uv and Nox understand, such as "3.12", "3.13t" or "pypy3.11"."""
        name = "" if self.implementation == "cpython" else self.implementation
        return name + self._digits(3)

    @property
    def program(self) -> str:
        """The usual name of the interpreter's file, such as "python3.12"."""
        name = "python" if self.implementation == "cpython" else self.implementation
        return name + self._digits(2)

    def __str__(self) -> str:
        return f"{_TITLES.get(self.implementation, self.implementation)} {self._digits(3)}"

    def _digits(self, count: int) -> str:
        return ".".join(map(str, self.numbers[:count])) + ("t" if self.free_threaded else "")


def parse_python(text: str) -> PythonVersion | None:
    """Return the version that the text names, or None if it is a path or names no version."""
    match = re.fullmatch(_SPELLING, text.strip())
    if not match:
        return None
    name = (match["name"] or "").lower()
    implementation = name if name in _TITLES else "cpython"
    if match["dotted"]:
        numbers = tuple(map(int, match["dotted"].split(".")))
    elif match["major"]:
        numbers = (int(match["major"]), int(match["minor"]))
    elif implementation != "cpython":
        numbers = (3,)
    else:
        return None
    return PythonVersion(numbers, implementation, bool(match["free_threaded"]))


def is_path(text: str) -> bool:
    """Return whether the text names an interpreter by its path."""
    return "/" in text and text.isprintable()


def names_a_python(text: str) -> bool:
    """Return whether the text is a version or a path."""
    return is_path(text) or parse_python(text) is not None
