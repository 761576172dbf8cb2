"""A job with no suite and no assertions: one command for each attempt."""

from typing import TYPE_CHECKING

from lanes import words
from lanes.drivers.evidence import Evidence, weigh
from lanes.engine.protocols import Launcher, Verdict
from lanes.engine.session import Session
from lanes.results import Counts

if TYPE_CHECKING:
    from lanes.junit.document import Summary


class PlainDriver:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._summary: Summary | None = None

    def attempt(self, session: Session) -> Verdict:
        evidence = Evidence(session)
        [exit] = session.execute(self._launcher.launch(session))
        verdict, summary = self._launcher.judge(session, exit), evidence.gather()
        flaws = evidence.absent
        # A retry that hangs, crashes or skips before its report does not clear the tests that failed before it.
        if summary or verdict.outcome == "passed":
            if self._summary and (left_out := _left_out(self._summary.counts, summary.counts if summary else Counts())):
                flaws = [*flaws, f"its retry did not run {words.count(left_out, 'test')} that had failed"]
            self._summary = summary
        if self._summary is None:
            (session.ctx.folder / "junit.xml").unlink(missing_ok=True)
        return weigh(verdict, self._summary, flaws)


def _left_out(before: Counts, now: Counts) -> int:
    """Only where fewer tests ran: a failure may have had a made-up name, such as JUnit's initializationError."""
    if now.total - now.skipped >= before.total - before.skipped:
        return 0
    return max(0, before.failed + before.errors - now.flaky - now.failed - now.errors)
