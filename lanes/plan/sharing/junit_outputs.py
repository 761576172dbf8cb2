"""Finds the files that a job's commands write, which shows whether the job wrote its own JUnit reports.

A file system does not record which process wrote a file, so the only evidence is in the jobs' commands. A job that
names its own report is taken to write it. A job that names another job's report may write that one too.
"""

import os
from collections.abc import Iterator
from itertools import pairwise

from lanes.plan.sharing.glob_overlap import overlaps_any
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.shell_words import Words

# These programs write no report, even if one of their arguments names one.
_NON_WRITERS = frozenset({"rm", "cat", "ls", "test", "[", "[[", "grep", "echo", "printf", "mkdir", "stat", "xmllint"})
# These programs write the file that their last argument names.
_LAST_ARGUMENT_WRITERS = frozenset({"cp", "mv", "ln", "tee", "touch"})
_OUTSIDE_CHECKOUT_PREFIXES = ("$LANES_", "${LANES_", "$TMPDIR", "${TMPDIR", "/", "~")


def written_paths(commands: JobCommands) -> set[str]:
    """Return globs for the files in the checkout that the job's commands appear to write.

    These are the targets of `>`, the destinations of programs such as `cp`, and the arguments that end in `.xml`.
    """
    globs = set()
    for words in commands.all:
        for path in _paths_written_by(words):
            if _is_known_path_in_checkout(path):
                globs.add(commands.as_glob(path))
    return globs


def names_its_reports(junit: tuple[str, ...], written: set[str]) -> bool:
    """Return whether each entry of the job's `junit` could match one of the paths that its commands write."""
    return all(overlaps_any(report, written) for report in junit)


def is_one_file(report: str) -> bool:
    """Return whether a `junit` entry names a single file. A wildcard or a folder could match another job's file too."""
    has_extension = "." in os.path.basename(report)[1:]
    return has_extension and set(report).isdisjoint("*?[")


def _paths_written_by(words: Words) -> Iterator[str]:
    """Yield the targets of `>`, the destination of a program such as `cp`, and the arguments that end in `.xml`."""
    for previous, word in pairwise(words):
        if previous == ">" and word != ">":
            yield word
    # The program's name need not be the first word, as in `then cp a b` or `if ! test -f a.xml`.
    if _LAST_ARGUMENT_WRITERS.intersection(words[:2]) and ">" not in words:
        yield words[-1]
    elif not _NON_WRITERS.intersection(words[:3]):
        for word in words:
            value = word.rpartition("=")[2].rpartition(":")[2]  # This takes a.xml from --report=xml:a.xml.
            if value.lower().endswith(".xml"):
                yield value


def _is_known_path_in_checkout(path: str) -> bool:
    """Return whether a written path may be a new file in the checkout.

    That rules out a wildcard, a lone variable such as `$OUT`, and a path outside the checkout such as `/tmp/a.xml`.
    """
    if "*" in path:  # The shell expands a wildcard to files that exist already.
        return False
    if path.startswith("$") and "/" not in path and "." not in path:  # A lone variable could hold any path.
        return False
    return not path.startswith(_OUTSIDE_CHECKOUT_PREFIXES) and os.path.normpath(path) != "."
