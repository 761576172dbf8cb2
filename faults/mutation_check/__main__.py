"""Mutates real projects, and checks that `lanes run --changed` gives the same answer as plain pytest."""

import argparse
import os
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import source_packages
from faults.campaign import seeds
from faults.mutation_check.changed_runs import forbid_observing_system_calls
from faults.mutation_check.mutations import KINDS
from faults.mutation_check.projects import PROJECTS, project_of
from faults.mutation_check.trials import LANES, TESTMON, Options, Trial, run_series

_SERIES_LENGTH = 25  # How many mutations share one checkout and its record.
_TOOLS = {"both": (LANES, TESTMON), "lanes": (LANES,), "testmon": (TESTMON,)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m faults.mutation_check", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seeds, default=[seeds("1-300")], help="such as 17 or 1-300")
    parser.add_argument("-j", type=int, default=os.cpu_count(), metavar="N", help="checkouts at a time")
    parser.add_argument("--tools", choices=_TOOLS, default="both", help="what to compare with plain pytest")
    parser.add_argument("--workers", type=int, default=2, metavar="N", help="the job's `workers`")
    parser.add_argument("--fallback", action="store_true", help="keep Lanes from observing system calls")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="keep the files of each wrong answer in DIR/SEED")
    args = parser.parse_args()
    options = Options(_TOOLS[args.tools], args.workers, args.evidence.resolve() if args.evidence else None)
    series = list(_series([seed for span in args.seeds for seed in span]))
    # The processes below share these environments, so they must not be the ones to make them.
    source_packages.kept_environment()
    source_packages.kept_environment(source_packages.PYTEST)
    if TESTMON in options.tools:
        source_packages.kept_environment(source_packages.PYTEST, source_packages.TESTMON)
    if args.fallback:
        forbid_observing_system_calls()
    began = time.monotonic()
    with ProcessPoolExecutor(args.j) as pool:
        trials = [trial for done in pool.map(partial(run_series, options=options), series) for trial in done]
    for tool in options.tools:
        print("", *_table(tool, trials), sep="\n")
    print(f"\n{time.monotonic() - began:.0f} seconds, {args.j} at a time")
    return int(LANES in options.tools and any(trial.answers[LANES].is_wrong for trial in trials))


def _series(all_seeds: Sequence[int]) -> Iterator[list[int]]:
    for start in range(0, len(all_seeds), _SERIES_LENGTH):
        for project in PROJECTS:
            if own := [seed for seed in all_seeds if project_of(seed) == project][start : start + _SERIES_LENGTH]:
                yield own


def _table(tool: str, trials: Sequence[Trial]) -> Iterator[str]:
    """Yield the lines of a Markdown table of one tool's answers, by the kind of mutation and by project."""
    groups = {kind: [trial for trial in trials if trial.mutation.kind == kind] for kind in KINDS}
    groups |= {each.name: [trial for trial in trials if trial.project == each.name] for each in PROJECTS}
    yield f"| {tool} | mutations | red in a full run | false greens | results that differ | test files run again |"
    yield "|---|--:|--:|--:|--:|--:|"
    for name, group in {**groups, "all": trials}.items():
        if group:
            answers = [trial.answers[tool] for trial in group]
            cells = [
                len(group),
                sum(not trial.oracle.full.is_green for trial in group),
                sum(answer.is_false_green for answer in answers),
                sum(answer.difference is not None for answer in answers),
                f"{sum(answer.files_run for answer in answers) / sum(trial.files for trial in group):.0%}",
            ]
            yield f"| {name} | {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    sys.exit(main())
