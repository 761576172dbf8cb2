"""Creates the teardown of a job that ends normally, with the values that it needs from the job's context."""

from functools import partial

from lanes.engine.executor_protocol import JobFiles
from lanes.engine.job_context import JobContext
from lanes.engine.job_errors import describe_exception, record_problem
from lanes.engine.job_lifecycle import OpenJob
from lanes.results import PASSING
from lanes.teardown.normal_end import NormalTeardown
from lanes.teardown.steps import ArtifactMatches


def create_teardown(ctx: JobContext, open_job: OpenJob) -> NormalTeardown:
    """Return the teardown for whatever the job's lifecycle puts into `open_job`."""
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
    """Run the check for partial builds, which only a job with `artifacts` needs to import."""
    from lanes.teardown.partial_builds import PartialBuildCheck

    plan = ctx.run.plan
    check = PartialBuildCheck(ctx.job, ctx.paths, plan.defined_jobs, plan.declared_outputs)
    check.record_outputs(matches)
    if ctx.job.is_awaited and ctx.output.result.outcome in PASSING:
        check.refuse_partial_build(files, matches)
