"""The tests that a job had finished when it lost its slot."""

from collections.abc import Callable, Iterable
from pathlib import Path

from lanes.engine.journal import Working
from lanes.host.files import follow
from lanes.junit.document import Summary, write_cases
from lanes.junit.gather import gather
from lanes.junit.reader import cases
from lanes.outcome import AttemptReport, Finding, Kind, decide_outcome
from lanes.results import Case, JobResult
from lanes.suites.pytest_stream import Finished, Worker

IN_SCRATCH = _GIVEN, _STREAMS = "junit-*.xml", "pytest-*/stream-*"


def save(job: Working, scratch: Path, declared: dict[str, Path], target: Path, mask: Callable[[str], str]) -> list[str]:
    """Writes the job's `junit.xml`, if it has any result. Returns a sentence for each file that is unreadable."""
    given = _oldest_first(scratch.glob(_GIVEN))
    sources = declared | {"$LANES_JUNIT": given[-1]} if given else declared
    if streamed := _streamed(scratch):  # pytest's own report would count its tests twice
        sources = {"pytest's results": scratch / "streamed.xml"}
        write_cases(streamed, scratch / "streamed.xml", job=job.job, label="")
    return gather(sources, target, job=job.job, label=job.label, mask=mask).unreadable if sources else []


def count(result: JobResult, junit: Path) -> None:
    """As with a timeout, a test that has failed outranks the kill."""
    summary = Summary()
    for case in cases(junit) if junit.exists() else ():
        summary.counts.add(case.status, case.flaky, case.expected_failure)
        if case.status in ("failed", "error"):
            summary.remember(case)
    result.tests, result.failures = summary.counts, summary.failures
    if result.outcome == "inconclusive":
        verdict = decide_outcome(AttemptReport(findings=[Finding(Kind.CUT_SHORT, result.reason)], tests=result.tests))
        result.outcome, result.reason = verdict.outcome, verdict.reason


def _streamed(scratch: Path) -> list[Case]:
    """Each test's last word, over all attempts."""
    workers = (Worker(0, follow(path), bytes) for path in _oldest_first(scratch.glob(_STREAMS)))
    records = (record for worker in workers for record in worker.records() if isinstance(record, Finished))
    return list({(record.call, record.id): record.case() for record in records}.values())


def _oldest_first(paths: Iterable[Path]) -> list[Path]:
    return sorted(filter(Path.is_file, paths), key=lambda path: (path.stat().st_mtime_ns, path))
