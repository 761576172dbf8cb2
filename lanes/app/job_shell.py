"""`lanes shell`: a private run of one job, with the caller's shell in place of its commands."""

import os
import sys
from typing import cast

from msgspec.structs import replace

from lanes import text
from lanes.app.planning import plan_for
from lanes.app.private_run import private_run
from lanes.app.registry import FACTORIES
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
    """Returns the shell's exit code."""
    plan = preflight(_only_its_container(plan_for(Request(targets=(name,))), name))
    # A slot has no standard input or output of its own.
    runner = _ShellDriver(Console(os.dup(sys.stdin.fileno()), os.dup(sys.stdout.fileno())))
    with private_run(plan, "shell") as run:
        result = run.execute([_Progress()], replace(FACTORIES, runner=lambda _: runner))
        [job] = result.jobs
        if job.outcome == "passed":
            return int(job.reason)
        if result.signal:
            return result.exit_code
        log = run.folder / job.dir / LOG
        sys.stderr.write(log.read_text("utf-8", "replace") if log.exists() else "")
    raise LanesError(f"{job.id}: {job.reason}")


def _only_its_container(plan: Plan, name: str) -> Plan:
    needed = {id for job in plan.jobs.values() for id in (*job.needs, *job.after)}
    jobs = [job for job in plan.jobs.values() if job.id not in needed and job.definition.container]
    if not jobs:
        raise UsageError(f"{name} has no 'container', so there is none to open a shell in. Name a job that has one.")
    if len(jobs) > 1:
        raise UsageError(f"{name} is {len(jobs)} jobs. Name one: {text.list_briefly([job.id for job in jobs])}.")
    [job], none = jobs, Steps(())
    bare = replace(
        job.definition,
        setup=none,
        check=none,
        teardown=none,
        cache=False,
        artifacts=Artifacts(),
        suite=None,
        junit=(),
        min_tests=None,
        workers=Positive(1),
    )
    return replace(plan, jobs={job.id: replace(job, definition=bare, needs=(), after=())})


class _ShellDriver:
    def __init__(self, console: Console) -> None:
        self._console = console

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        if supervisor.cancellation.released:
            raise Stopped
        with supervisor.cancellation.interruptible(None):
            code = cast(ContainerExecutor, supervisor.executor).interact(self._console, supervisor.env)
        return AttemptReport(remark=str(code))


class _Progress:
    def handle(self, event: Event) -> None:
        if isinstance(event, JobProgress) and event.lasting:
            print(one_line(event.text), end="\r\n" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)
