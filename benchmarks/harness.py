"""Times Lanes beside a peer. Each benchmark module has `rows(folder)`, which yields a `Row` for each comparison."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

BIN = Path(sys.executable).parent
LANES = str(BIN / "lanes")

_UNWANTED = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "CI", "GITHUB_ACTIONS", "TEAMCITY_VERSION")
ENV = {name: value for name, value in os.environ.items() if name not in _UNWANTED and not name.startswith("LANES_")}
ENV["PATH"] = f"{BIN}{os.pathsep}{ENV['PATH']}"


class Cost(NamedTuple):
    seconds: float
    megabytes: float = 0  # the most that any one of its processes held


class Row(NamedTuple):
    work: str
    ours: Cost
    peer: str
    theirs: Cost
    must: float | None = None  # the highest ratio that is good enough
    most_megabytes: float | None = None

    @property
    def ratio(self) -> float:
        return self.ours.seconds / self.theirs.seconds

    @property
    def met(self) -> bool:
        quick = self.must is None or self.ratio <= self.must
        return quick and (self.most_megabytes is None or self.ours.megabytes < self.most_megabytes)


def tenfold(work: str, cost: Cost, of_a_tenth: Cost) -> Row:
    return Row(work, cost, "a tenth of that", of_a_tenth, must=12)


def command(argv: Sequence[str | Path], cwd: Path, expect: int = 0, **env: str) -> Callable[[], Cost]:
    """A run that fails the benchmark unless it exits as expected."""

    def measure() -> Cost:
        with tempfile.TemporaryFile() as output:
            began = time.perf_counter()
            process = subprocess.Popen(argv, cwd=cwd, env=ENV | env, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode != expect:
                output.seek(max(0, output.tell() - 3000))
                sys.exit(f"{argv} exited with {process.returncode}:\n{output.read().decode(errors='replace')}")
        return Cost(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))

    return measure


def race(*sides: Callable[[], Cost], rounds: int = 5, warm_up: bool = True) -> list[Cost]:
    """The sides take turns, so that a busy moment hits all alike. Each gets its median time and its peak memory."""
    for side in sides if warm_up else ():
        side()
    costs = zip(*([side() for side in sides] for _ in range(rounds)), strict=True)
    return [
        Cost(statistics.median(cost.seconds for cost in side), max(cost.megabytes for cost in side)) for side in costs
    ]
