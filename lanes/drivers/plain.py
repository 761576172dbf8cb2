"""A job with no suite and no assertions: one command for each attempt."""

from lanes.drivers.evidence import Evidence, weigh
from lanes.engine.protocols import Launcher, Verdict
from lanes.engine.session import Session


class PlainDriver:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def attempt(self, session: Session) -> Verdict:
        evidence = Evidence(session)
        [exit] = session.execute(self._launcher.launch(session))
        return weigh(self._launcher.judge(session, exit), evidence.gather(), evidence.absent)
