"""Supports runs that only list or explain something and run no test, such as `lanes run main/unit -- --help`."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from lanes.config.model.field_types import Positive, Steps
from lanes.config.model.job import Artifacts, Job
from lanes.errors import UsageError
from lanes.injected.pytest_options import only_lists
from lanes.run_dir import is_reported, known_runs, read_result


def for_listing(job: Job) -> Job:
    """Return the job with one worker, so that its output appears once, and without retries, checks and outputs.

    The result cache is off, because a hit would show nothing.
    """
    return replace(job, workers=Positive(1), retries=0, check=Steps(()), junit=(), artifacts=Artifacts(), cache=False)


def adapt_to_arguments(job: Job, args: Iterable[str]) -> Job:
    """Return the job as it runs with these arguments after `--`. Only a suite's job changes, and only if they list."""
    return for_listing(job) if job.suite and only_lists(args) else job


def latest_run_with_verdict(root: Path) -> Path:
    """Return the folder of the run whose failures `--failed` repeats. Raise `UsageError` if there is none.

    That is the newest run with a `result.json`, unless it only listed something and so says nothing about the tests.
    """
    for folder in reversed(known_runs(root / ".lanes")):
        if is_reported(folder) and not _only_listed(folder):
            return folder.resolve()
    raise UsageError(f"There is no earlier run in {root}. Start one with `lanes run`.")


def _only_listed(folder: Path) -> bool:
    result = read_result(folder)
    if result.tests.total:  # The job's command did not pass the arguments on to pytest.
        return False
    return any(only_lists(shlex.split(text)) for text in result.scope.narrowed if text.startswith("-- "))
