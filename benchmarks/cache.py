"""A cache hit over 10,000 files, beside go-task's checksum method. Both times include start-up."""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BIN, LANES, Row, command, race, report

FILES = 10_000
LANES_YAML = "lanes: {main: {jobs: {build: {run: echo lanes >> ran, inputs: ['src/**/*.py']}}}}"
TASKFILE = "{version: '3', tasks: {build: {method: checksum, sources: ['src/**/*.py'], cmds: [echo task >> ran]}}}"


def rows(folder: Path) -> Iterator[Row]:
    chance = random.Random(0)
    for number in range(FILES):
        path = folder / f"src/package{number // 100}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randrange(8000)))
    (folder / "lanes.yaml").write_text(LANES_YAML)
    (folder / "Taskfile.yml").write_text(TASKFILE)
    ours, theirs = race(command([LANES, "run"], folder), command([BIN / "task", "build"], folder), rounds=11)
    if (folder / "ran").read_text().split() != ["lanes", "task"]:
        sys.exit("A timed run was not a cache hit.")
    yield Row(f"A cache hit over {FILES:,} files of 4 kB on average", ours, "go-task", theirs, must=1.6)


if __name__ == "__main__":
    sys.exit(report(rows))
