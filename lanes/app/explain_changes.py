"""Implements `lanes plan --changed`, with a temporary run in which pytest checks its records and runs no test.

Only the job's own command can tell which test files there are, and what is installed once it has reached pytest.
"""

from msgspec.structs import replace

from lanes.app.private_run import private_run
from lanes.plan.listing_runs import for_listing
from lanes.plan.request import Plan
from lanes.reuse.reasons_file import Reasons, read_reasons


def explain_changes(plan: Plan) -> dict[str, Reasons | str]:
    """Return, for each pytest job, why each test file would run, or else a clause that says why that is not known."""
    jobs = {}
    for job in plan.jobs.values():
        if plan.has_pytest_plugin(job) and job.settled is None and not job.trial_count:
            jobs[job.id] = replace(job, definition=for_listing(job.definition), needs=(), after=())
    if not jobs:
        return {}
    request = replace(plan.request, explain_changed=True)
    explaining = replace(plan, request=request, settings=replace(plan.settings, publish=None), jobs=jobs)
    with private_run(explaining, "changes") as run:
        return {job.id: read_reasons(run.folder / job.dir) or job.reason for job in run.execute().jobs}
