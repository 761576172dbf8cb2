"""What the parts of a job know about it, and how they speak."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from lanes.engine.cancellation import Cancellation
from lanes.engine.channel import Sender
from lanes.engine.job_environment import job_environment
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.job_resources import JobResources
from lanes.engine.journal import Journal
from lanes.engine.protocols import Executor, JobTeardown, Runner, Workspace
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
    """Everything that is known about one job. Factories take it apart, and give each component only what it needs."""

    def __init__(
        self, run: RunContext, result: JobResult, needed: list[JobResult], cancellation: Cancellation, events: Sender
    ) -> None:
        self.run = run
        self.job: PlannedJob = run.plan.jobs[result.id]
        self.needed = needed
        self.cancellation = cancellation
        self.paths = JobPaths(
            project=run.plan.root,
            state=run.state,
            run_folder=run.folder,
            folder=run.folder / result.dir,
            scratch=run.temp / f"ln-{os.urandom(6).hex()}",
        )
        self.paths.folder.mkdir(parents=True)
        self.output = JobOutput(result, self.paths.folder / LOG, run.masker, events)
        self.resources = JobResources(result.id, run.journal)
        self.env = job_environment(self.job, run.inherited, run.secrets) | {"LANES_RUN_ID": run.id}


class Factories(Struct, frozen=True, kw_only=True):
    """How the engine gets what it does not know."""

    workspace: Callable[[JobContext], Workspace]
    executor: Callable[[JobContext], Executor]
    runner: Callable[[JobContext], Runner]
    cached: Callable[[JobContext, Callable[[], JobResult]], JobResult]
    teardown: Callable[[JobContext, "OpenJob"], JobTeardown]
