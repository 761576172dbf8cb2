"""Passes the notifications of Nox sessions from the jobs that made them to the jobs that they start."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.job_context import JobContext
from lanes.engine.supervisor import Supervisor
from lanes.results import JobResult
from lanes.text import checksum

Notified = dict[str, list[str] | None]  # Each notified session, with its posargs if it got any.


def apply_awaited_results(ctx: JobContext) -> None:
    """Complete a Nox job from the results of the jobs that it has waited for.

    The job gets the posargs that it was notified with, and keeps in `provided` only the sessions that have really run.
    """
    job = ctx.job
    ran = {result.id for result in ctx.needed if _has_run_its_session(result)}
    provided = {job_id: variant for job_id, variant in job.links.provided.items() if job_id in ran}
    job = replace(job, links=replace(job.links, provided=provided))
    posargs = _notified_posargs(ctx) if job.links.triggers else job.links.posargs
    if posargs is not None:
        job = replace(job, definition=replace(job.definition, args=posargs))
        result = ctx.output.result
        result.posargs = list(posargs)
        if posargs and not job.extra_args:
            result.rerun += f" -- {shlex.join(posargs)}"
    ctx.job = job


def _has_run_its_session(result: JobResult) -> bool:
    """Return whether the job's session has had its turn, even if it failed or skipped itself."""
    return result.outcome != "skipped" or result.skipped_for == "session"


def _notified_posargs(ctx: JobContext) -> tuple[str, ...] | None:
    """Return the posargs of the first notification, in the order of the plan. Nox too ignores the later ones."""
    positions = {job_id: position for position, job_id in enumerate(ctx.run.plan.jobs)}
    for result in sorted(ctx.needed, key=lambda result: positions[result.id]):
        if ctx.job.definition.nox in result.notified:
            posargs = result.notified[ctx.job.definition.nox]
            return None if posargs is None else tuple(posargs)
    return None


def sessions_to_run_here(supervisor: Supervisor, notified: Notified, shared_folder: Path) -> Notified:
    """Record in the job's result the notifications that other jobs act on, and return those that are left to this job.

    `shared_folder` is one that all jobs of the run can write to.
    """
    job = supervisor.job
    if job.definition.suite and job.only_lists_tests:  # After `--collect-only`, a report would have no data.
        return {}
    is_alone = job.definition.workspace_kind != "checkout" or job.definition.is_cached
    left: Notified = {}
    for variant, posargs in notified.items():
        if variant in job.links.delegated:
            supervisor.output.result.notified.setdefault(variant, posargs)
        # A stored pass has to include the session, because the job that ran it may be absent from a later run.
        elif is_alone or _claim(shared_folder / f"nox-{checksum(variant)}", job.id):
            left[variant] = posargs
    return left


def _claim(path: Path, job_id: str) -> bool:
    """Return whether this job is the first to claim `path`. A retry of that job gets the same answer."""
    with suppress(FileExistsError):
        path.symlink_to(job_id)
    return os.readlink(path) == job_id
