"""Which workspace, place and driver a job gets. Each is imported only when a job needs it."""

from collections.abc import Callable

from lanes.engine.job_context import Factories, JobContext
from lanes.engine.protocols import Executor, Launcher, Runner, Workspace
from lanes.executors.host.host_executor import HostExecutor
from lanes.results import JobResult
from lanes.runners.command_launcher import CommandLauncher
from lanes.runners.plain_runner import PlainRunner
from lanes.teardown.normal_end import NormalTeardown
from lanes.workspace.checkout import Checkout


def _workspace(ctx: JobContext) -> Workspace:
    if ctx.job.definition.workspace_kind == "checkout" and not ctx.job.definition.caches:
        return Checkout(ctx)
    from lanes.workspace.prepared_workspace import PreparedWorkspace

    return PreparedWorkspace(ctx, Checkout(ctx))


def _executor(ctx: JobContext) -> Executor:
    host = HostExecutor(ctx)
    if not (ctx.job.definition.container or ctx.job.definition.services):
        return host
    from lanes.executors.docker.docker_executor import executor_for

    return executor_for(ctx, host)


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


FACTORIES = Factories(workspace=_workspace, executor=_executor, runner=_runner, cached=_cached, teardown=NormalTeardown)
