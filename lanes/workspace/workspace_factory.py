"""Chooses a job's workspace, and gives it the values that it needs from the job's context."""

from lanes.engine.job_context import JobContext
from lanes.engine.protocols import Workspace
from lanes.workspace.checkout import Checkout


def create_workspace(ctx: JobContext) -> Workspace:
    """Return the job's workspace, which is not open yet."""
    if ctx.job.definition.workspace_kind == "checkout" and not ctx.job.definition.caches:
        return Checkout(ctx)
    from lanes.workspace.prepared_workspace import PreparedWorkspace

    return PreparedWorkspace(ctx, Checkout(ctx))
