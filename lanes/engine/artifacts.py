"""Copies a job's `artifacts` into the run folder, and from there to each job that lists it in `needs` or `after`."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from lanes import globs
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.snapshots import Stamp, written_since
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.results import Artifact, JobResult
from lanes.system.filesystem import make_folders
from lanes.text import json_safe


class ArtifactCollector:
    """Tells which of the files that match a job's `artifacts` globs were written by the job."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._globs = supervisor.job.definition.artifacts.paths
        self.restart()

    def restart(self) -> None:
        """Take a new snapshot of the matching files, so that only those written from now on count as artifacts."""
        if self._globs:
            self._snapshot = self._supervisor.record_snapshot("artifacts", self._globs, confined=True)

    def written(self, stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the file names in `stamps` whose files are new or changed since `restart` was last called."""
        return written_since(self._snapshot, stamps)

    def keep(self, attempt_folder: Path) -> None:
        """Copy the files that an attempt has written to that attempt's folder, before the next attempt starts."""
        if not self._globs:
            return
        supervisor = self._supervisor
        names = self.written(supervisor.executor.stamps(self._globs, confined=True))
        files = supervisor.executor.fetch_files(names)
        target = attempt_folder / "artifacts"
        copy_artifacts(files, supervisor.workspace.root, target, supervisor.paths.folder, supervisor.output.note)


def copy_artifacts(
    written: dict[str, Path], workspace: Path, target: Path, job_folder: Path, note: Callable[[str], None]
) -> list[str]:
    """Copy a job's artifacts into `target`, and return the names of those that could not be copied.

    `written` maps each artifact's relative path to the file on the host. A link is followed only if it leads to a file
    inside the workspace and outside `.git`.
    """
    import shutil

    not_kept = []
    for name, path in written.items():
        source = Path(os.path.realpath(path))
        is_inside = source.is_relative_to(workspace.resolve()) and ".git" not in source.parts
        is_below_link = path.is_relative_to(workspace) and source != workspace.resolve() / name
        is_linked = path.is_symlink() or is_below_link
        if not source.is_file() or (is_linked and not is_inside):
            note(f"{name} was not kept: it is no plain file, nor a link to one inside the workspace")
            not_kept.append(name)
            continue
        copy = target / name
        if not copy.parent.resolve().is_relative_to(job_folder.resolve()):
            raise JobError(f"a link in $LANES_JOB_DIR would put {name} outside the job's folder")
        make_folders(copy.parent)
        copy.unlink(missing_ok=True)
        shutil.copy2(source, copy)
    return not_kept


def list_artifacts(job_folder: Path) -> list[Artifact]:
    """Return the path, size and SHA-256 of each artifact in a job's folder. A secret in a path is not masked here."""
    folder = job_folder / "artifacts"
    return [_describe(name, path) for name, path in _plain_files(folder).items()]


def receive_from(
    producer: JobResult, subfolder: str, left_out: Collection[str], paths: JobPaths, output: JobOutput
) -> None:
    """Copy the artifacts of `producer`, except for `left_out`, to `$LANES_NEEDS/<subfolder>`.

    Raise `JobError` if one is missing or differs from the digest in the producer's result. Each job gets its own
    copies, so that it cannot change what the next job receives.
    """
    import shutil

    source = paths.run_folder / producer.dir / "artifacts"
    target = paths.needs / subfolder
    target.mkdir(parents=True, exist_ok=True)
    expected = {artifact.path: artifact.sha256 for artifact in producer.artifacts if artifact.path not in left_out}
    if not expected:
        return
    for name, path in _plain_files(source).items():
        name_in_result = json_safe(name)
        if name_in_result in left_out:
            continue
        copy = target / name
        make_folders(copy.parent)
        shutil.copy2(path, copy)
        # `mask_fields` leaves the path of an artifact alone, so the path is masked here.
        received = _describe(output.masker.clean(f"{subfolder}/{name}"), copy)
        if expected.pop(name_in_result, None) != received.sha256:
            raise JobError(f"{name} has changed since {producer.id} made it")
        output.result.received.append(received)
    if expected:
        raise JobError(f"{next(iter(expected))}, which {producer.id} made, is gone from {source}")


def _plain_files(folder: Path) -> dict[str, Path]:
    """Return the regular files below `folder`, by their relative names. No link is followed."""
    if not os.path.isdir(folder) or folder.is_symlink():
        return {}
    entries = globs.files_below(folder)
    return {name: Path(entry) for name, entry in entries.items() if entry.is_file(follow_symlinks=False)}


def _describe(name: str, path: Path) -> Artifact:
    from hashlib import file_digest

    with path.open("rb") as file:
        return Artifact(path=name, size=path.stat().st_size, sha256=file_digest(file, "sha256").hexdigest())
