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

_REMOVED_VARIABLES = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "CI", "GITHUB_ACTIONS", "TEAMCITY_VERSION")
ENV = {
    name: value
    for name, value in os.environ.items()
    if name not in _REMOVED_VARIABLES and not name.startswith("LANES_")
}
ENV["PATH"] = f"{BIN}{os.pathsep}{ENV['PATH']}"


class Cost(NamedTuple):
    """The time and the memory that one command took."""

    seconds: float
    megabytes: float = 0  # The peak memory of the command's largest process.


class Row(NamedTuple):
    """One comparison of Lanes with a peer, and the limits that Lanes must keep."""

    work: str
    ours: Cost
    peer: str
    theirs: Cost
    max_ratio: float | None = None
    max_megabytes: float | None = None
    allowance: float = 0  # Lanes may take this many seconds more than `max_ratio` permits.
    aim: float | None = None  # The ratio that Lanes should reach. Missing it is no failure.

    @property
    def ratio(self) -> float:
        return self.ours.seconds / self.theirs.seconds

    @property
    def within_limits(self) -> bool:
        seconds = self.ours.seconds - self.allowance
        fast_enough = self.max_ratio is None or seconds <= self.max_ratio * self.theirs.seconds
        return fast_enough and (self.max_megabytes is None or self.ours.megabytes < self.max_megabytes)


def scaling_row(work: str, cost: Cost, cost_of_a_tenth: Cost) -> Row:
    """Return a row which requires that ten times the input takes at most twelve times as long."""
    return Row(work, cost, "a tenth of that", cost_of_a_tenth, max_ratio=12)


def command(argv: Sequence[str | Path], cwd: Path, expect: int = 0, **env: str) -> Callable[[], Cost]:
    """Return a function that runs the command once and returns its cost.

    The function ends the benchmark if the command's exit code is not `expect`.
    """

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


def time_in_turns(*sides: Callable[[], Cost], rounds: int = 5, warm_up: bool = True) -> list[Cost]:
    """Measure each side `rounds` times, and return each side's median time and peak memory.

    The sides take turns, so that a busy moment on the machine slows all of them alike.
    """
    if warm_up:
        for side in sides:
            side()
    samples: list[list[Cost]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, costs in zip(sides, samples, strict=True):
            costs.append(side())
    return [_summarize(costs) for costs in samples]


def _summarize(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
