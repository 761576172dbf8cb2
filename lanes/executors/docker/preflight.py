"""The preflight's questions about Docker."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.config.model.container import Build, variable
from lanes.config.model.job import Job
from lanes.errors import JobError
from lanes.executors.docker import loopback_urls
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.client.endpoint import Endpoint
from lanes.executors.docker.container_process import is_shell_name
from lanes.plan.request import Plan
from lanes.text import list_briefly

if TYPE_CHECKING:
    from lanes.executors.docker.images.build_context import BuildContext


def problems(plan: Plan) -> list[str]:
    """Each one once, with the jobs that have it."""
    runnable = {job.id: job.definition for job in plan.jobs.values() if job.settled is None}
    jobs = {name: job for name, job in runnable.items() if job.container or job.services}
    if not jobs:
        return []
    found = [(name, text) for name, job in jobs.items() for text in (*_of_builds(job, plan.root), *_of_names(job))]
    try:
        with Daemon() as daemon, daemon.launching("answer"):
            found += [(name, text) for name, job in jobs.items() for text in _of_reach(job, daemon)]
        found += _of_builder(jobs, plan.root, daemon.endpoint)
    except JobError as error:
        found += [(name, str(error)) for name in jobs]
    affected: dict[str, list[str]] = {}
    for name, text in dict.fromkeys(found):
        affected.setdefault(text, []).append(name)
    return [f"{list_briefly(names)}: {text}" for text, names in affected.items()]


def _recipes(job: Job, root: Path) -> Iterator[BuildContext]:
    for build in _builds(job):
        from lanes.executors.docker.images.build_context import BuildContext

        yield BuildContext(root, build.context, build.args)
        if build.base is not None:
            yield BuildContext(root, build.base, build.args)


def _builds(job: Job) -> list[Build]:
    return [image.build for image in (job.container, *job.services.values()) if image and image.build]


def _of_builds(job: Job, root: Path) -> Iterator[str]:
    for build in _builds(job):
        from lanes.executors.docker.images.build_context import BuildContext

        try:
            BuildContext(root, build.context, {}).parents()
            if build.base is not None:
                BuildContext(root, build.base, {}).parents()
                BuildContext(root, build.context, {}).base_argument()
        except JobError as error:
            yield str(error)


def _of_builder(jobs: Mapping[str, Job], root: Path, endpoint: Endpoint) -> Iterator[tuple[str, str]]:
    """Yield each job whose Dockerfile needs BuildKit where there is none. It is looked for only if one does."""
    buildkit = None
    for name, job in jobs.items():
        for recipe in _recipes(job, root):
            from lanes.executors.docker.images.buildkit import BuildKit, refuse_buildkit_syntax

            try:
                if recipe.dockerfile.buildkit_syntax():
                    buildkit = buildkit or BuildKit(endpoint)
                    if buildkit.why_unavailable:
                        refuse_buildkit_syntax(recipe, buildkit.why_unavailable)
            except JobError as error:
                yield name, str(error)


def _of_names(job: Job) -> Iterator[str]:
    variables: Counter[str] = Counter()
    for name, service in job.services.items():
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,62}", name):
            yield f"The service {name!r} cannot be a host name. Use letters, digits, - and _, and start with a letter."
        variables.update([variable(name, "host"), *(variable(name, "port", port) for port in service.ports)])
    for name in (name for name, uses in variables.items() if uses > 1):
        yield f"Two services or ports would both set ${name}. Rename one."
    for secret in job.secrets if job.container else ():
        if not is_shell_name(secret.name):
            yield f"The secret {secret.name} would be on a command line in the container. Use letters, digits and _."


def _of_reach(job: Job, daemon: Daemon) -> Iterator[str]:
    if job.container:
        yield from loopback_urls.problems(job, os.environ, daemon)
    elif daemon.remote:
        yield (
            f"The daemon at {daemon.endpoint.url} is remote, so a host job cannot reach the loopback ports of its "
            "services. Give the job a 'container', or use a local daemon."
        )
