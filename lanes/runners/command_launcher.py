"""A job's `run`."""

from collections.abc import Sequence

from lanes.config.model.field_types import Command
from lanes.config.placeholders import with_tests
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Exit, Launch
from lanes.engine.supervisor import Session
from lanes.outcome import Finding


class CommandLauncher:
    def __init__(self, command: Command) -> None:
        self._command = command

    def launch(self, session: Session, worker: int = 1, tests: Sequence[str] | None = None) -> Launch:
        return Launch(
            command=self._command if isinstance(self._command, str) else with_tests(self._command, tests or ())
        )

    def judge(self, session: Session, exit: Exit, worker: int = 1) -> Finding | None:
        return judge_exit(exit, session.ctx.job.definition.timeout, script=isinstance(self._command, str))
