"""Decides whether anything but running alone shows that a job wrote its own JUnit files.

No file system says which process wrote a file. The evidence that there is comes from the jobs' commands: a job that
names its report writes it, and a job that names another's report may write that.
"""

import os
from collections.abc import Iterator

from lanes.plan.sharing.glob_overlap import may_overlap
from lanes.plan.sharing.job_commands import JobCommands, Words

_READERS = frozenset({"rm", "cat", "ls", "test", "[", "[[", "grep", "echo", "printf", "mkdir", "stat", "xmllint"})
_COPIERS = frozenset({"cp", "mv", "ln", "tee", "touch"})
_PRIVATE_FOLDERS = ("$LANES_", "${LANES_", "$TMPDIR", "${TMPDIR", "/", "~")


def written_paths(commands: JobCommands) -> set[str]:
    """Return globs for the files in the checkout that the job's commands name as something to write."""
    paths = {path for words in commands.all for path in _written_by(words)}
    return {commands.as_glob(path) for path in paths if _is_in_checkout(path)}


def names_its_reports(junit: tuple[str, ...], written: set[str]) -> bool:
    """Return whether, for each `junit` entry, the job's commands name a matching file as something to write."""
    return all(any(may_overlap(report, path) for path in written) for report in junit)


def is_one_file(report: str) -> bool:
    """Return whether a `junit` entry is neither a wildcard nor a folder, which could match another job's file too."""
    return "." in os.path.basename(report)[1:] and not set(report) & set("*?[")


def _written_by(words: Words) -> Iterator[str]:
    for index, word in enumerate(words[1:], start=1):
        if words[index - 1] == ">" and word != ">":
            yield word
    if _COPIERS.intersection(words[:2]) and ">" not in words:
        yield words[-1]
    elif not _READERS.intersection(words[:3]):
        values = (word.rpartition("=")[2].rpartition(":")[2] for word in words)
        yield from (value for value in values if value.lower().endswith(".xml"))


def _is_in_checkout(path: str) -> bool:
    """One unknown variable says nothing about where it leads, and a typed wildcard names files that exist already."""
    is_unknown = "*" in path or (path.startswith("$") and "/" not in path and "." not in path)
    return not (is_unknown or path.startswith(_PRIVATE_FOLDERS) or os.path.normpath(path) == ".")
