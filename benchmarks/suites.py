"""Times a suite's pytest plugin, `--failed` and the audit."""

from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import LANES, Cost, Row, command, scaling_row, time_in_turns
from benchmarks.source_packages import PYTEST, kept_environment

QUICK_CONFIG = "lanes: {main: {jobs: {unit: {run: ['%s', -q], suite: pytest}}}}"
# The runner does no more than write the JUnit, so the time is Lanes' own.
LARGE_CONFIG = """
suites:
  large:
    list: [cat, ids.txt]
    split: {compat: ["tests/part1/*", "*::test_7"], main: rest}
defaults:
  suite: large
  workers: 2
  run: >
    { echo '<testsuite>'; sed 's|.*|<testcase name="&" time="0.01"/>|' "$LANES_TESTS_FILE"; echo '</testsuite>'; }
    > "$LANES_JUNIT"
lanes:
  main: {jobs: {unit: {}}}
  compat: {jobs: {unit: {}}}
"""


def rows(folder: Path) -> Iterator[Row]:
    pytest = kept_environment(PYTEST) / "pytest"  # It has no plugins, which would slow both sides alike.
    yield _quick_tests_row(folder / "quick", pytest)
    yield _failed_row(folder / "failed", pytest)
    large, small = time_in_turns(*(_shard_and_merge(folder / str(size), size) for size in (100_000, 10_000)), rounds=3)
    yield scaling_row("split, audit and merge 100,000 tests", large, small)


def _quick_tests_row(root: Path, pytest: Path) -> Row:
    _write_suite(root, pytest, files=500)
    sides = (command([LANES, "run"], root), command([pytest, "-q"], root))
    ours, theirs = time_in_turns(*sides, rounds=3)
    return Row("50,000 quick tests, one worker", ours, "pytest", theirs, max_ratio=1.12)


def _failed_row(root: Path, pytest: Path) -> Row:
    """Time the run of one failed test, with an edit to the tested code before each run. The test keeps failing."""
    _write_suite(root, pytest, files=40)
    library = root / "library.py"
    library.write_text("BROKEN = (20, 50)\n")
    command([LANES, "run"], root, expect=1)()

    def after_an_edit(argv: list[str | Path]) -> Callable[[], Cost]:
        def measure() -> Cost:
            library.write_text(library.read_text() + "# This line is new.\n")
            return command(argv, root, expect=1)()

        return measure

    ours, theirs = time_in_turns(after_an_edit([LANES, "run", "--failed"]), after_an_edit([pytest, "-q", "--lf"]))
    return Row("--failed, 1 test of 4,000", ours, "pytest --lf", theirs, max_ratio=2.0)


def _write_suite(root: Path, pytest: Path, files: int) -> None:
    """Write a project with 100 tests in each file. The test whose file and number `library.BROKEN` names fails."""
    (root / "tests").mkdir(parents=True)
    (root / "lanes.yaml").write_text(QUICK_CONFIG % pytest)
    (root / "pytest.ini").write_text("[pytest]\npythonpath = .\n")
    (root / "library.py").write_text("BROKEN = None\n")
    for file in range(files):
        tests = [f"def test_{number}():\n    assert BROKEN != ({file}, {number})\n" for number in range(100)]
        (root / f"tests/test_{file}.py").write_text("".join(["from library import BROKEN\n", *tests]))


def _shard_and_merge(root: Path, size: int) -> Callable[[], Cost]:
    """Return a command that runs a suite of `size` tests as two shards, and then merges them."""
    root.mkdir()
    (root / "lanes.yaml").write_text(LARGE_CONFIG)
    ids = (f"tests/part{number % 10}/test_{number // 500}.py::test_{number}\n" for number in range(size))
    (root / "ids.txt").write_text("".join(ids))
    shards = [f"lanes run --shard {index}/2 --out shards/{index}" for index in (1, 2)]
    return command(["sh", "-ec", "; ".join([*shards, "lanes merge shards --out whole --save-timings"])], root)
