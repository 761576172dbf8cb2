"""Implements `lanes shell`, as a temporary run of one job in which an interactive shell replaces the job's commands."""

import os
import sys
from typing import cast

from msgspec.structs import replace

from lanes import text
from lanes.app.component_factory import FACTORIES
from lanes.app.planning import final_jobs, plan_for
from lanes.app.private_run import private_run
from lanes.app.shell_environment import ShellEnvironment, find_shell_environment
from lanes.config.model.field_types import Steps
from lanes.config.model.job import Artifacts
from lanes.engine.cancellation import Stopped
from lanes.engine.job_context import JobContext
from lanes.engine.supervisor import Supervisor
from lanes.engine.workspace_protocol import Workspace
from lanes.errors import LanesError, UsageError
from lanes.events import Event, JobProgress
from lanes.outcome import AttemptReport
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.plan.sharing.claim import Claim
from lanes.plan.sharing.footprints import Footprint, Footprints
from lanes.preflight.checks import preflight
from lanes.report.sanitize import one_line
from lanes.results import LOG


def open_shell(name: str) -> int:
    """Open a shell in the named job's container, or in its workspace on the host, and return the shell's exit code."""
    plan = plan_for(Request(targets=(name,)))
    planned = _named_job(plan, name)
    environment = ShellEnvironment() if planned.definition.container else find_shell_environment(plan, planned)
    plan = preflight(_plan_for_shell(plan, planned))
    if environment.note:
        print(f"{planned.id}: {environment.note}.", file=sys.stderr)
    # The process that runs a job has no standard input or output, so the shell gets copies of the caller's.
    console = (os.dup(sys.stdin.fileno()), os.dup(sys.stdout.fileno()))
    runner = _ShellRunner(console, environment)
    factories = replace(FACTORIES, runner=lambda _: runner, workspace=_create_workspace)
    with private_run(plan, "shell") as run:
        result = run.execute([_ProgressReporter()], factories)
        [job] = result.jobs
        if job.outcome == "passed":
            return runner.exit_code()
        if result.signal:
            return result.exit_code
        log = run.folder / job.dir / LOG
        if log.exists():
            sys.stderr.write(log.read_text("utf-8", "replace"))
    raise LanesError(f"{job.id}: {job.reason}")


def _named_job(plan: Plan, name: str) -> PlannedJob:
    """Return the one job that `name` selects. If it selects several, and only one has a container, return that."""
    jobs = [job for job in final_jobs(plan) if job.is_selected and job.definition.container]
    if len(jobs) != 1:
        jobs = [job for job in plan.jobs.values() if job.is_selected]
    if len(jobs) > 1:
        raise UsageError(f"{name} is {len(jobs)} jobs. Name one: {text.list_briefly([job.id for job in jobs])}.")
    return jobs[0]


def _create_workspace(ctx: JobContext) -> Workspace:
    """Return the job's workspace. A host job claims no files, so that other runs can go on while the shell is open."""
    if not ctx.job.definition.container:
        Footprints.of(ctx.run.plan).by_job[ctx.job.id] = Footprint(claim=Claim())
    return FACTORIES.workspace(ctx)


def _plan_for_shell(plan: Plan, job: PlannedJob) -> Plan:
    """Return a plan of this one job, without its dependencies, hooks, tests, artifacts and cache."""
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
        workers=1,
        budget=None,
    )
    return replace(plan, jobs={job.id: replace(job, definition=bare, needs=(), after=(), trial_count=0)})


class _ShellRunner:
    """A runner whose attempt is an interactive shell. The attempt passes whatever the shell's exit code is."""

    def __init__(self, console: tuple[int, int], environment: ShellEnvironment) -> None:
        self._console = console
        self._environment = environment
        # `attempt` runs in a forked process, and sends the exit code back through this pipe.
        self._reader, self._writer = os.pipe()

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        if supervisor.cancellation.is_draining:
            raise Stopped
        with supervisor.cancellation.interruptible(None):
            code = self._in_container(supervisor) if supervisor.job.definition.container else self._on_host(supervisor)
        os.write(self._writer, str(code).encode())
        return AttemptReport()

    def _in_container(self, supervisor: Supervisor) -> int:
        from lanes.executors.docker.container_executor import ContainerExecutor
        from lanes.executors.docker.interactive import Console

        return cast(ContainerExecutor, supervisor.executor).interact(Console(*self._console), supervisor.env)

    def _on_host(self, supervisor: Supervisor) -> int:
        from lanes.executors.host.host_shell import run_shell

        cwd = supervisor.workspace.root / supervisor.job.definition.cwd
        return run_shell(self._console, self._environment.activate(supervisor.env), cwd, supervisor.paths.scratch)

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
