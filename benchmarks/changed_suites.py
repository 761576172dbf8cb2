"""Times `lanes run --changed` and workers on a real project, beside pytest, pytest-xdist and pytest-testmon.

Each tool has a checkout of its own, and an environment with no other tool's plugin. Progress goes to standard error.
"""

import ast
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.harness import LANES, Cost, Row, command, time_in_turns
from benchmarks.source_packages import PYTEST, TESTMON, XDIST, commit_all, fetch_source, kept_environment

EDITS = 20


class Sample(NamedTuple):
    """A real project whose package is in its root folder, and whose tests need only pytest."""

    name: str
    version: str
    rounds: int  # How often each run of the whole suite is measured.
    max_edit_ratio: float | None = None  # The limit for `--changed` after an edit, against `pytest -n 2`.
    max_workers_ratio: float | None = None


def compare(sample: Sample, folder: Path) -> Iterator[Row]:
    ours, theirs = (_checkout(sample, folder / tool) for tool in ("lanes", "testmon"))
    changed_one, changed_two = (command([LANES, "run", f"main/{job}", "--changed"], ours) for job in ("one", "two"))
    testmon = command([*_pytest(TESTMON), "--testmon"], theirs)

    def recording(run: Callable[[], Cost], root: Path, glob: str) -> Callable[[], Cost]:
        def measure() -> Cost:
            command(["sh", "-c", f"rm -rf {glob}"], root)()
            return run()

        return measure

    # These write the bytecode, which would otherwise slow whichever run came first.
    command([*_pytest(), "--collect-only"], ours)()
    command([*_pytest(), "--collect-only"], theirs)()
    plain, record_one, testmon_record = time_in_turns(
        command(_pytest(), theirs),
        recording(changed_one, ours, ".lanes"),
        recording(testmon, theirs, ".testmondata*"),
        rounds=sample.rounds,
        warm_up=sample.rounds > 1,
    )
    work = f"{sample.name}: the recording run, one worker"
    yield Row(work, record_one, "pytest-testmon's", testmon_record, max_ratio=0.6)
    yield Row(work, record_one, "pytest", plain, aim=1.5)

    record_two, workers, xdist = time_in_turns(
        recording(changed_two, ours, ".lanes"),
        command([LANES, "run", "main/two"], ours),
        command([*_pytest(XDIST), "-n", "2"], theirs),
        rounds=sample.rounds,
        warm_up=False,
    )
    yield Row(f"{sample.name}: the recording run, two workers", record_two, "pytest-testmon's", testmon_record)
    limit = sample.max_workers_ratio
    yield Row(f"{sample.name}: two workers", workers, "pytest -n 2", xdist, limit, aim=0.95 if limit else None)

    unchanged, testmon_unchanged = time_in_turns(changed_two, testmon)
    work = f"{sample.name}: --changed with nothing changed"
    yield Row(work, unchanged, "pytest-testmon", testmon_unchanged, max_ratio=1.5, aim=0.5)

    after_edits: list[tuple[float, float]] = []
    for seed in range(EDITS):
        for root in (ours, theirs):
            edited = _edit_one_function(root / sample.name, seed)
        after_edits.append((changed_two().seconds, testmon().seconds))
        print(f"{edited}: Lanes %.2f s, pytest-testmon %.2f s" % after_edits[-1], file=sys.stderr)
    median, testmon_median = (Cost(statistics.median(times)) for times in zip(*after_edits, strict=True))
    mean, testmon_mean = (Cost(statistics.mean(times)) for times in zip(*after_edits, strict=True))
    work = f"{sample.name}: --changed after an edit, %s of {EDITS}"
    yield Row(work % "median", median, "pytest -n 2", xdist, max_ratio=sample.max_edit_ratio)
    yield Row(work % "median", median, "pytest-testmon", testmon_median, aim=0.5 if sample.max_edit_ratio else None)
    yield Row(work % "mean", mean, "pytest-testmon", testmon_mean)


def _pytest(*plugins: str) -> list[str]:
    """Return the command that runs pytest. `addopts` is cleared because it can turn pytest-testmon's selection off."""
    return [str(kept_environment(PYTEST, *plugins) / "python"), "-m", "pytest", "-q", "-o", "addopts="]


def _checkout(sample: Sample, folder: Path) -> Path:
    root = fetch_source(sample.name, sample.version, folder)
    job = {"run": _pytest(), "suite": "pytest"}
    (root / "lanes.yaml").write_text(
        json.dumps({"lanes": {"main": {"jobs": {"one": job, "two": job | {"workers": 2}}}}})
    )
    commit_all(root)
    return root


def _edit_one_function(package: Path, seed: int) -> str:
    """Add a statement without effect to a function, and return its name. Each function is equally likely."""
    random = Random(seed)
    paths = [path for path in sorted(package.rglob("*.py")) if "tests" not in path.relative_to(package).parts]
    paths = [path for path in paths if path.name != "conftest.py"]
    while True:
        [path] = random.choices(paths, [path.read_bytes().count(b"def ") for path in paths])
        source = path.read_bytes()
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
        if functions and (function := random.choice(functions)).body[0].lineno > function.lineno:
            break
    first = function.body[0]
    has_docstring = ast.get_docstring(function) is not None
    starts = [node.lineno for node in (first, *getattr(first, "decorator_list", ()))]
    lines = source.splitlines(keepends=True)
    at = first.end_lineno if has_docstring and first.end_lineno else min(starts) - 1
    lines.insert(at, f"{' ' * first.col_offset}({seed}).bit_length()\n".encode())
    path.write_bytes(b"".join(lines))
    return f"{path.relative_to(package.parent)}, {function.name}"
