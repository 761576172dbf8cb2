"""Times a cache hit over 10,000 files beside go-task's checksum method. Both times include start-up.

Lanes' cache key also covers the Python environment that runs the benchmarks, which go-task's does not. The job
with `cache: true` runs unobserved, or else its key would not cover the whole repository.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import BIN, LANES, Row, command, scaling_row, time_in_turns
from benchmarks.source_packages import commit_all

FILES = 10_000
LANES_YAML = """
lanes:
  listed: {jobs: {build: {run: echo listed >> ran, inputs: 'src/**/*.py', trust_inputs: true}}}
  whole: {jobs: {build: {run: echo whole >> ran, cache: true}}}
"""
TASKFILE = "{version: '3', tasks: {build: {method: checksum, sources: ['src/**/*.py'], cmds: [echo task >> ran]}}}"


def rows(folder: Path) -> Iterator[Row]:
    usual, large = _project(folder / "usual", FILES), _project(folder / "large", 10 * FILES)
    listed, whole, theirs, more = time_in_turns(
        command([LANES, "run", "listed"], usual),
        command([LANES, "run", "whole"], usual, LANES_NO_OBSERVER="1"),
        command([BIN / "task", "build"], usual),
        command([LANES, "run", "whole"], large, LANES_NO_OBSERVER="1"),
        rounds=15,
    )
    if [(root / "ran").read_text().split() for root in (usual, large)] != [["listed", "whole", "task"], ["whole"]]:
        sys.exit("A timed run was not a cache hit.")
    yield Row(f"a cache hit over {FILES:,} listed files of about 4 kB", listed, "go-task", theirs, max_ratio=1.6)
    yield Row(f"a cache hit over a whole repository of {FILES:,} files", whole, "go-task", theirs)
    yield scaling_row(f"a cache hit over a whole repository of {10 * FILES:,} files", more, whole)


def _project(root: Path, files: int) -> Path:
    """Create a git repository with this many source files, and with configs for Lanes and go-task."""
    generator = random.Random(0)
    for number in range(files):
        path = root / f"src/package{number // 100}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(generator.randbytes(generator.randrange(8000)))
    (root / "lanes.yaml").write_text(LANES_YAML)
    (root / "Taskfile.yml").write_text(TASKFILE)
    (root / ".gitignore").write_text("ran\n.task/\n")
    commit_all(root)
    return root
