"""Implements `lanes shell`, as a temporary run of one job in which an interactive shell replaces the job's commands."""

import os
import sys
from typing import cast

from msgspec.structs import replace

from lanes import text
from lanes.app.component_factory import FACTORIES
from lanes.app.planning import final_jobs, plan_for
from lanes.app.private_run import private_run
from lanes.config.model.field_types import Positive, Steps
from lanes.config.model.job import Artifacts
from lanes.engine.cancellation import Stopped
from lanes.engine.supervisor import Supervisor
from lanes.errors import LanesError, UsageError
from lanes.events import Event, JobProgress
from lanes.executors.docker.container_executor import ContainerExecutor
from lanes.executors.docker.interactive import Console
from lanes.outcome import AttemptReport
from lanes.plan.request import Plan, Request
from lanes.preflight.checks import preflight
from lanes.report.sanitize import one_line
from lanes.results import LOG


def open_shell(name: str) -> int:
    """Open a shell in the container of the named job, and return the shell's exit code."""
    plan = plan_for(Request(targets=(name,)))
    plan = preflight(_plan_for_shell(plan, name))
    # The process that runs a job has no standard input or output, so the shell gets copies of the caller's.
    console = Console(os.dup(sys.stdin.fileno()), os.dup(sys.stdout.fileno()))
    runner = _ShellRunner(console)
    with private_run(plan, "shell") as run:
        result = run.execute([_ProgressReporter()], replace(FACTORIES, runner=lambda _: runner))
        [job] = result.jobs
        if job.outcome == "passed":
            return runner.exit_code()
        if result.signal:
            return result.exit_code
        log = run.folder / job.dir / LOG
        if log.exists():
            sys.stderr.write(log.read_text("utf-8", "replace"))
    raise LanesError(f"{job.id}: {job.reason}")


def _plan_for_shell(plan: Plan, name: str) -> Plan:
    """Return a plan of the one named container job, without its dependencies, hooks, tests, artifacts and cache."""
    jobs = [job for job in final_jobs(plan) if job.definition.container]
    if not jobs:
        raise UsageError(f"{name} has no 'container', so there is none to open a shell in. Name a job that has one.")
    if len(jobs) > 1:
        raise UsageError(f"{name} is {len(jobs)} jobs. Name one: {text.list_briefly([job.id for job in jobs])}.")
    [job] = jobs
    no_steps = Steps(())
    bare = replace(
        job.definition,
        setup=no_steps,
        check=no_steps,
        teardown=no_steps,
        cache=False,
        artifacts=Artifacts(),
        suite=None,
        junit=(),
        min_tests=None,
        workers=Positive(1),
    )
    return replace(plan, jobs={job.id: replace(job, definition=bare, needs=(), after=())})


class _ShellRunner:
    """A runner whose attempt is an interactive shell. The attempt passes whatever the shell's exit code is."""

    def __init__(self, console: Console) -> None:
        self._console = console
        # `attempt` runs in a forked process, and sends the exit code back through this pipe.
        self._reader, self._writer = os.pipe()

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        if supervisor.cancellation.is_draining:
            raise Stopped
        with supervisor.cancellation.interruptible(None):
            code = cast(ContainerExecutor, supervisor.executor).interact(self._console, supervisor.env)
        os.write(self._writer, str(code).encode())
        return AttemptReport()

    def exit_code(self) -> int:
        """Return the shell's exit code. Call this only once, after the attempt has passed."""
        os.close(self._writer)
        with open(self._reader, "rb") as pipe:
            return int(pipe.read())


class _ProgressReporter:
    """A reporter that prints only the progress messages marked `lasting`, such as an image pull, to standard error."""

    def handle(self, event: Event) -> None:
        if isinstance(event, JobProgress) and event.lasting:
            # The terminal may be in raw mode, where a line feed alone does not return to the first column.
            line_end = "\r\n" if sys.stderr.isatty() else "\n"
            print(one_line(event.text), end=line_end, file=sys.stderr, flush=True)
