"""Chooses and builds a job's executor, and gives each of its parts the values that it needs."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, cast

from lanes.engine.executor_protocol import Executor
from lanes.engine.job_context import JobContext
from lanes.executors.host.host_executor import HostExecutor
from lanes.plan.sharing.footprints import Footprints
from lanes.system.signals import signals_blocked

if TYPE_CHECKING:
    from lanes.executors.docker.container_executor import ContainerExecutor
    from lanes.executors.docker.job_container import JobContainer


def create_executor(ctx: JobContext) -> Executor:
    """Return the executor for a job. The Docker modules are imported only for a job with a container or services."""
    job = ctx.job.definition
    if ctx.run.plan.request.changed and sys.platform == "linux":  # The job's pytest starts an observer of its own.
        from lanes.injected.syscall_memory import lend_memory_access

        lend_memory_access()
    host = HostExecutor(job, ctx.paths, ctx.output.masker, ctx.command_watch)
    executor = _create_docker_executor(ctx, host) if job.container or job.services else host
    return _with_own_coverage_files(ctx, executor) if job.artifacts.paths else executor


def _with_own_coverage_files(ctx: JobContext, executor: Executor) -> Executor:
    """Return an executor that keeps the coverage data of parallel jobs out of the job's artifacts."""
    footprints = Footprints.of(ctx.run.plan)
    footprint = footprints.by_job[ctx.job.id]
    if not (footprint.coverage and footprint.coverage_artifacts):
        return executor
    from lanes.executors.host.own_coverage_files import OwnCoverageFiles

    others = footprints.coverage_files_of_others(ctx.job.id)
    return cast(Executor, OwnCoverageFiles(executor, footprint.coverage_artifacts, footprint.coverage, others))


def _create_docker_executor(ctx: JobContext, host: HostExecutor) -> Executor:
    """Return the executor of a job with a container or services. Without a container, `host` runs the commands."""
    with signals_blocked():  # An import that a stop cuts short would leave the Docker SDK broken for the teardown.
        from lanes.executors.docker.client.daemon import Daemon
        from lanes.executors.docker.docker_executor import DockerExecutor
        from lanes.executors.docker.images.provide import ImageProvider
        from lanes.executors.docker.job_container import JobContainer
        from lanes.executors.docker.leaked_containers import LeakedContainers
        from lanes.executors.docker.resources import DockerResources
        from lanes.executors.docker.services import Services
        from lanes.executors.docker.session_info import SessionInfo

    job, paths, output = ctx.job.definition, ctx.paths, ctx.output
    daemon = Daemon()
    resources = DockerResources(daemon, ctx.run.id, ctx.job.id, paths.project, ctx.resources)
    images = ImageProvider(daemon, paths, output, ctx.run.id, ctx.job.id, ctx.job.trial)
    session_info = SessionInfo(daemon, paths.folder, output, is_held=ctx.run.plan.request.hold)
    container = JobContainer(job, ctx.env, resources, images, session_info, output) if job.container else None
    services = Services(job, resources, images, session_info, paths.folder, output)
    leaked_containers = LeakedContainers(ctx.run.id, ctx.job.id, paths, output, ctx.resources)
    create_commands = partial(_create_command_executor, ctx, host, container)
    return cast(Executor, DockerExecutor(create_commands, container, services, resources, leaked_containers))


def _create_command_executor(
    ctx: JobContext, host: HostExecutor, container: JobContainer | None
) -> HostExecutor | ContainerExecutor:
    """Return the executor that runs the job's commands: in its container if it has one, and otherwise on the host."""
    if container is None:
        return host
    with signals_blocked():
        from lanes.executors.docker.container_executor import ContainerExecutor

    return ContainerExecutor(ctx.job.definition, ctx.env, container, ctx.paths, ctx.output)
