"""Supports `lanes plan --tests`, which lists each suite's tests with their lanes.

Only a job's own command knows the inventory. So one job of each suite is started in each folder that has one, and ends
once it has listed the tests.
"""

from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from lanes.errors import LanesError, UsageError
from lanes.injected.partition import matcher
from lanes.plan.listing_runs import for_listing
from lanes.plan.request import Plan, PlannedJob
from lanes.plan.shard import is_divided
from lanes.results import PASSING, RunResult
from lanes.runners.suites.suite_record import read_record


def listing_plan(plan: Plan) -> Plan:
    """Return a plan with one job for each suite and `cwd`, which lists its tests and runs none.

    It picks the job that needs the fewest others, and prefers one in the checkout. The jobs that it needs do not run.
    """
    chosen: dict[tuple[str | None, str], PlannedJob] = {}
    candidates = [job for job in plan.jobs.values() if is_divided(plan, job) and job.settled is None]
    for job in sorted(candidates, key=lambda job: (len(job.needs), job.definition.workspace_kind != "checkout")):
        chosen.setdefault((job.definition.suite, job.definition.cwd), job)
    if not chosen:
        raise UsageError("--tests lists a suite's inventory, but no job that would run has one.")
    return replace(
        plan,
        request=replace(plan.request, list_tests=True, failed_in=None),
        settings=replace(plan.settings, publish=None),
        jobs={job.id: _reduce_to_listing(job) for job in chosen.values()},
    )


def _reduce_to_listing(job: PlannedJob) -> PlannedJob:
    """Return the job without its dependencies, workers, retries, checks and outputs."""
    return replace(job, definition=for_listing(job.definition), needs=(), after=(), trial_count=0)


def read_listed_tests(listing: Plan, result: RunResult, folder: Path) -> dict[str, dict[str, str]]:
    """Read the result of a `plan --tests` run from `folder`, and return each test's lane, by suite and test id.

    With `--filter`, only the matching tests are returned. If a suite was listed in several folders, as in a uv
    workspace, each is returned under a name such as "pytest in libs/core".
    """
    wanted = matcher(listing.request.filters or ["*"])
    suites = {}
    for job in result.jobs:
        record = read_record(folder / job.dir)
        if record is None or job.outcome not in PASSING:
            raise LanesError(f"{job.id} could not list its tests: {job.reason}")
        inventory = sorted(chain.from_iterable(call.inventory() for call in record.calls))
        name = record.suite
        if sum(other.definition.suite == name for other in listing.jobs.values()) > 1:
            name += f" in {listing.jobs[job.id].definition.cwd}"
        suites[name] = {test: lane for test, lane in inventory if wanted(test)}
    return suites
