"""A job with no suite and no assertions: one command for each attempt."""

from typing import TYPE_CHECKING

from lanes.drivers.evidence import Evidence, weigh
from lanes.engine.protocols import Launcher, Verdict
from lanes.engine.session import Session
from lanes.results import GREEN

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
        # A retry that hangs or crashes before its report does not clear the tests that failed before it.
        if summary or verdict.outcome in GREEN:
            self._summary = summary
        if self._summary is None:
            (session.ctx.folder / "junit.xml").unlink(missing_ok=True)
        return weigh(verdict, self._summary, evidence.absent)
