"""The cases of the JUnit files that an attempt wrote."""

from collections.abc import Mapping
from pathlib import Path

from lanes.results import Case


def read_reports(files: Mapping[str, Path]) -> tuple[dict[str, list[Case]], list[str]]:
    """The cases of each readable file, and a sentence for each other one."""
    reports: dict[str, list[Case]] = {}
    unreadable = []
    for name, path in files.items():
        from lanes.junit.reader import Unreadable, cases  # most pytest jobs have no file, and need no parser

        try:
            reports[name] = list(cases(path))
        except Unreadable as error:
            unreadable.append(str(Unreadable(name, error.cause)))
    return reports, unreadable
