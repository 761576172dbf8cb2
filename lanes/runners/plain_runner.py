"""A job with no suite and no assertions: one command for each attempt."""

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
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._summary: Summary | None = None

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        evidence = JUnitFiles(supervisor)
        [exit] = supervisor.execute(self._launcher.launch(supervisor))
        by_exit, summary = self._launcher.judge(supervisor, exit), evidence.gather()
        missing = evidence.absent
        # A retry that hangs, crashes or skips before its report does not clear the tests that failed before it.
        if summary or by_exit is None:
            if self._summary and (left_out := _left_out(self._summary.counts, summary.counts if summary else Counts())):
                missing = [*missing, f"its retry did not run {text.count(left_out, 'test')} that had failed"]
            self._summary = summary
        findings = [by_exit] if by_exit else []
        if self._summary is None:
            (supervisor.paths.folder / "junit.xml").unlink(missing_ok=True)
            if not (by_exit and by_exit.kind == FindingKind.SKIPPED):  # a session that skips owes no report
                findings += findings_of(FindingKind.MISSING_EVIDENCE, missing)
            return AttemptReport(findings=findings)
        flaws = [*findings_of(FindingKind.MISSING_EVIDENCE, missing), *self._summary.findings()]
        if not (self._summary.counts.total or flaws or (by_exit and by_exit.kind != FindingKind.SKIPPED)):
            flaws.append(Finding(FindingKind.NO_TESTS, "its JUnit holds no test"))
        return AttemptReport(findings=findings + flaws, tests=self._summary.counts, failures=self._summary.failures)


def _left_out(before: Counts, now: Counts) -> int:
    """Only where fewer tests ran: a failure may have had a made-up name, such as JUnit's initializationError."""
    if now.executed >= before.executed:
        return 0
    return max(0, before.failed + before.errors - now.flaky - now.failed - now.errors)
