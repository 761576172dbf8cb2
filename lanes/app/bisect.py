"""`lanes run LANE/JOB --bisect NAME`: the first value that fails, in a logarithmic number of cells."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from lanes.errors import UsageError, suggest
from lanes.plan.request import Plan, PlannedJob
from lanes.results import PASSING, JobResult, RunResult
from lanes.text import list_briefly

# For each value that was tried: whether it passed, or None if it has no verdict.
Verdicts = Mapping[str, bool | None]


class Bisection:
    """Steers one run, so that what the cells need is built once and one report shows every step."""

    def __init__(self, plan: Plan, name: str) -> None:
        self._plan = plan
        self._name = name
        self._cells: dict[str, list[str]] = defaultdict(list)  # for each value, in order
        cells = _chosen_cells(plan, name)
        for job in sorted(cells, key=lambda job: plan.bisect_order[f"{job.lane}/{job.name}"][job.matrix[name]]):
            self._cells[job.matrix[name]].append(job.id)
        if len(self._cells) < 2:
            raise UsageError(f"--bisect needs two or more values of {name!r}, but only one is selected.")
        self._tried: list[str] = []
        self.held = {id for id, job in plan.jobs.items() if job.settled is None}

    def advance(self, run: RunResult) -> Collection[str]:
        results = {job.id: job for job in run.jobs}
        verdicts = {value: _verdict([results[id] for id in self._cells[value]]) for value in self._tried}
        values = next_values(list(self._cells), verdicts)
        if not values:
            run.notes.append(f"Bisect: {answer(self._name, list(self._cells), verdicts)}")
            return ()
        self._tried += values
        wanted = self._plan.with_awaited(id for value in values for id in self._cells[value]) & self.held
        self.held = self.held - wanted
        return wanted or self.advance(run)


def _chosen_cells(plan: Plan, name: str) -> list[PlannedJob]:
    if plan.request.shard or plan.request.fail_fast or plan.request.failed_in:
        raise UsageError("--bisect picks the cells to run, so it does not go with --shard, --fail-fast or --failed.")
    awaited = {id for job in plan.jobs.values() for id in (*job.needs, *job.after)}
    chosen = [job for job in plan.jobs.values() if job.id not in awaited]
    families = list(dict.fromkeys(f"{job.lane}/{job.family}" for job in chosen))
    if len(families) > 1:
        raise UsageError(f"--bisect works on one job, but these are selected: {list_briefly(families)}. Name one.")
    if not (cells := [job for job in chosen if name in job.matrix]):
        names = {name for job in chosen for name in job.matrix}
        raise UsageError(f"--bisect: {families[0]} has no matrix name {name!r}. {suggest(name, names)}")
    return cells


def _verdict(cells: Sequence[JobResult]) -> bool | None:
    """Of one value, which has several cells where the matrix has other names too."""
    outcomes = {cell.outcome for cell in cells} - {"skipped"}
    if "failed" in outcomes:
        return False
    return True if outcomes and outcomes <= PASSING else None


def next_values(values: Sequence[str], verdicts: Verdicts) -> list[str]:
    """Both ends first, then the middle of what lies between a pass and a failure. None when the search is over."""
    usable = _usable(values, verdicts)
    if ends := [value for value in dict.fromkeys(usable[:1] + usable[-1:]) if value not in verdicts]:
        return ends
    if boundary := _boundary(usable, verdicts):
        between = _between(usable, *boundary)
        return between[len(between) // 2 :][:1]
    return []


def answer(name: str, values: Sequence[str], verdicts: Verdicts) -> str:
    usable = _usable(values, verdicts)
    if len(usable) < 2:
        return f"no answer, because fewer than two values of {name} passed or failed."
    if boundary := _boundary(usable, verdicts):
        before, after = boundary
        unknown = _between(values, before, after)
        first, last = ("failing", "good") if verdicts[before] else ("good", "failing")
        text = f"the first {first} value is {name}={after}; the last {last} one is {name}={before}."
    else:
        unknown = [value for value in values if value not in usable]
        outcome = "pass" if verdicts[usable[0]] else "fail"
        text = f"both ends {outcome} ({name}={usable[0]} and {name}={usable[-1]}), so there is no change to find."
    return f"{text} Stepped over, with no verdict: {list_briefly(unknown)}." if unknown else text


def _usable(values: Sequence[str], verdicts: Verdicts) -> list[str]:
    return [value for value in values if verdicts.get(value, True) is not None]


def _boundary(usable: Sequence[str], verdicts: Verdicts) -> tuple[str, str] | None:
    """The nearest two tried values that disagree."""
    tried = [value for value in usable if value in verdicts]
    return next((pair for pair in pairwise(tried) if verdicts[pair[0]] != verdicts[pair[1]]), None)


def _between(values: Sequence[str], first: str, last: str) -> list[str]:
    return list(values[values.index(first) + 1 : values.index(last)])
