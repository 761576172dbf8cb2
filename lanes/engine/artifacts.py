"""Files that a job keeps, and those that it gets from the jobs that it waits for."""

import os
from collections.abc import Callable
from pathlib import Path

from lanes import globs
from lanes.engine.context import JobContext
from lanes.engine.session import Session
from lanes.errors import JobError
from lanes.results import Artifact
from lanes.system.files import make_folders


class ArtifactCollector:
    """Watches a job's `artifacts` globs, and copies the files that the job writes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._job = session.ctx.job.definition
        self.restart()

    def restart(self) -> None:
        """Count only the files that are written from now on."""
        paths = self._job.artifacts.paths
        self._written: Callable[[], dict[str, Path]] = self._session.place.watch(paths) if paths else dict

    def keep(self, folder: Path) -> None:
        """Copy the files into `folder`, which is the job's own or that of an earlier attempt."""
        ctx, paths = self._session.ctx, self._job.artifacts.paths
        if written := self._written():
            keep(written, self._session.workspace.root, folder / "artifacts", ctx.folder, ctx.note)
        elif paths and folder == ctx.folder and ctx.result.attempts:
            hint = "" if self._job.cwd == "." else ". Paths start at the project's folder, not at cwd"
            ctx.note(f"it wrote no file that matches its artifacts: {', '.join(paths)}{hint}")


def keep(
    written: dict[str, Path], workspace: Path, target: Path, job_folder: Path, note: Callable[[str], None]
) -> None:
    """Copies each file. A link is followed only to a file inside the workspace."""
    import shutil

    for name, path in written.items():
        source = Path(os.path.realpath(path))
        inside = source.is_relative_to(workspace.resolve()) and ".git" not in source.parts
        linked = path.is_symlink() or (path.is_relative_to(workspace) and source != workspace.resolve() / name)
        if not source.is_file() or (linked and not inside):
            note(f"{name} was not kept: it is no plain file, nor a link to one inside the workspace")
            continue
        copy = target / name
        if not copy.parent.resolve().is_relative_to(job_folder.resolve()):
            raise JobError(f"a link in $LANES_JOB_DIR would put {name} outside the job's folder")
        make_folders(copy.parent)
        copy.unlink(missing_ok=True)
        shutil.copy2(source, copy)


def listed(job_folder: Path, clean: Callable[[str], str]) -> list[Artifact]:
    folder = job_folder / "artifacts"
    found = globs.files_below(folder) if os.path.isdir(folder) and not folder.is_symlink() else {}
    files = {name: Path(entry) for name, entry in found.items() if entry.is_file(follow_symlinks=False)}
    return [_describe(clean(name), path) for name, path in files.items()]


def receive(ctx: JobContext) -> None:
    """Fills `$LANES_NEEDS` with copies, so that no job can change the bytes that the next one gets."""
    import shutil

    for result in ctx.needed:
        name = ctx.job.needs_layout[result.id]
        source, target = ctx.run.folder / result.dir / "artifacts", ctx.scratch / "needs" / name
        target.mkdir(parents=True, exist_ok=True)
        made = {artifact.path: artifact.sha256 for artifact in result.artifacts}
        for path, entry in (globs.files_below(source) if made else {}).items():
            if entry.is_file(follow_symlinks=False):
                make_folders((target / path).parent)
                received = _describe(ctx.clean(f"{name}/{path}"), Path(shutil.copy2(entry, target / path)))
                if made.pop(ctx.clean(path), None) != received.sha256:
                    raise JobError(f"{path} has changed since {result.id} made it")
                ctx.result.received.append(received)
        if made:
            raise JobError(f"{next(iter(made))}, which {result.id} made, is gone from {source}")


def _describe(name: str, path: Path) -> Artifact:
    from hashlib import file_digest

    with path.open("rb") as file:
        return Artifact(path=name, size=path.stat().st_size, sha256=file_digest(file, "sha256").hexdigest())
