"""Gives the engine the factories that make a job's workspace, executor, runner, cache look-up and teardown."""

from collections.abc import Callable

from lanes.engine.job_context import JobContext
from lanes.engine.job_lifecycle import Factories
from lanes.engine.protocols import Launcher, Runner
from lanes.executors.executor_factory import create_executor
from lanes.results import JobResult
from lanes.runners.command_launcher import CommandLauncher
from lanes.runners.plain_runner import PlainRunner
from lanes.teardown.teardown_factory import create_teardown
from lanes.workspace.workspace_factory import create_workspace


def _launcher(ctx: JobContext) -> Launcher | None:
    job = ctx.job.definition
    if job.nox is None:
        return None if job.run is None else CommandLauncher(job.run)
    from lanes.runners.nox_launcher import NoxLauncher

    return NoxLauncher(job.nox)


def _runner(ctx: JobContext) -> Runner:
    launcher = _launcher(ctx)
    if ctx.job.definition.assertions or launcher is None:
        from lanes.trajectory.assertions_runner import AssertionsRunner

        return AssertionsRunner(launcher)
    if ctx.job.definition.suite:
        from lanes.runners.suites.choose_runner import runner_for as suite_driver

        return suite_driver(ctx, launcher)
    return PlainRunner(launcher)


def _cached(ctx: JobContext, run: Callable[[], JobResult]) -> JobResult:
    if ctx.job.id not in ctx.run.plan.feeds_cache:
        return run()
    from lanes.cache.cache_factory import run_through_cache

    return run_through_cache(ctx, run)


FACTORIES = Factories(
    workspace=create_workspace, executor=create_executor, runner=_runner, cached=_cached, teardown=create_teardown
)
