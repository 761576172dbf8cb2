"""Defines what `lanes init` proposes for one tool of a project."""

import re

from msgspec import Struct

from lanes.config.python_version import parse_python

JobKeys = dict[str, object]

_OLDEST_PYTHON_FOR_SUITES = (3, 9)  # Lanes' pytest plugin needs this.


class Proposal(Struct, kw_only=True):
    """The jobs that run a project through one tool."""

    tool: str  # What the jobs come from, in words that can follow "Left out:", such as "the tox environments".
    jobs: dict[str, JobKeys] = {}
    left_out: list[str] = []  # Each entry names something that got no job, and says why.
    tips: list[str] = []

    def leave_out(self, kind: str, names: list[str], reason: str) -> None:
        """Record that these things of one kind, such as "Nox sessions", get no job."""
        if names:
            self.left_out.append(f"{kind} that {reason}: {', '.join(names)}")

    @property
    def has_suite(self) -> bool:
        """Whether one of the jobs runs pytest."""
        return any("suite" in keys for keys in self.jobs.values())


def is_named_for_tests(name: str) -> bool:
    """Return whether a session, an environment or a group of dependencies has a usual name for the main tests."""
    return bool(re.fullmatch(r"(?:(?:py|unit|run)[-_]?)?test(?:s|ing)?|unit", name.lower()))


def is_too_old_for_suite(python: str | None) -> bool:
    """Return whether Lanes cannot count the tests that run on this Python."""
    version = parse_python(python or "")
    return version is not None and version.numbers != (3,) and version.numbers < _OLDEST_PYTHON_FOR_SUITES
