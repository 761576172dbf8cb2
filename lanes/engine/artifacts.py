"""Files that a job keeps, and those that it gets from the jobs that it waits for."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from lanes import globs
from lanes.engine.job_context import JobContext
from lanes.engine.mask_files import artifacts_to_leave_out
from lanes.engine.snapshots import Stamp, record_snapshot, written_since
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.results import Artifact, JobResult
from lanes.system.filesystem import make_folders


class ArtifactCollector:
    """Watches a job's `artifacts` globs for the files that an attempt writes."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._globs = supervisor.job.definition.artifacts.paths
        self.restart()

    def restart(self) -> None:
        """Count only the files that are written from now on."""
        if self._globs:
            self._snapshot = record_snapshot(self._supervisor.ctx, "artifacts", self._globs, self._stamps())

    def written(self, stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the names among `stamps` that were written since the last restart."""
        return written_since(self._snapshot, stamps)

    def keep(self, folder: Path) -> None:
        """Copy the files that an attempt has written to that attempt's folder, before the next one starts."""
        if self._globs:
            supervisor = self._supervisor
            copies = supervisor.executor.fetch_files(self.written(self._stamps()))
            keep(
                copies, supervisor.workspace.root, folder / "artifacts", supervisor.paths.folder, supervisor.output.note
            )

    def _stamps(self) -> dict[str, Stamp]:
        return self._supervisor.executor.stamps(self._globs, confined=True)


def keep(
    written: dict[str, Path], workspace: Path, target: Path, job_folder: Path, note: Callable[[str], None]
) -> list[str]:
    """Copy each file, and return the names that were not kept. A link is followed only to a file in the workspace."""
    import shutil

    not_kept = []
    for name, path in written.items():
        source = Path(os.path.realpath(path))
        inside = source.is_relative_to(workspace.resolve()) and ".git" not in source.parts
        linked = path.is_symlink() or (path.is_relative_to(workspace) and source != workspace.resolve() / name)
        if not source.is_file() or (linked and not inside):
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


def listed(job_folder: Path) -> list[Artifact]:
    """Return the artifacts in a job's folder. Their names are not yet fit for a report."""
    if not os.path.exists(f"{job_folder}/artifacts"):  # every job asks, and pathlib is slow
        return []
    return [_describe(name, path) for name, path in _plain_files(job_folder / "artifacts").items()]


def receive(ctx: JobContext) -> None:
    """Fill `$LANES_NEEDS` with copies, so that no job can change the bytes that the next one gets."""
    for producer in ctx.needed:
        _receive_from(ctx, producer)


def _receive_from(ctx: JobContext, producer: JobResult) -> None:
    import shutil

    folder = ctx.job.needs_layout[producer.id]
    source, target = ctx.paths.run_folder / producer.dir / "artifacts", ctx.paths.scratch / "needs" / folder
    target.mkdir(parents=True, exist_ok=True)
    left_out = artifacts_to_leave_out(ctx, producer)
    due = {artifact.path: artifact.sha256 for artifact in producer.artifacts if artifact.path not in left_out}
    for name, path in (_plain_files(source) if due else {}).items():
        listed_name = name.encode(errors="backslashreplace").decode()
        if listed_name in left_out:
            continue
        make_folders((target / name).parent)
        received = _describe(ctx.output.masker.clean(f"{folder}/{name}"), Path(shutil.copy2(path, target / name)))
        if due.pop(listed_name, None) != received.sha256:
            raise JobError(f"{name} has changed since {producer.id} made it")
        ctx.output.result.received.append(received)
    if due:
        raise JobError(f"{next(iter(due))}, which {producer.id} made, is gone from {source}")


def _plain_files(folder: Path) -> dict[str, Path]:
    found = globs.files_below(folder) if os.path.isdir(folder) and not folder.is_symlink() else {}
    return {name: Path(entry) for name, entry in found.items() if entry.is_file(follow_symlinks=False)}


def _describe(name: str, path: Path) -> Artifact:
    from hashlib import file_digest

    with path.open("rb") as file:
        return Artifact(path=name, size=path.stat().st_size, sha256=file_digest(file, "sha256").hexdigest())
