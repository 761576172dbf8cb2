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
from faults.round import Verdict
from faults.scenario import FAULTS, Scenario, draw

PRIVATE_MOUNTS = ["unshare", "--mount", "--map-root-user"]


def play(scenario: Scenario, product: Path = REPOSITORY, evidence: Path | None = None) -> Verdict:
    """`product` is the folder that holds the `lanes` package to try."""
    # Lanes takes only a short TMPDIR, and the round must know where its temporary folders are.
    with tempfile.TemporaryDirectory(prefix="round-", dir="/tmp") as base:
        command = [sys.executable, "-m", "faults.round", str(scenario.seed), base, str(product), str(evidence or "")]
        done = subprocess.run(PRIVATE_MOUNTS * bool(scenario.disk) + command, cwd=REPOSITORY, capture_output=True)
    if done.returncode:
        return Verdict(violations=[f"the round crashed: {done.stderr.decode(errors='replace')}"])
    return msgspec.json.decode(done.stdout, type=Verdict)


def seeds(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def _table(results: Iterable[tuple[Scenario, Verdict]]) -> Iterator[str]:
    counts: dict[str, Counter[str]] = {fault: Counter() for fault in (*FAULTS, "all")}
    for scenario, verdict in results:
        for row in (scenario.fault, "all"):
            counts[row].update(
                rounds=1,
                landed=int(scenario.fault in verdict.landed),
                twice=int(len(verdict.landed) > 1),
                docker=int(scenario.uses_docker),
                failed=int(bool(verdict.violations)),
            )
    yield "| fault | rounds | it landed | so did a second | with Docker | failed |"
    yield "|---|--:|--:|--:|--:|--:|"
    yield from (f"| {fault} | {' | '.join(map(str, row.values()))} |" for fault, row in counts.items() if row)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m faults.campaign", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seeds, default=[seeds("1-1000")], help="such as 17 or 1-1000")
    parser.add_argument("-j", type=int, default=os.cpu_count(), metavar="N", help="rounds at a time")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="play each seed N times")
    parser.add_argument("--no-docker", action="store_true", help="leave out the rounds that need a daemon")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="keep the files of each failed round in DIR/SEED")
    args = parser.parse_args()
    drawn = [draw(seed) for span in args.seeds for seed in span] * args.repeat
    scenarios = [each for each in drawn if not (args.no_docker and each.uses_docker)]
    if not scenarios:
        parser.error("these seeds give no round to play")
    evidence, began, results = args.evidence and args.evidence.resolve(), time.monotonic(), []
    with ThreadPoolExecutor(args.j) as pool:
        verdicts = pool.map(lambda scenario: play(scenario, evidence=evidence), scenarios)
        for scenario, verdict in zip(scenarios, verdicts, strict=True):
            results.append((scenario, verdict))
            heading = f"{'FAIL' if verdict.violations else 'ok  '} {scenario.seed}: {scenario}"
            print(heading, *verdict.violations, sep="\n       ", flush=True)
    print("", *_table(results), f"\n{time.monotonic() - began:.0f} seconds, {args.j} at a time", sep="\n")
    return int(any(verdict.violations for _, verdict in results))


if __name__ == "__main__":
    sys.exit(main())
