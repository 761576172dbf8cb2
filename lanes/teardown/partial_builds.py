"""Keeps a job from handing on only that part of a build which it had to rebuild.

An incremental tool such as `make` leaves its up-to-date files alone, so they look just like leftovers. Lanes cannot
tell which they are, and asks, unless a file has some other explanation.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from lanes import globs
from lanes.engine.job_context import JobContext
from lanes.engine.protocols import JobFiles
from lanes.engine.snapshots import Stamp, fingerprint
from lanes.errors import JobError
from lanes.executors.host.host_files import stamps
from lanes.results import PASSING
from lanes.system.filesystem import atomic_write
from lanes.teardown.steps import ArtifactMatches
from lanes.text import list_briefly

# No build has these as targets. `uv build` writes dist/.gitignore once, and coverage.py names each data file anew.
_NEVER_BUILT = (".gitignore", ".gitkeep", ".DS_Store", "CACHEDIR.TAG", ".coverage", ".coverage.*")
_RECORDS = "outputs"  # in .lanes


class _Outputs(msgspec.Struct):
    """The files in the checkout that one job wrote, in this run or an earlier one."""

    job: str  # LANE/JOB, without the cell
    files: frozenset[str]  # fingerprints
    format: int = 1


def record_outputs(ctx: JobContext, matches: ArtifactMatches) -> None:
    """Remember which files in the checkout this job wrote, for the other jobs whose globs match them too."""
    if ctx.job.definition.workspace_kind != "checkout":
        return
    path = _record_path(ctx)
    earlier = _read_record(path).files
    files = _fingerprints(matches.written)
    if earlier:
        files |= earlier & _fingerprints(matches.unchanged)
    if files == earlier:
        return
    with suppress(OSError):  # without the record, another job asks about these files
        path.parent.mkdir(exist_ok=True)
        with atomic_write(path) as file:
            file.write(msgspec.json.encode(_Outputs(f"{ctx.job.lane}/{ctx.job.name}", files)))


def refuse_partial_build(ctx: JobContext, files: JobFiles, matches: ArtifactMatches) -> None:
    """Raise `JobError` if another job would get this one's artifacts without a file that may belong to them."""
    if not (ctx.job.is_awaited and ctx.output.result.outcome in PASSING):
        return
    if missing := matches.not_kept or _behind_links(files, ctx.job.definition.artifacts.paths, matches):
        raise JobError(
            f"the jobs that wait for it would get its artifacts without {list_briefly(missing)}. Only plain files of "
            "the workspace are handed on, so copy what a link leads to (`cp -L`), or narrow the globs in 'artifacts'"
        )
    if not matches.unchanged or ctx.job.definition.artifacts.unchanged is not None:
        return
    from lanes.teardown.package_versions import superseded

    doubtful = {name for name in matches.unchanged if not _is_never_built(name)}
    doubtful -= superseded(doubtful, matches.written)
    if doubtful:
        doubtful -= _outputs_of_other_jobs(ctx)
    if doubtful:
        doubtful -= _tracked(ctx.paths.project, doubtful)
    if doubtful:
        paths = msgspec.json.encode(list(map(str, ctx.job.definition.artifacts.paths))).decode()
        raise JobError(
            f"the jobs that wait for it would get its artifacts without {list_briefly(sorted(doubtful))}, which this attempt "
            f"did not write. If such files are an up-to-date part of the build, write "
            f"`artifacts: {{paths: {paths}, unchanged: keep}}`. If they are leftovers, write `unchanged: drop` there"
        )


def _behind_links(files: JobFiles, patterns: Iterable[str], matches: ArtifactMatches) -> list[str]:
    """Return the files that a glob such as `dist/*/*.so` would match, if it followed links out of the workspace."""
    with_wild_folders = [pattern for pattern in patterns if re.search(r"[*?\[].*/", pattern)]
    if not with_wild_folders:
        return []
    return sorted(files.stamps(with_wild_folders).keys() - matches.written.keys() - matches.unchanged.keys())


def _is_never_built(path: str) -> bool:
    return any(fnmatchcase(path.rpartition("/")[2], pattern) for pattern in _NEVER_BUILT)


def _outputs_of_other_jobs(ctx: JobContext) -> set[str]:
    """Return the matches that another job is on record for, or that it declares more precisely than this one."""
    job, plan = ctx.job.definition, ctx.run.plan
    own_path = _record_path(ctx)
    own = _read_record(own_path).files
    others: set[str] = set()
    for path in own_path.parent.glob("*.json"):
        record = _read_record(path)
        if path != own_path and record.job in plan.defined_jobs:  # a job that is gone may be this one, renamed
            others |= record.files
    narrower = [glob for glob in plan.declared_outputs - {*job.junit} if _is_narrower(glob, job.artifacts.paths)]
    declared = globs.matches(plan.root, narrower, within=plan.root)

    # A copy gets its files from the checkout, except for those in its caches.
    cached = () if job.workspace_kind == "checkout" else tuple(f"{path.rstrip('/')}/" for path in job.caches)
    found = set()
    for name, stamp in stamps(plan.root, job.artifacts.paths, within=plan.root).items():
        version = fingerprint(name, stamp.content)
        if version not in own and (version in others or name in declared) and not name.startswith(cached):
            found.add(name)
    return found


def _is_narrower(glob: str, own_globs: tuple[str, ...]) -> bool:
    """Return whether `glob` picks some of the files of one of `own_globs`, as `dist/*.whl` does of `dist/*`."""
    theirs, ours = _without_any_file(glob), [_without_any_file(own) for own in own_globs]
    if any(fnmatchcase(own, theirs) for own in ours):
        return False
    return any(fnmatchcase(theirs, own) or fnmatchcase(theirs, f"{own}/*") for own in ours)


def _without_any_file(glob: str) -> str:
    """Return `dist` for `dist/*` and `dist/**`, because a folder stands for its files."""
    return re.sub(r"(/\*+)+$", "", glob)


def _tracked(root: Path, names: Iterable[str]) -> set[str]:
    """Return those of the names that git tracks, or that lead to a tracked file."""
    from lanes.system.git import git, records

    try:
        tracked = set(records(git(root, "ls-files", "-z", "--cached", "--recurse-submodules")))
    except JobError:  # there is no repository, or no git
        return set()
    real_root = root.resolve()
    return {name for name in names if os.path.relpath(os.path.realpath(root / name), real_root) in tracked}


def _fingerprints(files: dict[str, Stamp]) -> frozenset[str]:
    return frozenset(fingerprint(name, stamp.content) for name, stamp in files.items())


def _record_path(ctx: JobContext) -> Path:
    return ctx.paths.state / _RECORDS / f"{ctx.job.folder}.json"


def _read_record(path: Path) -> _Outputs:
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.json.decode(path.read_bytes(), type=_Outputs)
        if record.format == 1:
            return record
    return _Outputs("", frozenset())
