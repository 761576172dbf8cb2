"""Tells which values stand in the repository's tracked files. Everyone who can read the project knows those."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from lanes.system.inherited_variables import GIT_REDIRECTS


def committed_values(values: Collection[str], root: Path, commit: str) -> set[str]:
    """Return those of `values` that a file holds in `commit`, or in the index if there is no commit yet.

    The working tree does not count, because a job may have written a secret into a tracked file. A value of several
    lines counts if all of its lines are there. Outside git, or if git fails, no value counts.
    """
    lines = {value: _lines(value) for value in values}
    patterns = set().union(*lines.values())
    if not patterns:
        return set()
    # The values go through a pipe: anyone on the machine can read a command line.
    command = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=", "grep", "--fixed-strings", "-f", "-"]
    command += ["--only-matching", "--text", "-h", "--no-color", "--no-line-number", "--no-column"]
    command += [commit or "--cached", "--", ":/"]
    env = {name: value for name, value in os.environ.items() if name not in GIT_REDIRECTS}
    env |= {"LC_ALL": "C", "GIT_NO_LAZY_FETCH": "1"}
    try:
        found = subprocess.run(command, cwd=root, env=env, input=b"\n".join(patterns), capture_output=True).stdout
    except OSError:
        return set()
    return {value for value, wanted in lines.items() if wanted and all(line in found for line in wanted)}


def _lines(value: str) -> set[bytes]:
    return {line.strip() for line in os.fsencode(value).splitlines()} - {b""}
