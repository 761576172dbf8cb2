"""Gives the engine the factories that make a job's workspace, executor, runner, cache look-up and teardown."""

from collections.abc import Callable
from importlib import import_module

from lanes.config.model.field_types import InvokeTask
from lanes.config.model.job import Job
from lanes.engine.job_context import JobContext
from lanes.engine.job_lifecycle import Factories
from lanes.engine.protocols import Runner
from lanes.executors.executor_factory import create_executor
from lanes.executors.inheritable_variables import inheritable_variables
from lanes.plan.request import Plan
from lanes.results import JobResult
from lanes.runners.runner_factory import create_launcher, create_runner
from lanes.system import forked_tools
from lanes.teardown.teardown_factory import create_teardown
from lanes.workspace.workspace_factory import create_workspace


def _create_runner(ctx: JobContext) -> Runner:
    """Return the assertions runner for a graded job, and otherwise the runner of its command."""
    launcher = create_launcher(ctx)
    if ctx.job.definition.is_graded or launcher is None:
        from lanes.trajectory.assertions_runner import AssertionsRunner

        return AssertionsRunner(launcher)
    records = None
    if ctx.run.plan.has_pytest_plugin(ctx.job):
        folder = ctx.paths.state / "test-records" / ctx.job.folder
        if ctx.run.plan.request.changed or folder.exists():  # A failure in any run outdates a recorded pass.
            from lanes.reuse.job_records import JobRecords

            records = JobRecords(ctx, folder)
    return create_runner(ctx, launcher, records)


def _run_or_use_cache(ctx: JobContext, run: Callable[[], JobResult]) -> JobResult:
    """Return the job's result, either from the result cache or by calling `run`.

    The cache's code is imported only for a job that uses the cache, or that such a job waits for.
    """
    if ctx.job.definition.nox:  # The posargs of a notification are part of the cache key.
        from lanes.runners.nox_notifications import apply_awaited_results

        apply_awaited_results(ctx)
    if ctx.job.id not in ctx.run.plan.feeds_cache:
        return run()
    from lanes.cache.cache_factory import run_through_cache

    return run_through_cache(ctx, run)


def preload_modules(plan: Plan) -> None:
    """Import the larger parts that the plan uses, so that each slot inherits them and need not import them again."""
    host_jobs = [job.definition for job in plan.jobs.values() if not (job.settled or job.definition.container)]
    if any(job.nox for job in host_jobs):
        _preload_for_nox()
    if any(map(plan.has_pytest_plugin, plan.jobs.values())):
        import_module("lanes.runners.pytest.pytest_runner")
    if any(_calls_invoke(job) and not job.is_cached for job in host_jobs):
        forked_tools.preload("invoke", _load_invoke)
    if plan.feeds_cache:
        import_module("lanes.cache.cache_factory")
        import_module("multiprocessing.popen_fork")  # The cache starts a process for each key that it computes.


def _preload_for_nox() -> None:
    if not forked_tools.is_preloaded("nox"):
        return
    from lanes.config.nox_preload import warming_up_nox

    with warming_up_nox():
        import_module("lanes.runners.nox_launcher")
        import_module("lanes.environments.nox_patch")


def _calls_invoke(job: Job) -> bool:
    return any(isinstance(step, InvokeTask) for step in (*job.setup, *job.check, *job.teardown))


def _load_invoke() -> forked_tools.Tool:
    import_module("invoke.main")
    import_module("lanes.system.forked_interpreter")
    return forked_tools.Tool()


FACTORIES = Factories(
    inheritable_variables=inheritable_variables,
    workspace=create_workspace,
    executor=create_executor,
    runner=_create_runner,
    cached=_run_or_use_cache,
    teardown=create_teardown,
)
