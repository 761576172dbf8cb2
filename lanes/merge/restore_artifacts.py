"""Copies the artifacts of jobs that ran on other machines to the paths at which those jobs wrote them."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lanes import run_dir
from lanes.errors import LanesError
from lanes.merge.combine import CombinedJob
from lanes.plan.request import Plan
from lanes.plan.sharing.coverage_files import DEFAULT_DATA_FILE
from lanes.results import PASSING, Artifact, JobResult, RunResult
from lanes.system.filesystem import atomic_write, make_folders
from lanes.text import list_briefly


class _Version(NamedTuple):
    """One job's version of a file."""

    job_id: str
    job_dir: str
    artifact: Artifact
    source: Path


def restore_artifacts(
    plan: Plan,
    own_ids: Collection[str],
    ended: Sequence[CombinedJob],
    run: RunResult,
    run_folder: Path,
    preferred_system: str | None = None,
) -> None:
    """Copy into the checkout the artifacts of the `ended` jobs that the jobs in `own_ids` wait for, directly or not.

    `plan` has both kinds of job. Of a file with several versions, the checkout gets that of the `preferred_system` or
    else none, so that no job takes one system's file for that of all. Leaving a file out is a note in `run`, and a file
    that cannot be copied is a problem.
    """
    awaited_ids = plan.with_awaited(own_ids).difference(own_ids)
    producers = []
    for job in ended:
        job_id = job.shards[0].job.id
        if job_id in awaited_ids and plan.jobs[job_id].definition.workspace_kind == "checkout":
            producers.append((job_id, job.result))
    preferred_dirs = {job.result.dir for job in ended if job.shards[0].run.scope.os == preferred_system}
    ambiguous = []
    for name, versions in _versions_by_path(producers, run_folder).items():
        latest = _not_overwritten(versions, plan)
        latest = [version for version in latest if version.job_dir in preferred_dirs] or latest
        if _differ(latest):
            if not PurePosixPath(name).name.startswith(DEFAULT_DATA_FILE):  # A job gets each version of coverage data.
                ambiguous.append(name)
        elif not latest[0].artifact.masked:  # A job that waits for a masked artifact reports that itself.
            try:
                _copy(latest[0], plan.root)
            except LanesError as error:
                run.problems.append(str(error))
    if ambiguous:
        run.notes.append(f"Several machines made {list_briefly(ambiguous)}, so each version is only in $LANES_NEEDS.")


def export_artifacts(run_folder: Path, job_names: Collection[str], target: Path) -> int:
    """Copy the artifacts of the passed jobs with these names, as LANE/JOB, into `target`. Return how many there are.

    Raise `LanesError` rather than export a file that differs from what its job made.
    """
    jobs = [job for job in run_dir.read_result(run_folder).jobs if f"{job.lane}/{job.name}" in job_names]
    versions_by_path = _versions_by_path([(job.id, job) for job in jobs if job.outcome in PASSING], run_folder)
    for name, versions in versions_by_path.items():
        if _differ(versions):
            makers = list_briefly([version.job_id for version in versions])
            raise LanesError(f"{makers} made different files with the name {name}. Give each file a name of its own.")
        if versions[0].artifact.masked:
            raise LanesError(f"A secret was masked in {name}, so it is no longer what {versions[0].job_id} made.")
        _copy(versions[0], target)
    return len(versions_by_path)


def _versions_by_path(producers: Iterable[tuple[str, JobResult]], run_folder: Path) -> dict[str, list[_Version]]:
    versions = defaultdict(list)
    for job_id, result in producers:
        for artifact in result.artifacts:
            source = run_folder / result.dir / "artifacts" / artifact.path
            versions[artifact.path].append(_Version(job_id, result.dir, artifact, source))
    return versions


def _differ(versions: list[_Version]) -> bool:
    return len({version.artifact.sha256 for version in versions}) > 1


def _not_overwritten(versions: list[_Version], plan: Plan) -> list[_Version]:
    """Return the versions of a file, except those of jobs that the job of another version waits for."""
    if len(versions) == 1:
        return versions
    jobs = [plan.jobs[version.job_id] for version in versions]
    earlier_ids = plan.with_awaited(job_id for job in jobs for job_id in (*job.needs, *job.after))
    return [version for version in versions if version.job_id not in earlier_ids]


def _copy(version: _Version, root: Path) -> None:
    """Copy a file to its path below `root`. It gets the present time, so that make sees it as up to date."""
    what = f"{version.artifact.path}, which {version.job_id} made,"
    root = root.resolve()
    target = root / version.artifact.path
    parent = target.parent.resolve()
    if not parent.is_relative_to(root) or ".git" in (*parent.relative_to(root).parts, target.name):
        raise LanesError(f"{what} would lie outside the files of {root}.")
    try:
        with version.source.open("rb") as source:
            if hashlib.file_digest(source, "sha256").hexdigest() != version.artifact.sha256:
                raise LanesError(f"{what} has changed since.")
            source.seek(0)
            make_folders(parent)
            with atomic_write(target) as copy:
                shutil.copyfileobj(source, copy)
        shutil.copymode(version.source, target)
    except OSError as error:
        raise LanesError(f"{what} cannot be copied into {root}: {error}") from None
