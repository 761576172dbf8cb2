"""`lanes plan --tests`. Only a job's own command knows the inventory, so it runs until it has told."""

from pathlib import Path

from msgspec.structs import replace

from lanes.config.model.field_types import Positive, Steps
from lanes.config.model.job import Artifacts
from lanes.errors import LanesError, UsageError
from lanes.injected.partition import matcher
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.shard import is_divided
from lanes.results import PASSING, RunResult
from lanes.runners.suites.suite_record import read_record


def listing_plan(plan: Plan) -> Plan:
    """One job for each suite: the one that takes least to start. No job that it waits for runs."""
    chosen: dict[str | None, PlannedJob] = {}
    candidates = [job for job in plan.jobs.values() if is_divided(plan, job) and job.settled is None]
    for job in sorted(candidates, key=lambda job: (len(job.needs), job.definition.workspace_kind != "checkout")):
        chosen.setdefault(job.definition.suite, job)
    if not chosen:
        raise UsageError("--tests lists a suite's inventory, but no job that would run has one.")
    return replace(
        plan,
        request=replace(plan.request, list_tests=True, failed_in=None),
        settings=replace(plan.settings, publish=None),
        jobs={job.id: _stripped(job) for job in chosen.values()},
    )


def _stripped(job: PlannedJob) -> PlannedJob:
    definition = replace(
        job.definition, workers=Positive(1), retries=0, check=Steps(()), junit=(), artifacts=Artifacts(), cache=False
    )
    return replace(job, definition=definition, needs=(), after=())


def listed(listing: Plan, result: RunResult, folder: Path) -> dict[str, dict[str, str]]:
    """For each suite, the lane of each test that the filters pick."""
    wanted = matcher(listing.request.filters or ["*"])
    suites = {}
    for job in result.jobs:
        record = read_record(folder / job.dir)
        if record is None or job.outcome not in PASSING:
            raise LanesError(f"{job.id} could not list its tests: {job.reason}")
        lanes = sorted(pair for call in record.calls for pair in call.inventory())
        suites[record.suite] = {test: lane for test, lane in lanes if wanted(test)}
    return suites
