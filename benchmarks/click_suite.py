"""Times click's tests under Lanes, with one worker and with two. Collecting them is a large part of their time."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import LANES, Row, command, time_in_turns
from benchmarks.source_packages import PYTEST, XDIST, fetch_source, kept_environment

VERSION = "8.5.1"


def rows(folder: Path) -> Iterator[Row]:
    root = fetch_source("click", VERSION, folder)
    pytest = [str(kept_environment(PYTEST, XDIST, f"click=={VERSION}") / "pytest"), "-q"]
    job = {"run": pytest, "suite": "pytest"}
    (root / "lanes.yaml").write_text(
        json.dumps({"lanes": {"main": {"jobs": {"one": job, "two": job | {"workers": 2}}}}})
    )
    ours, theirs = time_in_turns(command([LANES, "run", "main/two"], root), command([*pytest, "-n", "2"], root))
    yield Row("click's tests, two workers", ours, "pytest -n 2", theirs, max_ratio=0.65, aim=0.5)
    ours, theirs = time_in_turns(command([LANES, "run", "main/one"], root), command(pytest, root))
    yield Row("click's tests, one worker", ours, "pytest", theirs, max_ratio=1.10)
