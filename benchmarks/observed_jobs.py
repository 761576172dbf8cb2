"""Times a pytest job with `cache: true`, whose files Lanes observes, beside the same job without the cache."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import LANES, Cost, Row, command, time_in_turns
from benchmarks.source_packages import PYTEST, commit_all, fetch_source, kept_environment

# Each has a name, a version, and the folder that holds its package.
SAMPLES = (("toolz", "1.2.0", "."), ("sqlparse", "0.6.1", "."), ("cachetools", "8.0.5", "src"))


def rows(folder: Path) -> Iterator[Row]:
    for name, version, import_root in SAMPLES:
        root = fetch_source(name, version, folder)
        job = {
            "run": [str(kept_environment(PYTEST) / "pytest"), "-q"],
            "suite": "pytest",
            "env": {"PYTHONPATH": str(root / import_root)},
        }
        lanes = {"observed": {"jobs": {"tests": job | {"cache": True}}}, "plain": {"jobs": {"tests": job}}}
        (root / "lanes.yaml").write_text(json.dumps({"lanes": lanes}))
        unused = root / ".notes/unused.txt"  # pytest looks at every file in a folder that is not hidden.
        unused.parent.mkdir()
        unused.touch()
        commit_all(root)
        source = root / import_root / name / "__init__.py"
        plain, observed = time_in_turns(
            *(_after_an_edit(root, source, lane, "passed") for lane in ("plain", "observed"))
        )
        # Only an observed job stays cached after this edit.
        _after_an_edit(root, unused, "observed", "cached")()
        yield Row(f"{name}: an observed pytest job", observed, "unobserved", plain, 1.4, allowance=0.3, aim=1.15)


def _after_an_edit(root: Path, edited: Path, lane: str, outcome: str) -> Callable[[], Cost]:
    def measure() -> Cost:
        with edited.open("a") as file:
            file.write("# This line is new.\n")
        cost = command([LANES, "run", lane], root)()
        [job] = json.loads(max(root.glob(".lanes/runs/*/result.json")).read_bytes())["jobs"]
        if job["outcome"] != outcome:
            sys.exit(f"After an edit to {edited}, {job['id']} is {job['outcome']}, and not {outcome}.")
        return cost

    return measure
