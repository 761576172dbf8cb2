"""Bundles the data about a run and one of its jobs from which the job's workspace, executor and runner are built."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from lanes.engine.cancellation import Cancellation
from lanes.engine.channel import Sender
from lanes.engine.executor_protocol import CommandWatch
from lanes.engine.job_environment import job_environment
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.job_resources import JobResources
from lanes.engine.journal import Journal
from lanes.plan.request import Plan, PlannedJob
from lanes.results import LOG, JobResult
from lanes.secrets.masker import Masker

if TYPE_CHECKING:
    from lanes.engine.terminal.job_terminal import JobTerminal
    from lanes.engine.terminal.link import TerminalLink


class RunSettings(Struct, frozen=True, kw_only=True):
    """The facts about a run that its jobs need, as plain data that can be sent to a slot."""

    id: str
    folder: Path
    state: Path  # The project's `.lanes` folder.
    temp: Path  # The folder in which the jobs' scratch folders are made.
    spares: Path  # A folder in `temp` for empty scratch folders that later jobs reuse, and for coverage data.
    plan: Plan
    inherited: dict[str, str]  # The caller's environment, without the variables that no job may inherit.
    secrets: dict[str, str]  # The name and value of each declared secret that is set.


class RunContext(RunSettings, frozen=True, kw_only=True):
    """A run's settings, together with the masker and the journal that a slot has built for itself."""

    masker: Masker
    journal: Journal
    terminal: TerminalLink | None = None


class JobContext:
    """Bundles one job's plan, paths, output and environment. The `*_factory.py` modules hand out its parts."""

    def __init__(
        self,
        run: RunContext,
        job: PlannedJob,
        result: JobResult,
        needed: list[JobResult],
        cancellation: Cancellation,
        events: Sender,
        inheritable_variables: Sequence[str] | None,
    ) -> None:
        """Create the job's folder and open its log. `needed` holds the results of the jobs that it waited for."""
        self.run = run
        self.job = job
        self.needed = needed
        self.cancellation = cancellation
        self.paths = JobPaths(
            project=run.plan.root,
            state=run.state,
            run_folder=run.folder,
            folder=run.folder / result.dir,
            scratch=run.temp / f"ln-{os.urandom(6).hex()}",
            baseline=run.plan.request.baseline_folder,
        )
        self.paths.folder.mkdir(parents=True)
        self.output = JobOutput(result, self.paths.folder / LOG, run.masker, events, job.excusable_outcomes)
        self.resources = JobResources(result.id, run.journal)
        reuses_tests = run.plan.request.changed and run.plan.has_pytest_plugin(self.job)
        self.env = job_environment(self.job, run.inherited, run.secrets, inheritable_variables, reuses_tests)
        self.env["LANES_RUN_ID"] = run.id
        self.command_watch: CommandWatch | None = None  # The result cache sets this while it observes the job.
        self.terminal: JobTerminal | None = None
        if run.terminal and run.plan.terminal_job == job.id:
            from lanes.engine.terminal import job_terminal

            self.terminal = job_terminal.JobTerminal(run.terminal, self.output, events)
            # A terminal can change a job's result, and this variable puts that into the key of the result cache.
            self.env["LANES_TERMINAL"] = "1"
