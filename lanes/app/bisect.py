"""Implements `lanes run LANE/JOB --bisect NAME`, a binary search for the matrix value at which a job starts to fail."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from lanes.app.planning import final_jobs
from lanes.errors import UsageError, suggest
from lanes.plan.request import Plan, PlannedJob
from lanes.results import PASSING, JobResult, RunResult
from lanes.text import list_briefly

# For each value that was tried: True if it passed, False if it failed, and None if it did neither.
Verdicts = Mapping[str, bool | None]


class Bisection:
    """A `JobSelector` that chooses which matrix cells to run next, from the results of the earlier ones.

    The whole search is one run, so the jobs that the cells need run once, and one report shows every step.
    """

    def __init__(self, plan: Plan, name: str) -> None:
        self._plan = plan
        self._name = name
        self._cells: dict[str, list[str]] = defaultdict(list)  # The job ids for each value, in the search's order.
        for job in sorted(_cells_to_search(plan, name), key=self._position):
            self._cells[job.matrix[name]].append(job.id)
        if len(self._cells) < 2:
            raise UsageError(f"--bisect needs two or more values of {name!r}, but only one is selected.")
        self._tried: list[str] = []
        self.held = {job.id for job in plan.jobs.values() if job.settled is None}

    def advance(self, run: RunResult) -> Collection[str]:
        """Return the ids of the jobs to run next. When the search is over, add its answer to the run's notes."""
        while True:
            verdicts = self._verdicts(run)
            values = next_values(list(self._cells), verdicts)
            if not values:
                run.notes.append(f"Bisect: {answer(self._name, list(self._cells), verdicts)}")
                return ()
            self._tried += values
            cell_ids = []
            for value in values:
                cell_ids += self._cells[value]
            released = self._plan.with_awaited(cell_ids) & self.held
            self.held = self.held - released
            if released:  # Otherwise these cells already have results, for example because the plan skips them.
                return released

    def _position(self, job: PlannedJob) -> int:
        """Return the position of the cell's value in the order of the search."""
        positions = self._plan.bisect_order[f"{job.lane}/{job.name}"]
        return positions[job.matrix[self._name]]

    def _verdicts(self, run: RunResult) -> Verdicts:
        results = {job.id: job for job in run.jobs}
        verdicts = {}
        for value in self._tried:
            verdicts[value] = _verdict([results[job_id] for job_id in self._cells[value]])
        return verdicts


def _cells_to_search(plan: Plan, name: str) -> list[PlannedJob]:
    """Return the selected job's cells. Raise `UsageError` unless one job is selected and its matrix has `name`."""
    if plan.request.shard or plan.request.fail_fast or plan.request.failed_in:
        raise UsageError("--bisect picks the cells to run, so it does not go with --shard, --fail-fast or --failed.")
    selected = final_jobs(plan)
    families = list(dict.fromkeys(f"{job.lane}/{job.family}" for job in selected))
    if len(families) > 1:
        raise UsageError(f"--bisect works on one job, but these are selected: {list_briefly(families)}. Name one.")
    cells = [job for job in selected if name in job.matrix]
    if not cells:
        names: set[str] = set()
        for job in selected:
            names.update(job.matrix)
        raise UsageError(f"--bisect: {families[0]} has no matrix name {name!r}. {suggest(name, names)}")
    return cells


def _verdict(cells: Sequence[JobResult]) -> bool | None:
    """Return False if one of a value's cells failed, True if all that were not skipped passed, and otherwise None.

    A value has several cells when the matrix has other axes too.
    """
    outcomes = {cell.outcome for cell in cells} - {"skipped"}
    if "failed" in outcomes:
        return False
    if outcomes and outcomes <= PASSING:
        return True
    return None


def next_values(values: Sequence[str], verdicts: Verdicts) -> list[str]:
    """Return the values to try next, or an empty list when the search is over.

    The first and the last value are tried first. After that, each step tries the value halfway between a pass and a
    failure.
    """
    usable = _usable(values, verdicts)
    ends = dict.fromkeys(usable[:1] + usable[-1:])
    untried_ends = [value for value in ends if value not in verdicts]
    if untried_ends:
        return untried_ends
    boundary = _boundary(usable, verdicts)
    if boundary is None:
        return []
    between = _between(usable, *boundary)
    if not between:
        return []
    return [between[len(between) // 2]]


def answer(name: str, values: Sequence[str], verdicts: Verdicts) -> str:
    """Return the sentence that tells the user what a finished search has found."""
    usable = _usable(values, verdicts)
    if len(usable) < 2:
        return f"no answer, because fewer than two values of {name} passed or failed."
    if boundary := _boundary(usable, verdicts):
        before, after = boundary
        undecided = _between(values, before, after)
        if verdicts[before]:
            text = f"the first failing value is {name}={after}; the last good one is {name}={before}."
        else:
            text = f"the first good value is {name}={after}; the last failing one is {name}={before}."
    else:
        undecided = [value for value in values if value not in usable]
        outcome = "pass" if verdicts[usable[0]] else "fail"
        text = f"both ends {outcome} ({name}={usable[0]} and {name}={usable[-1]}), so there is no change to find."
    if undecided:
        text += f" Stepped over, with no verdict: {list_briefly(undecided)}."
    return text


def _usable(values: Sequence[str], verdicts: Verdicts) -> list[str]:
    """Return the values without those that were tried and neither passed nor failed."""
    return [value for value in values if value not in verdicts or verdicts[value] is not None]


def _boundary(usable: Sequence[str], verdicts: Verdicts) -> tuple[str, str] | None:
    """Return the first two consecutive tried values of which one passed and the other failed, or None."""
    tried = [value for value in usable if value in verdicts]
    for before, after in pairwise(tried):
        if verdicts[before] != verdicts[after]:
            return before, after
    return None


def _between(values: Sequence[str], first: str, last: str) -> list[str]:
    """Return the values that come after `first` and before `last`."""
    return list(values[values.index(first) + 1 : values.index(last)])
