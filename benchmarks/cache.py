"""A cache hit over 10,000 files, beside go-task's checksum method. Both times include start-up."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BIN, LANES, Row, command, race, tenfold

FILES = 10_000
LANES_YAML = "lanes: {main: {jobs: {build: {run: echo lanes >> ran, inputs: ['src/**/*.py']}}}}"
TASKFILE = "{version: '3', tasks: {build: {method: checksum, sources: ['src/**/*.py'], cmds: [echo task >> ran]}}}"


def rows(folder: Path) -> Iterator[Row]:
    usual, large = _project(folder / "usual", FILES), _project(folder / "large", 10 * FILES)
    ours, theirs, more = race(
        command([LANES, "run"], usual),
        command([BIN / "task", "build"], usual),
        command([LANES, "run"], large),
        rounds=15,
    )
    if [(root / "ran").read_text().split() for root in (usual, large)] != [["lanes", "task"], ["lanes"]]:
        sys.exit("A timed run was not a cache hit.")
    yield Row(f"a cache hit over {FILES:,} files of about 4 kB", ours, "go-task", theirs, must=1.6)
    yield tenfold(f"a cache hit over {10 * FILES:,} files", more, ours)


def _project(root: Path, files: int) -> Path:
    chance = random.Random(0)
    for number in range(files):
        path = root / f"src/package{number // 100}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randrange(8000)))
    (root / "lanes.yaml").write_text(LANES_YAML)
    (root / "Taskfile.yml").write_text(TASKFILE)
    return root
