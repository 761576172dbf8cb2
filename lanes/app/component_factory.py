"""Gives the engine the factories that make a job's workspace, executor, runner, cache look-up and teardown."""

from collections.abc import Callable
from importlib import import_module

from lanes.engine.job_context import JobContext
from lanes.engine.job_lifecycle import Factories
from lanes.engine.protocols import Runner
from lanes.executors.executor_factory import create_executor
from lanes.executors.inheritable_variables import inheritable_variables
from lanes.plan.request import Plan
from lanes.results import JobResult
from lanes.runners.runner_factory import create_launcher, create_runner
from lanes.teardown.teardown_factory import create_teardown
from lanes.workspace.workspace_factory import create_workspace


def _create_runner(ctx: JobContext) -> Runner:
    """Return the assertions runner for a job that has `assertions`, and otherwise the runner of its command."""
    launcher = create_launcher(ctx)
    if ctx.job.definition.assertions or launcher is None:
        from lanes.trajectory.assertions_runner import AssertionsRunner

        return AssertionsRunner(launcher)
    return create_runner(ctx, launcher)


def _run_or_use_cache(ctx: JobContext, run: Callable[[], JobResult]) -> JobResult:
    """Return the job's result, either from the result cache or by calling `run`.

    The cache's code is imported only for a job that uses the cache, or that such a job waits for.
    """
    if ctx.job.id not in ctx.run.plan.feeds_cache:
        return run()
    from lanes.cache.cache_factory import run_through_cache

    return run_through_cache(ctx, run)


def preload_modules(plan: Plan) -> None:
    """Import the result cache if the plan uses it, so that each slot inherits it and need not import it again."""
    if plan.feeds_cache:
        import_module("lanes.cache.cache_factory")
        import_module("multiprocessing.popen_fork")  # The cache starts a process for each key that it computes.


FACTORIES = Factories(
    inheritable_variables=inheritable_variables,
    workspace=create_workspace,
    executor=create_executor,
    runner=_create_runner,
    cached=_run_or_use_cache,
    teardown=create_teardown,
)
