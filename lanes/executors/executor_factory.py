"""Chooses and builds a job's executor."""

from lanes.engine.job_context import JobContext
from lanes.engine.protocols import Executor
from lanes.executors.host.host_executor import HostExecutor


def create_executor(ctx: JobContext) -> Executor:
    """Return the executor for a job. The Docker modules are imported only for a job with a container or services."""
    host = HostExecutor(ctx)
    if not (ctx.job.definition.container or ctx.job.definition.services):
        return host
    from lanes.executors.docker.docker_executor import executor_for

    return executor_for(ctx, host)
