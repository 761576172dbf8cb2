"""Lists the causes of the failed tests of a job or of a whole run, and the run's flaky tests."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lanes.junit.failure_groups import group_failures, pattern_of
from lanes.results import Case, Cause, JobResult
from lanes.text import count, list_briefly

_MAX_NAMES = 3


class SharedCause(NamedTuple):
    """One cause, with a test that shows it and the jobs in which it occurred."""

    case: Case
    cause: Cause
    job_ids: list[str]

    def describe_extent(self) -> str:
        """Return a text such as "24 tests in main/a, main/b"."""
        return f"{count(self.cause.count, 'test')} in {list_briefly(self.job_ids, _MAX_NAMES)}"


class CauseHistory:
    """Remembers under which job each cause was explained, so that a report explains it only once."""

    def __init__(self) -> None:
        self._job_by_cause: dict[str, str] = {}

    def explained_in(self, cause: Cause) -> str:
        """Return the id of the job under which the cause was explained, or "" if it is new."""
        return self._job_by_cause.get(cause.id) or self._job_by_cause.get(pattern_of(cause.id), "")

    def record(self, cause: Cause, job_id: str) -> None:
        self._job_by_cause.setdefault(cause.id, job_id)


def job_causes(job: JobResult) -> list[tuple[Case, Cause]]:
    """Return one test for each cause that the job's result lists."""
    return group_failures([job.failures]).causes()


def run_causes(jobs: Sequence[JobResult]) -> list[SharedCause]:
    """Return the causes of all the jobs together."""
    job_ids: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for job in jobs:
        for _, cause in job_causes(job):
            job_ids[cause.id][job.id] = None
            job_ids[pattern_of(cause.id)][job.id] = None  # Several jobs' causes may become one under their pattern.
    causes = group_failures(job.failures for job in jobs).causes()
    return [SharedCause(case, cause, list(job_ids[cause.id])) for case, cause in causes]


def flaky_tests(jobs: Sequence[JobResult]) -> list[tuple[Case, list[str]]]:
    """Return each flaky test that the jobs' results list, with the ids of the jobs in which it was flaky."""
    tests: dict[str, tuple[Case, list[str]]] = {}
    for job in jobs:
        for case in job.flaky_tests:
            _, job_ids = tests.setdefault(case.title, (case, []))
            job_ids.append(job.id)
    return list(tests.values())


def count_unlisted(job: JobResult, listed: Sequence[tuple[Case, Cause]]) -> int:
    """Return how many of the job's failed tests have none of the listed causes."""
    return job.tests.failed + job.tests.errors - sum(cause.count for _, cause in listed)


def describe_others(cause: Cause) -> tuple[str, str]:
    """Return a phrase that counts a cause's further tests, and the names of the first few."""
    names = cause.others[:_MAX_NAMES]
    if cause.count - 1 > len(names):
        names.append("...")
    phrase = f"{count(cause.count - 1, 'more test')} with the same cause"
    if cause.id == pattern_of(cause.id):
        phrase += " and other values"
    return phrase, ", ".join(names)
