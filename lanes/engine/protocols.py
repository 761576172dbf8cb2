"""The interfaces through which the engine calls runners, launchers, job selectors and teardown.

Executors and workspaces have their own files: `executor_protocol.py` and `workspace_protocol.py`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.outcome import AttemptReport, Finding
from lanes.results import RunResult

if TYPE_CHECKING:
    from lanes.engine.supervisor import Supervisor


class Runner(Protocol):
    """Runs a job's command or tests. One runner makes all of a job's attempts, so it can remember the earlier ones."""

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        """Make one attempt, and leave the results of its tests, if it has any, in `junit.xml` in the job's folder."""


class Launcher(Protocol):
    """Turns a job's `run` or `nox` into a process for a runner to start, and interprets its exit status."""

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """Return the process to start for one worker. `tests` is the value of `${{ tests }}`."""

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return why the process failed, or None if it succeeded. The results of its tests are not considered."""


class JobSelector(Protocol):
    """Chooses which jobs to run next from the results so far, as `--bisect` does. It runs in the main process."""

    @property
    def held(self) -> Collection[str]:
        """The ids of the jobs that start only when `advance` returns them."""

    def advance(self, run: RunResult) -> Collection[str]:
        """Return the ids from `held` to start next, or an empty collection to end the run.

        This is called whenever no job is running and no other job can start.
        """


class JobTeardown(Protocol):
    """A job's teardown. `save_evidence` and `close` never raise: a step that fails is reported in the job's result."""

    def watch(self, supervisor: Supervisor) -> None:
        """Start to collect the evidence that only the job's own processes can give. No command has run yet."""

    def save_evidence(self) -> None:
        """End the job's processes, and save everything that belongs in the job's folder."""

    def release(self) -> None:
        """Remove all that was created for the job except its folder, because the job is about to start over."""

    def close(self) -> None:
        """Publish the job's folder, and remove everything else that was created for the job."""
