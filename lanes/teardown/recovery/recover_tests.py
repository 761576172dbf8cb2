"""Rebuilds a job's `junit.xml` after its slot was killed, from the tests that had finished by then."""

import filecmp
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from lanes.engine.journal import JobFacts, JournalState
from lanes.errors import JobError
from lanes.executors.host.host_files import follow
from lanes.junit.gather import gather
from lanes.junit.reader import read_cases
from lanes.junit.writer import Summary, write_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, decide_outcome
from lanes.results import Case, JobResult
from lanes.runners.junit_files import distinct_reports
from lanes.runners.pytest.worker_events import Finished, Started, Worker

_STREAMS = "pytest-*/stream-*"  # Lanes' pytest plugin appends each result to such a file as soon as the test ends.
IN_SCRATCH = ("junit-*.xml", _STREAMS)  # These globs match the test results in a job's scratch folder.


def last_attempt(job_folder: Path) -> int:
    """Return the number of the attempt that was running at the kill, by counting the `attempts/<number>` folders."""
    number = 1
    while (job_folder / "attempts" / str(number)).is_dir():
        number += 1
    return number


def are_saved(journal: JournalState, job: JobFacts, job_folder: Path, attempt: int) -> bool:
    """Return whether the job's `junit.xml` already holds this attempt's tests."""
    if not (job_folder / "junit.xml").exists():
        return False
    if not job.format:  # A journal of Lanes 0.1 has no `TestsSaved` records, so the file is the only sign.
        return True
    return journal.tests_saved.get(job.job) == attempt


def save_tests(
    job: JobFacts, attempt: int, scratch: Path, declared: dict[str, Path], job_folder: Path, mask: Callable[[str], str]
) -> list[str]:
    """Write the job's `junit.xml` if the attempt has any test result, and return a message for each unreadable file.

    `declared` are the reports that match the job's `junit` globs, by name.
    """
    target = job_folder / "junit.xml"
    earlier_reports = _reports_of_earlier_attempts(job_folder, attempt)
    reports = dict(declared)
    if (lanes_junit := scratch / f"junit-{attempt}.xml").exists():
        reports["$LANES_JUNIT"] = lanes_junit
    # The job may have written the target itself. If it equals an earlier attempt's report, Lanes wrote it.
    if target.is_file() and not any(filecmp.cmp(earlier, target, shallow=False) for earlier in earlier_reports):
        reports["$LANES_JOB_DIR/junit.xml"] = target

    streamed, pytest_reports = _read_streams(scratch)
    if streamed:
        reports = {name: path for name, path in reports.items() if not _is_pytest_report(name, path, pytest_reports)}
        reports["pytest's results"] = scratch / "streamed.xml"
        write_cases(streamed, scratch / "streamed.xml", job=job.job, label="")
    elif job.has_suite and attempt > 1 and target.exists():
        return []  # A suite's retry runs only some tests, so its files must not replace the earlier results.

    sources, problems = distinct_reports(reports)
    if sources:
        named = {mask(name): path for name, path in sources.items()}
        gathered = gather(named, target, job=job.job, label=job.label, mask=mask, failed_before=earlier_reports)
        problems += gathered.unreadable
    return problems


def count_tests(result: JobResult, junit: Path) -> None:
    """Enter the counts and failures from `junit.xml` in the job's result.

    An `inconclusive` job becomes `failed` if one of its tests failed, as it would after a timeout.
    """
    summary = Summary()
    if junit.exists():
        for case in read_cases(junit):
            summary.counts.add(case.status, case.flaky, case.expected_failure, case.reused)
            summary.add_case(case)
    result.tests = summary.counts
    result.failures = summary.failures
    result.flaky_tests = summary.flaky_tests
    if result.outcome == "inconclusive":
        cut_short = Finding(FindingKind.CUT_SHORT, result.reason)
        verdict = decide_outcome(AttemptReport(findings=[cut_short], tests=result.tests))
        result.outcome = verdict.outcome
        result.reason = verdict.reason


def _reports_of_earlier_attempts(job_folder: Path, attempt: int) -> list[Path]:
    paths = [job_folder / "attempts" / str(number) / "junit.xml" for number in range(1, attempt)]
    return [path for path in paths if path.is_file()]


def _read_streams(scratch: Path) -> tuple[list[Case], set[str]]:
    """Return each pytest test's last result over all attempts, and the paths of pytest's own JUnit reports."""
    results: dict[tuple[int, str], Case] = {}
    pytest_reports = set()
    for path in _oldest_first(scratch.glob(_STREAMS)):
        with suppress(JobError):  # The results before a damaged record still count.
            for record in Worker(0, follow(path), bytes).records():
                if isinstance(record, Finished):
                    results[record.call, record.id] = record.case()
                elif isinstance(record, Started) and record.junit:
                    pytest_reports.add(record.junit)
    return list(results.values()), pytest_reports


def _is_pytest_report(name: str, path: Path, pytest_reports: set[str]) -> bool:
    """Return whether pytest wrote this JUnit file. Its tests would count twice, as the plugin has reported them too."""
    if name.startswith("$"):  # The name is a variable such as `$LANES_JUNIT`, and not a path.
        name = path.name
    return any(report.endswith(f"/{name}") for report in pytest_reports)


def _oldest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(filter(Path.is_file, paths), key=lambda path: (path.stat().st_mtime_ns, path))
