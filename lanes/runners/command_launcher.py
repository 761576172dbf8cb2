"""Starts a job's `run` command, and interprets its exit status."""

from collections.abc import Sequence

from lanes.config.model.field_types import Command
from lanes.config.placeholders import with_tests
from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.supervisor import Supervisor
from lanes.outcome import Finding


class CommandLauncher:
    """Describes the process for a job's `run`, which is a shell script or a list of arguments, and judges its exit."""

    def __init__(self, command: Command) -> None:
        self._command = command

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """Return the process to start. In a list of arguments, `tests` replaces `${{ tests }}`."""
        if isinstance(self._command, str):
            return ProcessSpec(command=self._command)
        return ProcessSpec(command=with_tests(self._command, tests or ()))

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return the problem that the exit status shows, or None if the command succeeded."""
        return judge_exit(exit, supervisor.job.definition.timeout, script=isinstance(self._command, str))
