"""Which workspace, place and driver a job gets. Each is imported only when a job needs it."""

import time
from collections.abc import Callable
from functools import partial

from lanes.drivers.command import CommandLauncher
from lanes.drivers.plain import PlainDriver
from lanes.engine.context import JobContext, Parts
from lanes.engine.protocols import Driver, Launcher, Place, Workspace
from lanes.engine.stops import Stopped
from lanes.host.checkout import Checkout
from lanes.host.place import HostPlace
from lanes.results import JobResult

TOO_QUICK_FOR_DOCKER = 0.1  # no job starts a container in less
PUBLISH_AFTER_STOP = 30.0


def _workspace(ctx: JobContext) -> Workspace:
    if ctx.job.definition.workspace_kind == "checkout" and not ctx.job.definition.caches:
        return Checkout(ctx)
    from lanes.workspace.prepared import PreparedWorkspace

    return PreparedWorkspace(ctx, Checkout(ctx))


def _place(ctx: JobContext) -> Place:
    host = HostPlace(ctx)
    if not (ctx.job.definition.container or ctx.job.definition.services):
        return host
    from lanes.containers.places import place_for

    return place_for(ctx, host)


def _launcher(ctx: JobContext) -> Launcher | None:
    job = ctx.job.definition
    if job.nox is None:
        return None if job.run is None else CommandLauncher(job.run)
    from lanes.drivers.nox import NoxLauncher

    return NoxLauncher(job.nox)


def _driver(ctx: JobContext) -> Driver:
    launcher = _launcher(ctx)
    if ctx.job.definition.assertions or launcher is None:
        from lanes.trajectory.driver import driver_for as trajectory_driver

        return trajectory_driver(ctx, launcher)
    if ctx.job.definition.suite:
        from lanes.suites.drivers import driver_for as suite_driver

        return suite_driver(ctx, launcher)
    return PlainDriver(launcher)


def _cached(ctx: JobContext, run: Callable[[], JobResult]) -> JobResult:
    if not ctx.job.definition.is_cached:
        return run()
    from lanes.cache.verdicts import cached

    return cached(ctx, run)


def _before_collect(ctx: JobContext) -> None:
    """Any job's tests may have started containers. A job that has its own sees to them itself."""
    job = ctx.job.definition
    if job.container or time.time() - (ctx.result.started or 0) < TOO_QUICK_FOR_DOCKER:
        return
    from lanes.containers.local import has_containers
    from lanes.containers.ownership import reclaim

    if not job.services and has_containers(ctx.run.id):
        from lanes.containers import daemon, strays

        with daemon.Daemon() as connection:
            strays.settle(ctx, connection)
    reclaim(ctx)


def _publish(ctx: JobContext) -> None:
    if (target := ctx.run.plan.settings.publish) is None:
        return
    from lanes.publish.publisher import publish_job

    run = ctx.run
    send = partial(publish_job, target, run.plan.root, run.folder, run.id, ctx.result.dir, scratch=ctx.scratch)
    try:
        with ctx.interruptible(None):
            send()
    except Stopped:
        send(PUBLISH_AFTER_STOP)


PARTS = Parts(
    workspace=_workspace, place=_place, driver=_driver, cached=_cached, before_collect=_before_collect, publish=_publish
)
