"""Builds a job's workspace from its `JobContext`: the plain checkout, or a copy, sandbox or checkout with caches."""

from lanes.engine.job_context import JobContext
from lanes.engine.workspace_protocol import Workspace
from lanes.plan.sharing.footprints import Footprints
from lanes.workspace.checkout import Checkout
from lanes.workspace.coverage_data import CoverageData


def create_workspace(ctx: JobContext) -> Workspace:
    """Return the job's workspace, which is not open yet."""
    definition = ctx.job.definition
    checkout = _create_checkout(ctx)
    if definition.workspace_kind == "checkout" and not (definition.caches or definition.has_empty_home):
        return checkout
    from lanes.workspace.prepared_workspace import PreparedWorkspace

    plan = ctx.run.plan
    # A container mounts its own caches, has its own home, and cannot import anything from the checkout.
    on_host = not definition.container
    return PreparedWorkspace(
        ctx.job,
        ctx.paths,
        ctx.output,
        ctx.resources,
        ctx.env,
        checkout,
        cache_paths=definition.caches if on_host else (),
        needs_empty_home=definition.has_empty_home,
        guards_imports=on_host,
        test_globs=plan.settings.suites[definition.suite].files if definition.suite else (),
        keep=plan.request.keep,
    )


def _create_checkout(ctx: JobContext) -> Checkout:
    plan = ctx.run.plan
    footprints = Footprints.of(plan)
    venv = footprints.by_job[ctx.job.id].venv
    return Checkout(
        ctx.job,
        ctx.paths,
        ctx.output,
        ctx.env,
        run_id=ctx.run.id,
        footprint=footprints.by_job[ctx.job.id],
        coverage=_create_coverage_data(ctx, footprints),
        project_declares_outputs=bool(plan.declared_outputs),
        venv_owner=plan.jobs[venv.owner] if venv and venv.is_private else None,
        fresh=plan.request.fresh,
    )


def _create_coverage_data(ctx: JobContext, footprints: Footprints) -> CoverageData | None:
    plan = ctx.run.plan
    use = footprints.by_job[ctx.job.id].coverage
    if not use:
        return None
    return CoverageData(
        ctx.job,
        use,
        project=plan.root,
        run_temp=ctx.run.spares,
        needs_folder=ctx.paths.needs,
        run_jobs=plan.jobs,
        footprints=footprints,
        has_needed_jobs=bool(ctx.needed),
        appends_after=plan.jobs.keys() - plan.with_awaited([ctx.job.id]) if use.appends else (),
    )
