"""Copies a job's `artifacts` into the run folder, and from there to each job that lists it in `needs` or `after`."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache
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

_CHUNK_BYTES = 1 << 16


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

    real_workspace = os.path.join(workspace.resolve(), "")
    real_folder = cache(os.path.realpath)  # Resolving each file's whole path would take longer than copying it.

    @cache
    def make_target_folder(folder: str) -> bool:
        """Create a folder below `target`, unless a link would put it outside the job's folder."""
        if is_inside := (target / folder).resolve().is_relative_to(job_folder.resolve()):
            make_folders(target / folder)
        return is_inside

    not_kept = []
    for name, path in written.items():
        is_link = os.path.islink(path)
        source = os.path.realpath(path) if is_link else os.path.join(real_folder(os.path.dirname(path)), path.name)
        is_inside = source.startswith(real_workspace) and ".git" not in source.split("/")
        is_linked = is_link or (source != real_workspace + name and path.is_relative_to(workspace))
        if not os.path.isfile(source) or (is_linked and not is_inside):
            note(f"{name} was not kept: it is no plain file, nor a link to one inside the workspace")
            not_kept.append(name)
            continue
        if not make_target_folder(os.path.dirname(name)):
            raise JobError(f"a link in $LANES_JOB_DIR would put {name} outside the job's folder")
        copy = os.path.join(target, name)
        with suppress(FileNotFoundError):
            os.unlink(copy)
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
    folders = set()
    for name, path in _plain_files(source).items():
        name_in_result = json_safe(name)
        if name_in_result in left_out:
            continue
        copy = os.path.join(target, name)
        if (folder := os.path.dirname(copy)) not in folders:
            make_folders(Path(folder))
            folders.add(folder)
        shutil.copy2(path, copy)
        # `mask_fields` leaves the path of an artifact alone, so the path is masked here.
        received = _describe(output.masker.clean(f"{subfolder}/{name}"), copy)
        if expected.pop(name_in_result, None) != received.sha256:
            raise JobError(f"{name} has changed since {producer.id} made it")
        output.result.received.append(received)
    if expected:
        raise JobError(f"{next(iter(expected))}, which {producer.id} made, is gone from {source}")


def _plain_files(folder: Path) -> dict[str, str]:
    """Return the regular files below `folder`, by their relative names. No link is followed."""
    if not os.path.isdir(folder) or folder.is_symlink():
        return {}
    entries = globs.files_below(folder)
    return {name: entry.path for name, entry in entries.items() if entry.is_file(follow_symlinks=False)}


def _describe(name: str, path: str) -> Artifact:
    from hashlib import sha256

    digest = sha256()
    with open(path, "rb", buffering=0) as file:  # `file_digest` would clear a large buffer for each small file.
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
        return Artifact(path=name, size=file.tell(), sha256=digest.hexdigest())
