"""What only the end of a run can tell, because it spans the jobs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lanes.injected.partition import LOCAL_ONLY, matcher
from lanes.injected.pytest_options import LISTING_FLAGS
from lanes.plan.request import Plan
from lanes.plan.shard import is_divided
from lanes.results import GREEN, RunResult
from lanes.run_outcome import counts_against
from lanes.runners.suites.split_problems import nearest
from lanes.runners.suites.suite_record import Record, read_record
from lanes.text import list_briefly


def review(plan: Plan, result: RunResult, folder: Path, mask: Callable[[str], str]) -> str | None:
    """Adds the tests that fell between lanes to the result. Returns the message for a filter that matched nothing."""
    parts = [
        (job, folder / job.dir) for job in result.jobs if job.id in plan.jobs and is_divided(plan, plan.jobs[job.id])
    ]
    if not LISTING_FLAGS.isdisjoint(plan.request.args):  # pytest has shown Lanes no inventory
        return None
    if plan.request.filters:
        # A job that is not green may not have shown its whole inventory. One that may fail must not hide a typo.
        if any(counts_against(job) for job, _ in parts) or all(job.outcome not in GREEN for job, _ in parts):
            return None
        records = [record for _, job_folder in parts if (record := read_record(job_folder))]
        matched = {mask(pattern) for record in records for pattern in record.matched_filters}
        idle = [pattern for pattern in map(mask, plan.request.filters) if pattern not in matched]
        return "\n".join(_explain(pattern, records) for pattern in idle) or None
    if parts and result.merged:  # a suite has waited for `merge --finish`, so the merge could not audit its lane
        parts = [(job, folder / job.dir) for job in result.jobs]
    if len({job.lane for job, _ in parts}) > 1 and not plan.request.args:
        from lanes.audit.suites import audit_lanes

        found, problems = audit_lanes(parts)
        result.audit.missing += found.missing
        result.problems += problems
    return None


def _explain(pattern: str, records: Sequence[Record]) -> str:
    lanes = {test: lane for record in records for call in record.calls for test, lane in call.inventory()}
    start = f"The filter {pattern!r} matches no test of this run."
    if not lanes:
        return f"{start} Every job with a suite was skipped."
    if elsewhere := sorted(filter(matcher([pattern]), lanes)):
        lane = lanes[elsewhere[0]]
        where = "is local_only: it runs off CI, in its own lane" if lane == LOCAL_ONLY else f"belongs to lane {lane!r}"
        return f"{start} {list_briefly(elsewhere, 1)} {where}."
    quotes = " It holds literal quotes: remove them." if pattern.strip("\"'") != pattern else ""
    return f"{start}{quotes} {nearest(pattern, sorted(lanes))}"
