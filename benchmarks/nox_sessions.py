"""Times the cost that Lanes adds to Nox sessions which do almost nothing, beside plain Nox."""

from collections.abc import Iterator
from pathlib import Path
from shutil import which

from benchmarks.harness import BIN, LANES, Row, command, time_in_turns

SESSION = """
@lanes.job("main")
@nox.session(python=False)
def s{number}(session):
    session.run("{program}")
"""


def write_project(folder: Path, count: int) -> Path:
    """Create a project with `count` sessions, each of which is a job of the lane `main` and starts one program."""
    folder.mkdir()
    sessions = "".join(SESSION.format(number=number, program=which("true")) for number in range(count))
    (folder / "noxfile.py").write_text(f"import lanes, nox\n{sessions}\nlanes.register()\n")
    return folder


def rows(folder: Path) -> Iterator[Row]:
    project = write_project(folder / "20", 20)
    lanes, through_nox, nox, one_job, one_session = time_in_turns(
        command([LANES, "run"], project),
        command([BIN / "nox", "-s", "main"], project),
        # With this variable, `lanes.register()` does nothing, so plain Nox does not pay for reading Lanes' config.
        command([BIN / "nox"], project, LANES_RUN_ID="peer"),
        command([LANES, "run", "main/s0"], project),
        command([BIN / "nox", "-s", "s0"], project, LANES_RUN_ID="peer"),
        rounds=9,
    )
    yield Row("20 trivial Nox sessions", lanes, "nox", nox, max_ratio=5)
    yield Row("the same through `nox -s main`", through_nox, "nox", nox, max_ratio=5)
    yield Row("1 trivial Nox session", one_job, "nox -s", one_session)
