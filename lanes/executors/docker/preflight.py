"""Checks, before a run starts, that Docker can run the jobs that have a container or services."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.config.model.container import Build, variable
from lanes.config.model.job import Job
from lanes.errors import JobError
from lanes.executors.docker import loopback_urls
from lanes.executors.docker.client.daemon import Daemon, import_sdk
from lanes.executors.docker.client.endpoint import Endpoint
from lanes.executors.docker.container_process import is_shell_name
from lanes.plan.request import Plan
from lanes.text import list_briefly

if TYPE_CHECKING:
    from lanes.executors.docker.images.build_context import BuildContext


def problems(plan: Plan) -> list[str]:
    """Return a message for each reason why a job's container or services cannot work, such as a missing Dockerfile.

    Jobs with the same problem share one message, which starts with their ids.
    """
    jobs = {}
    for job in plan.jobs.values():
        if job.settled is None and (job.definition.container or job.definition.services):
            jobs[job.id] = job.definition
    if not jobs:
        return []
    affected: dict[str, list[str]] = {}
    for job_id, problem in dict.fromkeys(_problems_of_jobs(jobs, plan.root)):
        affected.setdefault(problem, []).append(job_id)
    return [f"{list_briefly(job_ids)}: {problem}" for problem, job_ids in affected.items()]


def _problems_of_jobs(jobs: Mapping[str, Job], root: Path) -> list[tuple[str, str]]:
    """Return each problem together with the id of the job that has it."""
    job_problems = []
    for job_id, job in jobs.items():
        for problem in (*_check_dockerfiles(job, root), *_check_names(job)):
            job_problems.append((job_id, problem))
    if len(jobs) > 1:
        # The slots inherit these modules. A single job imports the SDK while its container starts.
        import_sdk()
        import_module("lanes.executors.docker.docker_executor")
        import_module("lanes.executors.docker.container_executor")
    try:
        with Daemon() as daemon, daemon.trying_early("answer"):
            for job_id, job in jobs.items():
                for problem in _check_reachability(job, daemon):
                    job_problems.append((job_id, problem))
        job_problems += _check_builder(jobs, root, daemon.endpoint)
    except JobError as error:
        job_problems += [(job_id, str(error)) for job_id in jobs]
    return job_problems


def _build_contexts(job: Job, root: Path) -> Iterator[BuildContext]:
    """Yield the context of each image that the job builds, including the `base` images."""
    for build in _builds(job):
        from lanes.executors.docker.images.build_context import BuildContext

        yield BuildContext(root, build.context, build.args)
        if build.base is not None:
            yield BuildContext(root, build.base, build.args)


def _builds(job: Job) -> list[Build]:
    """Return the `build` settings of the job's container and services."""
    return [image.build for image in (job.container, *job.services.values()) if image and image.build]


def _check_dockerfiles(job: Job, root: Path) -> Iterator[str]:
    """Yield a problem for each of the job's builds whose Dockerfile is missing or cannot be used."""
    for build in _builds(job):
        from lanes.executors.docker.images.build_context import BuildContext

        try:
            BuildContext(root, build.context, {}).parents()
            if build.base is not None:
                BuildContext(root, build.base, {}).parents()
                BuildContext(root, build.context, {}).base_argument()
        except JobError as error:
            yield str(error)


def _check_builder(jobs: Mapping[str, Job], root: Path, endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    """Yield the id and the problem of each job whose Dockerfile needs BuildKit, if BuildKit is not available."""
    buildkit = None
    for job_id, job in jobs.items():
        for context in _build_contexts(job, root):
            from lanes.executors.docker.images.buildkit import BuildKit, refuse_buildkit_syntax

            try:
                if context.dockerfile.buildkit_syntax():
                    buildkit = buildkit or BuildKit(endpoint)
                    if buildkit.why_unavailable:
                        refuse_buildkit_syntax(context, buildkit.why_unavailable)
            except JobError as error:
                yield job_id, str(error)


def _check_names(job: Job) -> Iterator[str]:
    """Yield a problem for each name of a service, a port or a secret that cannot be used."""
    variables: Counter[str] = Counter()
    for name, service in job.services.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,62}", name):
            yield f"The service {name!r} cannot be a host name. Use letters, digits, - and _, and start with a letter."
        variables[variable(name, "host")] += 1
        for port_name in service.ports:
            variables[variable(name, "port", port_name)] += 1
    for name, uses in variables.items():
        if uses > 1:
            yield f"Two services or ports would both set ${name}. Rename one."
    for secret in job.secrets:
        if job.container and not is_shell_name(secret.name):
            yield f"The secret {secret.name} would be on a command line in the container. Use letters, digits and _."


def _check_reachability(job: Job, daemon: Daemon) -> Iterator[str]:
    """Yield a problem if a container job cannot reach a URL on the host, or a host job cannot reach its services."""
    if job.container:
        yield from loopback_urls.problems(job, os.environ, daemon)
    elif daemon.remote:
        yield (
            f"The daemon at {daemon.endpoint.url} is remote, so a host job cannot reach the loopback ports of its "
            "services. Give the job a 'container', or use a local daemon."
        )
