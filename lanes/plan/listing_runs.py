"""Supports runs that only list or explain something and run no test, such as `lanes run main/unit -- --help`."""

import shlex
from pathlib import Path

from msgspec.structs import replace

from lanes.config.model.field_types import Steps
from lanes.config.model.job import Artifacts, Job
from lanes.errors import UsageError
from lanes.injected.pytest_options import only_lists
from lanes.plan.request import Plan
from lanes.run_dir import is_reported, known_runs, read_result


def for_listing(job: Job) -> Job:
    """Return the job with one worker, so that its output appears once, and without retries, checks and outputs.

    The result cache is off, because a hit would show nothing.
    """
    return replace(
        job, workers=1, retries=0, check=Steps(()), junit=(), artifacts=Artifacts(), cache=False, budget=None
    )


def with_listing_jobs(plan: Plan) -> Plan:
    """Return the plan with `for_listing` applied to each pytest job whose arguments after `--` make it run no test."""
    jobs = dict(plan.jobs)
    for job in plan.jobs.values():
        if job.only_lists_tests and plan.has_pytest_plugin(job):
            jobs[job.id] = replace(job, definition=for_listing(job.definition))
    return replace(plan, jobs=jobs)


def latest_run_with_verdict(root: Path) -> Path:
    """Return the folder of the run whose failures `--failed` repeats. Raise `UsageError` if there is none.

    That is the newest run with a `result.json`, unless it is green and only listed something, which proves nothing.
    """
    for folder in reversed(known_runs(root / ".lanes")):
        if is_reported(folder) and not _only_listed(folder):
            return folder.resolve()
    raise UsageError(f"There is no earlier run in {root}. Start one with `lanes run`.")


def _only_listed(folder: Path) -> bool:
    result = read_result(folder)
    if result.exit_code:  # Its arguments may mean something else to the job's command, as `-V` does to CTest.
        return False
    # A listing needs no tests. If it has some, the job's command did not pass the arguments on to pytest.
    if not any(job.min_tests == 0 and not job.tests.total for job in result.jobs):
        return False
    return any(only_lists(shlex.split(text)) for text in result.scope.narrowed if text.startswith("-- "))
