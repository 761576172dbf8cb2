"""Times a matrix whose every cell needs every cell of another matrix, beside the same jobs without `needs`."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.engine import TRUE
from benchmarks.harness import LANES, Row, command, time_in_turns
from benchmarks.source_packages import commit_all

CELLS = 400


def rows(folder: Path) -> Iterator[Row]:
    needing, independent = _project(folder / "needing", ["first"]), _project(folder / "independent", [])
    ours, theirs = time_in_turns(command([LANES, "run"], needing), command([LANES, "run"], independent), rounds=3)
    yield Row(f"{CELLS} cells that need {CELLS} other cells", ours, "the same without `needs`", theirs, max_ratio=2)


def _project(root: Path, needs: list[str]) -> Path:
    # The axes have different names, or each cell would need only the one that has its own value.
    jobs = {
        "first": {"matrix": {"a": list(range(CELLS))}, "run": [TRUE]},
        "second": {"matrix": {"b": list(range(CELLS))}, "run": [TRUE], "needs": needs},
    }
    root.mkdir()
    (root / "lanes.yaml").write_text(json.dumps({"lanes": {"main": {"jobs": jobs}}}))
    commit_all(root)
    return root
