"""Fails a job whose dependent jobs would receive only a part of its build as artifacts.

By default, only the files that the job wrote count as artifacts. But an incremental tool such as `make` does not
rewrite up-to-date files, so they look like leftovers of an earlier build. Lanes cannot tell the two apart. Unless such
a file has another explanation, the job fails, and the message asks the user to set `unchanged`.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from lanes import globs
from lanes.engine.executor_protocol import JobFiles
from lanes.engine.job_paths import JobPaths
from lanes.engine.snapshots import Stamp, fingerprint
from lanes.errors import JobError
from lanes.executors.host.host_files import stamps
from lanes.plan.request import PlannedJob
from lanes.system.filesystem import atomic_write
from lanes.teardown.steps import ArtifactMatches
from lanes.text import list_briefly

# These are never build targets. `uv build` writes dist/.gitignore once, and coverage.py names each data file anew.
# The usual glob for those, `.coverage*`, also matches `.coveragerc`.
_NEVER_BUILT = (".gitignore", ".gitkeep", ".DS_Store", "CACHEDIR.TAG", ".coverage", ".coverage.*", ".coveragerc*")
_RECORDS = "outputs"  # The folder in `.lanes` that holds one `_Outputs` file for each job.


class _Outputs(msgspec.Struct):
    """The files in the checkout that one job wrote, in this run or an earlier one."""

    job: str  # The job's LANE/JOB name, without its matrix cell.
    files: frozenset[str]  # A fingerprint of each file's name and version.
    format: int = 1


class PartialBuildCheck:
    """Checks that one job's artifacts are complete, before other jobs receive them.

    `defined_jobs` are the LANE/JOB names of all jobs in the config, and `declared_outputs` are their `artifacts` and
    `junit` globs in the checkout.
    """

    def __init__(
        self, job: PlannedJob, paths: JobPaths, defined_jobs: frozenset[str], declared_outputs: frozenset[str]
    ) -> None:
        self._name = f"{job.lane}/{job.name}"
        self._definition = job.definition
        self._project = paths.project
        self._record_path = paths.state / _RECORDS / f"{job.folder}.json"
        self._defined_jobs = defined_jobs
        self._declared_outputs = declared_outputs

    def record_outputs(self, matches: ArtifactMatches) -> None:
        """Record in `.lanes/outputs` which files in the checkout this job wrote.

        Another job whose `artifacts` globs match those files then knows that they are not a part of its own build.
        """
        if self._definition.workspace_kind != "checkout":
            return
        earlier = _read_record(self._record_path).files
        files = _fingerprints(matches.written)
        if earlier:
            files |= earlier & _fingerprints(matches.unchanged)
        if files == earlier:
            return
        with suppress(OSError):  # Without the record, another job's check fails and asks the user, which is safe.
            self._record_path.parent.mkdir(exist_ok=True)
            with atomic_write(self._record_path) as file:
                file.write(msgspec.json.encode(_Outputs(self._name, files)))

    def refuse_partial_build(self, files: JobFiles, matches: ArtifactMatches) -> None:
        """Raise `JobError` if a file matches the job's `artifacts`, but would not reach the jobs that depend on it.

        That is a link that cannot be copied, or a file that the last attempt did not write. The latter is accepted if
        the job sets `unchanged`, or if the file is an older package, another job's output or tracked by git.
        """
        artifacts = self._definition.artifacts
        missing = matches.not_kept or _behind_links(files, artifacts.paths, matches)
        if missing:
            raise JobError(
                f"the jobs that wait for it would get its artifacts without {list_briefly(missing)}. Only plain files "
                "of the workspace are handed on, so copy what a link leads to (`cp -L`), or narrow the globs in "
                "'artifacts'"
            )
        if not matches.unchanged or artifacts.unchanged is not None:
            return
        if unexplained := self._unexplained_files(matches):
            paths = msgspec.json.encode(list(map(str, artifacts.paths))).decode()
            raise JobError(
                f"the jobs that wait for it would get its artifacts without {list_briefly(sorted(unexplained))}, "
                "which this attempt did not write. If such files are an up-to-date part of the build, write "
                f"`artifacts: {{paths: {paths}, unchanged: keep}}`. If they are leftovers, write "
                "`unchanged: drop` there"
            )

    def _unexplained_files(self, matches: ArtifactMatches) -> set[str]:
        """Return the files that match `artifacts` but were not written, and that may still be a part of the build.

        Older package versions, other jobs' outputs, tracked files and files such as `.gitignore` are left out.
        """
        from lanes.teardown.package_versions import superseded

        names = {name for name in matches.unchanged if not _is_never_built(name)}
        names -= superseded(names, matches.written)
        if names:
            names -= self._outputs_of_other_jobs()
        if names:
            names -= _tracked(self._project, names)
        return names

    def _outputs_of_other_jobs(self) -> set[str]:
        """Return the files that match this job's `artifacts`, but belong to another job.

        That job is either recorded as having written the file, or declares it with a narrower glob.
        """
        definition = self._definition
        written_by_this_job = _read_record(self._record_path).files
        written_by_others = self._fingerprints_recorded_by_other_jobs()
        other_globs = self._declared_outputs.difference(definition.junit)
        narrower = [glob for glob in other_globs if _is_narrower(glob, definition.artifacts.paths)]
        declared_by_others = globs.matches(self._project, narrower, within=self._project)

        # The checkout also explains the files of a copy, except for those that came from the job's caches.
        cache_folders: tuple[str, ...] = ()
        if definition.workspace_kind != "checkout":
            cache_folders = tuple(f"{path.rstrip('/')}/" for path in definition.caches)
        outputs = set()
        for name, stamp in stamps(self._project, definition.artifacts.paths, within=self._project).items():
            version = fingerprint(name, stamp.content)
            if version in written_by_this_job or name.startswith(cache_folders):
                continue
            if version in written_by_others or name in declared_by_others:
                outputs.add(name)
        return outputs

    def _fingerprints_recorded_by_other_jobs(self) -> set[str]:
        fingerprints: set[str] = set()
        for path in self._record_path.parent.glob("*.json"):
            record = _read_record(path)
            # A job that is no longer in the config may be this job under its old name.
            if path != self._record_path and record.job in self._defined_jobs:
                fingerprints |= record.files
        return fingerprints


def _behind_links(files: JobFiles, patterns: Iterable[str], matches: ArtifactMatches) -> list[str]:
    """Return the files that a glob such as `dist/*/*.so` would match, if it followed links out of the workspace."""
    with_wild_folders = [pattern for pattern in patterns if re.search(r"[*?\[].*/", pattern)]
    if not with_wild_folders:
        return []
    return sorted(files.stamps(with_wild_folders).keys() - matches.written.keys() - matches.unchanged.keys())


def _is_never_built(path: str) -> bool:
    return any(fnmatchcase(path.rpartition("/")[2], pattern) for pattern in _NEVER_BUILT)


def _is_narrower(glob: str, job_globs: tuple[str, ...]) -> bool:
    """Return whether `glob` selects a strict subset of one of `job_globs`, as `dist/*.whl` does of `dist/*`."""
    candidate = _without_trailing_wildcards(glob)
    patterns = [_without_trailing_wildcards(job_glob) for job_glob in job_globs]
    if any(fnmatchcase(pattern, candidate) for pattern in patterns):
        return False  # The glob covers all of one of the job's globs.
    return any(fnmatchcase(candidate, pattern) or fnmatchcase(candidate, f"{pattern}/*") for pattern in patterns)


def _without_trailing_wildcards(glob: str) -> str:
    """Return `dist` for `dist/*` and `dist/**`, because a folder stands for its files."""
    return re.sub(r"(/\*+)+$", "", glob)


def _tracked(root: Path, names: Iterable[str]) -> set[str]:
    """Return those of the names that git tracks, or that lead to a tracked file."""
    from lanes.system.git import git, records

    try:
        tracked = set(records(git(root, "ls-files", "-z", "--cached", "--recurse-submodules")))
    except JobError:  # The project is in no repository, or git is not installed.
        return set()
    real_root = root.resolve()
    return {name for name in names if os.path.relpath(os.path.realpath(root / name), real_root) in tracked}


def _fingerprints(files: dict[str, Stamp]) -> frozenset[str]:
    return frozenset(fingerprint(name, stamp.content) for name, stamp in files.items())


def _read_record(path: Path) -> _Outputs:
    """Return a job's record of its outputs, or an empty record if the file is missing or unreadable."""
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.json.decode(path.read_bytes(), type=_Outputs)
        if record.format == 1:
            return record
    return _Outputs("", frozenset())
