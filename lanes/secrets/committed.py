"""Finds which supposed secrets also appear in the repository's committed files, and so are not really secret."""

import os
from collections.abc import Collection
from pathlib import Path

from lanes.errors import JobError
from lanes.system.git import ANY_OWNER, git

# The values go through standard input, because anyone on the machine can read a command line.
_GREP = ("grep", "--fixed-strings", "-f", "-", "--text")
_ONLY_MATCHES = ("--only-matching", "-h", "--no-color", "--no-line-number", "--no-column")
_ANY_EXIT_CODE = range(256)  # The matches that git prints are valid even if it then fails on another file.


def committed_values(values: Collection[str], root: Path, commit: str) -> set[str]:
    """Return those of `values` that a file holds in `commit`, or in the index if there is no commit yet.

    The working tree does not count, because a job may have written a secret into a tracked file. A value of several
    lines counts if all of its lines are there. Outside git, no value counts.
    """
    lines = {value: _lines(value) for value in values}
    patterns = set().union(*lines.values())
    if not patterns:
        return set()
    arguments = (*ANY_OWNER, *_GREP, *_ONLY_MATCHES, commit or "--cached", "--", ":/")
    try:
        # GIT_NO_LAZY_FETCH keeps a partial clone from downloading the files that it lacks.
        output = git(root, *arguments, stdin=b"\n".join(patterns), env={"GIT_NO_LAZY_FETCH": "1"}, ok=_ANY_EXIT_CODE)
    except (JobError, OSError):
        return set()
    matched_text = os.fsencode(output)
    committed = set()
    for value, value_lines in lines.items():
        if value_lines and all(line in matched_text for line in value_lines):
            committed.add(value)
    return committed


def _lines(value: str) -> set[bytes]:
    """Return the value's lines that are not blank, without the spaces around them."""
    return {line.strip() for line in os.fsencode(value).splitlines()} - {b""}
