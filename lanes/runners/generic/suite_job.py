"""Implements `SuiteJob`, the view of a running job that a `SuiteRunner` gets."""

import os
from collections.abc import Mapping, Sequence

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.outcome import Finding, FindingKind


class CaptureFailed(JobError):
    """A command that a `SuiteRunner` started has failed, which ends the attempt with `finding`."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.reason)
        self.finding = finding


class SupervisedSuiteJob:
    """Runs a `SuiteRunner`'s own commands under the job's supervisor, so that the job's time limit applies to them."""

    def __init__(self, supervisor: Supervisor, command_title: str) -> None:
        run = supervisor.job.definition.run
        self.command: str | Sequence[str] | None = tuple(run) if isinstance(run, list) else run
        self.root = supervisor.workspace.root
        self.cwd: str = supervisor.job.definition.cwd
        self._supervisor = supervisor
        self._command_title = command_title
        self._failure: Finding | None = None

    def capture(self, command: str | Sequence[str], env: Mapping[str, str] | None = None) -> str:
        """Run a command where the job runs, and return its masked standard output.

        Raise `CaptureFailed` if the command fails.
        """
        supervisor = self._supervisor
        output = supervisor.paths.scratch / f"captured-{os.urandom(6).hex()}.txt"
        with supervisor.cancellation.uninterrupted():  # At a timeout, the supervisor saves the stacks.
            [exit] = supervisor.execute(ProcessSpec(command=command, env=dict(env or {}), stdout=output))
        if failure := judge_exit(exit, supervisor.job.definition.timeout, isinstance(command, str)):
            kind = failure.kind
            if kind == FindingKind.COMMAND_FAILED:  # No test has failed, so the job is an error.
                kind = FindingKind.UNTRUSTWORTHY
            self._failure = Finding(kind, f"{self._command_title} failed: {failure.reason}")
            raise CaptureFailed(self._failure)
        return output.read_text("utf-8-sig", "replace")

    def raise_any_failure(self) -> None:
        """Raise `CaptureFailed` again if a `capture` has failed, because the plugin may have caught the exception."""
        if self._failure:
            raise CaptureFailed(self._failure)
