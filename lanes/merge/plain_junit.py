"""Merges plain JUnit files, which belong to no run folder, into one job of the merged run."""

from collections.abc import Mapping
from pathlib import Path

from lanes.junit.elements import Mask
from lanes.junit.gather import gather
from lanes.outcome import AttemptReport, Finding, FindingKind, decide_outcome, findings_of
from lanes.results import JobResult
from lanes.text import count

NAME = "junit-files"
FOLDER = f"jobs/{NAME}"


def merge_files(
    files: Mapping[str, Path], run_folder: Path, mask: Mask | None, min_tests: int
) -> tuple[JobResult, list[str]]:
    """Write the files' tests to one job folder. Return that job's result, and a problem for each unreadable file."""
    job = JobResult(id=NAME, lane="", name=NAME, outcome="passed", attempts=1, min_tests=min_tests, dir=FOLDER)
    (run_folder / job.dir).mkdir(parents=True)
    gathered = gather(files, run_folder / job.dir / "junit.xml", job="", label="", mask=mask)
    job.tests = gathered.counts
    job.failures = gathered.failures
    job.flaky_tests = gathered.flaky_tests
    job.notes = gathered.warnings
    findings = findings_of(FindingKind.COMMAND_FAILED, gathered.unshown_failures)
    if not job.tests.total:
        findings.append(Finding(FindingKind.NO_TESTS, f"no test case was found in {count(len(files), 'file')}"))
    verdict = decide_outcome(AttemptReport(findings=findings, tests=job.tests), min_tests)
    job.outcome = verdict.outcome
    job.reason = verdict.reason
    job.explained_by_tests = verdict.explained_by_tests
    return job, gathered.unreadable
