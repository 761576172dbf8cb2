"""Runs a job that has no suite and no assertions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lanes import text
from lanes.engine.protocols import Launcher
from lanes.engine.supervisor import Supervisor
from lanes.outcome import AttemptReport, Finding, FindingKind, findings_of
from lanes.results import Counts
from lanes.runners.junit_files import JUnitFiles

if TYPE_CHECKING:
    from lanes.junit.writer import Summary


class PlainRunner:
    """Runs the job's whole command once in each attempt, and reads any JUnit that the command writes."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._summary: Summary | None = None  # This is the JUnit that counts, which may be an earlier attempt's.

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        """Run the command, and report on its exit status and its JUnit."""
        junit_files = JUnitFiles(supervisor)
        [exit] = supervisor.execute(self._launcher.launch(supervisor))
        exit_finding = self._launcher.judge(supervisor, exit)
        summary = junit_files.gather()
        missing = list(junit_files.absent)
        # A retry that hangs, crashes or skips before it writes its report does not clear the earlier failures.
        if summary or exit_finding is None:
            if not_rerun := _count_failures_not_rerun(self._summary, summary):
                missing.append(f"its retry did not run {text.count(not_rerun, 'test')} that had failed")
            self._summary = summary

        findings = [exit_finding] if exit_finding else []
        skipped = exit_finding is not None and exit_finding.kind == FindingKind.SKIPPED
        if self._summary is None:
            (supervisor.paths.folder / "junit.xml").unlink(missing_ok=True)
            if not skipped:  # A Nox session that skips itself does not have to write a report.
                findings += findings_of(FindingKind.MISSING_EVIDENCE, missing)
            return AttemptReport(findings=findings)

        junit_findings = [*findings_of(FindingKind.MISSING_EVIDENCE, missing), *self._summary.findings()]
        command_failed = exit_finding is not None and not skipped
        if not (self._summary.counts.total or junit_findings or command_failed):
            junit_findings.append(Finding(FindingKind.NO_TESTS, "its JUnit holds no test"))
        return AttemptReport(
            findings=findings + junit_findings,
            tests=self._summary.counts,
            failures=self._summary.failures,
            flaky_tests=self._summary.flaky_tests,
        )


def _count_failures_not_rerun(earlier: Summary | None, retry: Summary | None) -> int:
    """Return how many tests failed in the earlier attempt and have no result in the retry.

    The answer is 0 if the retry executed at least as many tests. A failure may have had a made-up name, such as
    JUnit's initializationError, that never appears again.
    """
    if earlier is None:
        return 0
    before = earlier.counts
    now = retry.counts if retry else Counts()
    if now.executed >= before.executed:
        return 0
    return max(0, before.failed + before.errors - now.flaky - now.failed - now.errors)
