"""Builds the `NormalTeardown` with which a slot tears down its own job, from the job's `JobContext`."""

from functools import partial

from lanes.engine.executor_protocol import JobFiles
from lanes.engine.job_context import JobContext
from lanes.engine.job_errors import describe_exception, record_problem
from lanes.engine.job_lifecycle import OpenJob
from lanes.results import PASSING
from lanes.teardown.normal_end import NormalTeardown
from lanes.teardown.steps import ArtifactMatches


def create_teardown(ctx: JobContext, open_job: OpenJob) -> NormalTeardown:
    """Return the job's teardown. It closes the workspace and executor that are later stored in `open_job`."""
    return NormalTeardown(
        open_job,
        ctx.paths,
        ctx.output,
        ctx.resources,
        ctx.cancellation,
        run_id=ctx.run.id,
        publish_target=ctx.run.plan.settings.publish,
        check_artifacts=partial(_check_artifacts, ctx),
        record_problem=partial(record_problem, ctx.output),
        describe_exception=partial(describe_exception, ctx.output),
    )


def _check_artifacts(ctx: JobContext, files: JobFiles, matches: ArtifactMatches) -> None:
    """Record which files the job wrote. If it passed and a job waits for it, check that its artifacts are complete."""
    from lanes.teardown.partial_builds import PartialBuildCheck

    plan = ctx.run.plan
    check = PartialBuildCheck(ctx.job, ctx.paths, plan.defined_jobs, plan.declared_outputs)
    check.record_outputs(matches)
    if ctx.job.is_awaited and ctx.output.result.outcome in PASSING:
        check.refuse_partial_build(files, matches)
