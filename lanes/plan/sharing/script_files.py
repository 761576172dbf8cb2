"""Reads the files from which a job's programs take more commands: scripts, task files and pytest's settings."""

import os
import re
from functools import cache
from pathlib import Path

from lanes.plan import pytest_settings

_MAX_SCRIPT_BYTES = 256 * 1024

_ADDOPTS = r'''(?msx)
    ^\s*addopts\s*[=:][ \t]*
    (
        \[.*?\]\s*$                    # a TOML list
        | """.*?""" | '{3}.*?'{3}      # a TOML string of several lines
        | [^\n]*(?:\n[ \t]+[^\n]*)*    # one line, and the indented lines after it
    )
'''


@cache
def read_script(path: Path) -> str:
    """Return up to the first 256 KiB of a text file, or "" for a binary file, a folder or an unreadable file."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            data = file.read(_MAX_SCRIPT_BYTES)
    except (OSError, ValueError):
        return ""
    if b"\0" in data:
        return ""
    return data.decode(errors="replace")


def commands_in_task_file(path: Path) -> str:
    """Return a YAML, TOML, INI or JSON file without its list punctuation, so that it can be split like shell text."""
    text = re.sub(r"[\[\],]", " ", read_script(path))
    text = re.sub(r"\s+=\s+", "= ", text)
    # A setting such as tox's `COVERAGE_FILE = name` has to read as the shell's `COVERAGE_FILE=name`.
    return text.replace("COVERAGE_FILE= ", "COVERAGE_FILE=")


@cache
def possible_pytest_addopts(folder: Path, job_addopts: str | None) -> str:
    """Return every option that `$PYTEST_ADDOPTS` or an `addopts` setting might add to a pytest command in `folder`.

    pytest reads only one config file, but this collects `addopts` from all of them, so it may return too much.

    `job_addopts` is the value that the job's `env` gives that variable, or None if the job inherits the variable.
    """
    if job_addopts is None:
        job_addopts = os.environ.get("PYTEST_ADDOPTS", "")
    lines = job_addopts.splitlines()
    for name in pytest_settings.CONFIG_FILES:
        text = read_script(folder / name)
        if "addopts" in text:
            for value in re.findall(_ADDOPTS, text):
                lines += value.splitlines()
    without_comments = " ".join(line.partition("#")[0] for line in lines)
    return without_comments.translate(str.maketrans("[],", "   "))
