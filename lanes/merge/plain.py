"""Plain JUnit files, as one job of the merged run."""

from collections.abc import Mapping
from pathlib import Path

from lanes.junit.elements import Mask
from lanes.junit.gather import gather
from lanes.results import JobResult
from lanes.words import count

NAME = "junit-files"
FOLDER = f"jobs/{NAME}"


def merge_files(files: Mapping[str, Path], run_folder: Path, mask: Mask | None) -> tuple[JobResult, list[str]]:
    """The job, and a problem for each unreadable file."""
    job = JobResult(id=NAME, lane="", name=NAME, outcome="passed", attempts=1, dir=FOLDER)
    (run_folder / job.dir).mkdir(parents=True)
    found = gather(files, run_folder / job.dir / "junit.xml", job="", label="", mask=mask)
    job.tests, job.failures, job.notes = found.counts, found.failures, found.warnings
    job.explained_by_tests = bool(job.tests.total)
    if red := job.tests.failed + job.tests.errors:
        job.outcome, job.reason = "failed", f"{count(red, 'test')} failed"
    elif not job.tests.total:
        job.outcome, job.reason = "error", f"no test case was found in {count(len(files), 'file')}"
    elif job.tests.flaky:
        job.outcome, job.reason = "flaky", f"{count(job.tests.flaky, 'test')} passed on a retry"
    return job, found.unreadable
