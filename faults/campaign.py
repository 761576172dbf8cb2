"""Runs real lanes, injects a fault in each round, and checks what must still hold."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from faults import REPOSITORY
from faults.round import RoundResult
from faults.scenario import FAULTS, Scenario, draw_scenario

PRIVATE_MOUNTS = ["unshare", "--mount", "--map-root-user"]
_COLUMNS = (
    "rounds",
    "it took effect",
    "so did a second",
    "with Docker",
    "with --changed",
    "with reused tests",
    "with Nox",
    "failed",
)


def run_round(scenario: Scenario, product: Path = REPOSITORY, evidence: Path | None = None) -> RoundResult:
    """Run one round in a new process, and return its result.

    `product` is the folder that holds the `lanes` package under test. A failed round's files are kept in `evidence`.
    """
    # The folder is in /tmp because Lanes ignores a long TMPDIR, and the checks must know which one it uses.
    with tempfile.TemporaryDirectory(prefix="round-", dir="/tmp") as base:
        command = [sys.executable, "-m", "faults.round", str(scenario.seed), base, str(product), str(evidence or "")]
        if scenario.disk:
            command = [*PRIVATE_MOUNTS, *command]
        done = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if done.returncode:
        return RoundResult(violations=[f"the round crashed: {done.stderr.decode(errors='replace')}"])
    return msgspec.json.decode(done.stdout, type=RoundResult)


def seeds(text: str) -> range:
    """Parse a seed such as `17`, or a range of seeds such as `1-1000`."""
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def _table(results: Iterable[tuple[Scenario, RoundResult]]) -> Iterator[str]:
    """Yield the lines of a Markdown table that counts the rounds of each fault."""
    counts: dict[str, Counter[str]] = {fault: Counter() for fault in (*FAULTS, "all")}
    for scenario, round_result in results:
        for row in (scenario.fault, "all"):
            counts[row].update(
                rounds=1,
                effective=int(scenario.fault in round_result.effective),
                twice=int(len(round_result.effective) > 1),
                docker=int(scenario.uses_docker),
                changed=int(scenario.changed),
                reused=int(round_result.reused_tests > 0),
                session=int(scenario.job("session") is not None),
                failed=int(bool(round_result.violations)),
            )
    yield f"| fault | {' | '.join(_COLUMNS)} |"
    yield "|---|" + "--:|" * len(_COLUMNS)
    yield from (f"| {fault} | {' | '.join(map(str, row.values()))} |" for fault, row in counts.items() if row)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m faults.campaign", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seeds, default=[seeds("1-1000")], help="such as 17 or 1-1000")
    parser.add_argument("-j", type=int, default=os.cpu_count(), metavar="N", help="rounds at a time")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="play each seed N times")
    parser.add_argument("--no-docker", action="store_true", help="leave out the rounds that need a daemon")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="keep the files of each failed round in DIR/SEED")
    args = parser.parse_args()
    drawn = [draw_scenario(seed) for span in args.seeds for seed in span] * args.repeat
    scenarios = [each for each in drawn if not (args.no_docker and each.uses_docker)]
    if not scenarios:
        parser.error("these seeds give no round to play")
    evidence = args.evidence.resolve() if args.evidence else None
    began = time.monotonic()
    results = []
    with ThreadPoolExecutor(args.j) as pool:
        round_results = pool.map(lambda scenario: run_round(scenario, evidence=evidence), scenarios)
        for scenario, round_result in zip(scenarios, round_results, strict=True):
            results.append((scenario, round_result))
            heading = f"{'FAIL' if round_result.violations else 'ok  '} {scenario.seed}: {scenario}"
            print(heading, *round_result.violations, sep="\n       ", flush=True)
    print("", *_table(results), f"\n{time.monotonic() - began:.0f} seconds, {args.j} at a time", sep="\n")
    return int(any(round_result.violations for _, round_result in results))


if __name__ == "__main__":
    sys.exit(main())
