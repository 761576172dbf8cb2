"""What the parts of a job know about it, and how they speak."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from lanes.engine.cancellation import Cancellation
from lanes.engine.channel import Sender, SlotEvent
from lanes.engine.job_environment import job_environment
from lanes.engine.job_log import Log
from lanes.engine.journal import Journal, Released, Resource
from lanes.engine.protocols import Executor, JobTeardown, Runner, Workspace
from lanes.events import JobProgress
from lanes.plan.request import Plan, PlannedJob
from lanes.results import LOG, JobResult
from lanes.secrets.masker import Masker

if TYPE_CHECKING:
    from lanes.engine.job_lifecycle import OpenJob


class RunContext(Struct, frozen=True, kw_only=True):
    id: str
    folder: Path
    state: Path  # .lanes
    temp: Path  # where jobs' scratch folders go
    spares: Path  # in `temp`, for unused scratch folders between two jobs
    plan: Plan
    inherited: dict[str, str]  # the caller's environment, less what no job may inherit
    secrets: dict[str, str]  # those that are set
    masker: Masker
    journal: Journal


class JobContext:
    def __init__(
        self, run: RunContext, result: JobResult, needed: list[JobResult], cancellation: Cancellation, sender: Sender
    ) -> None:
        self.run = run
        self.job: PlannedJob = run.plan.jobs[result.id]
        self.result = result
        self.needed = needed
        self.masker = run.masker
        self.clean = run.masker.clean
        self.cancellation = cancellation
        self.sender = sender
        self.folder = run.folder / result.dir
        self.folder.mkdir(parents=True)
        self.log = Log(self.folder / LOG, self.masker)
        self.scratch = run.temp / f"ln-{os.urandom(6).hex()}"
        self.env = job_environment(self.job, run.inherited, run.secrets) | {"LANES_RUN_ID": run.id}
        self.keeps_tmp = False  # a shared daemon that outlives the job still uses its TMPDIR

    def emit(self, event: SlotEvent) -> None:
        self.sender.send(event, wait=False)

    def progress(self, text: str, lasting: bool = False) -> None:
        self.emit(JobProgress(self.job.id, self.clean(text), lasting))

    def note(self, text: str) -> None:
        """Kept in the result, and shown at the end of the run."""
        if (note := self.clean(text)) not in self.result.notes:
            self.result.notes.append(note)

    def record(self, kind: str, name: str | Path) -> None:
        """Call it before creating anything that a killed run would leave behind."""
        self.run.journal.write(Resource(self.job.id, kind, str(name)))

    def release(self, kind: str, name: str | Path) -> None:
        self.run.journal.note(Released(Resource(self.job.id, kind, str(name))))

    def interruptible(self, seconds: float | None) -> AbstractContextManager[None]:
        return self.cancellation.interruptible(seconds)


class Factories(Struct, frozen=True, kw_only=True):
    """How the engine gets what it does not know."""

    workspace: Callable[[JobContext], Workspace]
    executor: Callable[[JobContext], Executor]
    runner: Callable[[JobContext], Runner]
    cached: Callable[[JobContext, Callable[[], JobResult]], JobResult]
    teardown: Callable[[JobContext, "OpenJob"], JobTeardown]
