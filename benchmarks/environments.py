"""Times a Nox session that installs a real project and runs a few of its tests, beside plain Nox and tox-uv.

Each tool works in its own copy of the project, and a source file is edited before every run. The download caches of pip
and uv are warm, also for a first run.
"""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import BIN, LANES, Cost, Row, command, time_in_turns
from benchmarks.source_packages import commit_all, fetch_source


class Sample(NamedTuple):
    """A real project. Each of them has another build backend."""

    name: str
    version: str
    edited_file: str
    tests: str
    installs: tuple[str, ...]  # The arguments of each `session.install`.


SAMPLES = (
    Sample("click", "8.5.1", "src/click/globals.py", "tests/test_custom_classes.py", ('".", "pytest"',)),
    Sample("iniconfig", "2.3.1", "src/iniconfig/exceptions.py", "testing", ('"pytest"', '"."')),
    Sample("pygments", "2.21.1", "pygments/util.py", "tests/test_util.py", ('".", "pytest"',)),
)
NOXFILE = """
import nox

@nox.session
def tests(session):
    {installs}
    session.run("pytest", "-q", {tests!r})
"""
# Building a wheel, and not a source package first, is tox's fastest way to install a project.
TOX_CONFIG = """
[testenv]
package = wheel
wheel_build_env = .pkg
deps = pytest
commands = pytest -q {tests}
"""
COMMANDS = {"lanes": [LANES, "run"], "nox": [BIN / "nox", "-s", "tests"], "tox": [BIN / "tox", "run", "-e", "py"]}


def rows(folder: Path) -> Iterator[Row]:
    for sample in SAMPLES:
        source = fetch_source(sample.name, sample.version, folder)
        copies = {tool: _prepare(sample, source, folder / f"{sample.name}-{tool}") for tool in COMMANDS}
        lanes, nox, tox = time_in_turns(*(_run(sample, *copy, first=True) for copy in copies.items()), rounds=3)
        yield Row(f"{sample.name}: a session's first run", lanes, "nox", nox, max_ratio=0.5)
        yield Row(f"{sample.name}: a session's first run", lanes, "tox-uv", tox)
        lanes, nox, tox = time_in_turns(*(_run(sample, *copy, first=False) for copy in copies.items()))
        yield Row(f"{sample.name}: a later run", lanes, "nox", nox, max_ratio=0.4)
        yield Row(f"{sample.name}: a later run", lanes, "tox-uv", tox, max_ratio=1.1)


def _prepare(sample: Sample, source: Path, root: Path) -> Path:
    shutil.copytree(source, root)
    installs = "\n    ".join(f"session.install({arguments})" for arguments in sample.installs)
    (root / "noxfile.py").write_text(NOXFILE.format(installs=installs, tests=sample.tests))
    (root / "tox.ini").write_text(TOX_CONFIG.format(tests=sample.tests))
    (root / "lanes.yaml").write_text("lanes: {main: {jobs: {tests: {nox: tests, suite: pytest}}}}\n")
    commit_all(root)
    subprocess.run(["git", "tag", sample.version], cwd=root, check=True)
    return root


_edits = count()


def _run(sample: Sample, tool: str, root: Path, first: bool) -> Callable[[], Cost]:
    def measure() -> Cost:
        for name in (".nox", ".tox", ".lanes") if first else ():
            shutil.rmtree(root / name, ignore_errors=True)
        with (root / sample.edited_file).open("a") as file:
            print(f"EDIT = {next(_edits)}", file=file)
        return command(COMMANDS[tool], root)()

    return measure
