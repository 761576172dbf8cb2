"""Measures Lanes beside its peers and prints a Markdown table. Exits with 1 if a row misses its limit."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import Row

NAMES = (
    "engine",
    "matrices",
    "cache",
    "merge",
    "output",
    "suites",
    "click_suite",
    "changed_sqlparse",
    "changed_networkx",
    "observed_jobs",
    "environments",
    "nox_sessions",
    "workspace",
    "containers",
    "trajectories",
    "evals",
    "publishing",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these, of: {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)!r}. Choose from: {', '.join(NAMES)}")
    print("| work | Lanes | peer | its time | ratio | limit |\n|---|--:|---|--:|--:|---|", flush=True)
    within_limits = True
    for name in names:
        # Each benchmark gets a new process, because a command's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1, get_context("fork")) as process:
            within_limits &= process.submit(_measure, name).result()
    return 0 if within_limits else 1


def _measure(name: str) -> bool:
    """Run one benchmark module, print its rows, and return whether all of them are within their limits."""
    within_limits = True
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        for row in import_module(f"benchmarks.{name}").rows(Path(folder)):
            print(f"| {' | '.join(_cells(row))} |", flush=True)
            within_limits &= row.within_limits
    return within_limits


def _cells(row: Row) -> list[str]:
    """Return the cells of one row of the Markdown table."""
    ours = [f"{row.ours.seconds:.2f} s"]
    limits = []
    if row.max_ratio:
        limits.append(f"{row.max_ratio:g}" + (f" plus {row.allowance:g} s" if row.allowance else ""))
    if row.max_megabytes:
        ours.append(f"{row.ours.megabytes:.0f} MB")
        limits.append(f"{row.max_megabytes} MB")
    limit = ", ".join(limits) + ("" if row.within_limits else " (missed)")
    if row.aim:
        limit = f"{limit} (aim {row.aim:g})".strip()
    return [row.work, ", ".join(ours), row.peer, f"{row.theirs.seconds:.2f} s", f"{row.ratio:.2f}", limit]


if __name__ == "__main__":
    sys.exit(main())
