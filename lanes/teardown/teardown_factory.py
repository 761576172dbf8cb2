"""Creates the teardown of a job that ends normally, with the values that it needs from the job's context."""

from lanes.engine.job_context import JobContext
from lanes.engine.job_lifecycle import OpenJob
from lanes.teardown.normal_end import NormalTeardown


def create_teardown(ctx: JobContext, open_job: OpenJob) -> NormalTeardown:
    """Return the teardown for whatever the job's lifecycle puts into `open_job`."""
    return NormalTeardown(ctx, open_job)
