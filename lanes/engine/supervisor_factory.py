"""Builds a job's `Supervisor` and `Attempts` from its `JobContext`, and fetches the artifacts that the job receives."""

from functools import partial

from lanes.engine import artifacts
from lanes.engine.attempts import Attempts
from lanes.engine.executor_protocol import Executor
from lanes.engine.job_context import JobContext
from lanes.engine.mask_files import artifacts_to_leave_out
from lanes.engine.protocols import Runner
from lanes.engine.supervisor import Supervisor
from lanes.engine.workspace_protocol import Workspace


def create_supervisor(ctx: JobContext, workspace: Workspace, executor: Executor) -> Supervisor:
    """Return the supervisor of a job's processes."""
    return Supervisor(
        ctx.job,
        paths=ctx.paths,
        output=ctx.output,
        cancellation=ctx.cancellation,
        workspace=workspace,
        executor=executor,
        journal=ctx.run.journal,
        base_env=ctx.env,
        has_needs_folder=bool(ctx.needed),
        ignores_time_limits=ctx.run.plan.request.hold,
        terminal=ctx.terminal,
    )


def create_attempts(ctx: JobContext, supervisor: Supervisor, runner: Runner) -> Attempts:
    """Return the object that runs a job's `setup`, its attempts and its `teardown`."""
    return Attempts(supervisor, runner, partial(receive_artifacts, ctx))


def receive_artifacts(ctx: JobContext) -> None:
    """Fill the job's `$LANES_NEEDS` with the artifacts of the jobs that it waits for.

    Each of those jobs gets a folder. A matrix cell gets its own subfolder only if it can have artifacts, because 400
    cells that wait for 400 others would otherwise spend most of the run on 160,000 empty folders.
    """
    needs = set(ctx.job.needs)
    empty_folders = set()
    for producer in ctx.needed:
        subfolder = ctx.job.needs_layout[producer.id]
        planned = ctx.run.plan.jobs.get(producer.id)
        if planned and not planned.definition.artifacts.paths and not producer.artifacts:
            empty_folders.add(subfolder.partition("/")[0])
            continue
        left_out = artifacts_to_leave_out(producer, ctx.output.result, is_needed=producer.id in needs)
        artifacts.receive_from(producer, subfolder, left_out, ctx.paths, ctx.output)
    for name in empty_folders:
        (ctx.paths.needs / name).mkdir(parents=True, exist_ok=True)
