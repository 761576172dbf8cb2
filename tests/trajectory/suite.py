"""Checks many assertion files with one command, because loading the MCP SDK takes over a second."""

import shlex
import sys
from pathlib import Path

from lanes.junit.reader import read_cases

SERVER = Path(__file__).with_name("server.py")


def server(*arguments):
    return shlex.join([sys.executable, "-S", str(SERVER), *arguments])


def graded(project, files, *arguments, **options):
    """Each file's test case, by its name. A file's text is one YAML mapping, without its braces."""
    for name, text in files.items():
        project.write(f"suite/{name}.yaml", f"{{{text}}}")
    assert project.lanes("assert", "suite", "--junit", "out.xml", *arguments, **options).stderr == ""
    return {Path(case.file).stem: case for case in read_cases(project / "out.xml")}


def assert_table(project, table, *arguments, **options):
    """Each row has a file's text, its status and a part of its message."""
    found = graded(project, {f"{number:03}": row[0] for number, row in enumerate(table)}, *arguments, **options)
    for (text, status, words), case in zip(table, found.values(), strict=True):
        assert (case.status, words in case.message) == (status, True), f"{text}\n{case}"
