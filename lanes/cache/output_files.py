"""Which files each job has written in the checkout, whether or not it declares them or git ignores them.

The record adds up over runs, because a tool such as make does not write an up-to-date file again.
"""

import os
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from lanes.cache.digests import signature
from lanes.cache.file_kinds import is_tool_cache_folder
from lanes.cache.source_tree import project_top
from lanes.cache.store import store_in
from lanes.engine.job_context import JobContext, RunContext
from lanes.engine.journal import read_journal
from lanes.globs import HOST, Entries, Walk
from lanes.plan.request import PlannedJob
from lanes.run_dir import JOURNAL, is_reported, known_runs
from lanes.system.filesystem import atomic_write, wait_out_timestamp


class _Readable:
    """The disk, less the folders that may not be listed, such as the data of a container. No job writes in those."""

    realpath, isdir, exists = HOST.realpath, HOST.isdir, HOST.exists

    def entries(self, folder: str) -> Entries | None:
        with suppress(PermissionError):
            return HOST.entries(folder)
        return None


def folders_of_lanes(run: RunContext) -> set[str]:
    """Return the real paths of the project's run folders, and of the folder that it publishes to."""
    # What was once given as --out may hold inputs by now.
    folders = [folder for folder in known_runs(run.state) if is_reported(folder) or (folder / JOURNAL).exists()]
    folders = [folder for folder in folders if folder.is_symlink()] + [run.folder]
    publish = run.plan.settings.publish
    if publish and not publish.is_url:
        published = run.plan.root / os.path.expanduser(publish.to)
        # The folder itself may hold more than runs.
        folders += [published / run.id, *published.glob("[0-9]*-[0-9]*-*/")]
    return set(map(os.path.realpath, folders))


def matching(root: Path, globs: Iterable[str], without: Collection[str]) -> set[str]:
    """Return the files that match globs of `artifacts` or `junit`."""
    walks = (Walk(root, glob, skip=_is_not_recorded, without=without, file_system=_Readable()) for glob in globs)
    return {name for walk in walks for name in walk.files}


def written_by(run: RunContext, job: PlannedJob) -> list[str]:
    """Return the paths, from the project's folder, that the job is known to have written."""
    try:
        return sorted(filter(None, os.fsdecode(_record(run, job).read_bytes()).split("\0")))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _record(run: RunContext, job: PlannedJob) -> Path:
    return store_in(run.state).own_folder / "written" / job.folder


class WriteRecorder:
    """Compares the checkout before and after a job.

    What a job beside it writes without declaring it is recorded too, which can only cause a miss.
    """

    def __init__(self, ctx: JobContext) -> None:
        self._ctx = ctx
        self._root = ctx.paths.project.resolve()
        self._top = project_top(self._root)
        self._started = time.time()
        before = self._scan()
        wait_out_timestamp(max((status.st_ctime_ns for status in before.values()), default=1))
        self._before = {name: signature(status) for name, status in before.items()}

    def record(self) -> None:
        ctx, root = self._ctx, self._root
        changed = [name for name, status in self._scan().items() if signature(status) != self._before.get(name)]
        written = {os.path.relpath(self._top / name, root) for name in changed}
        if written and (others := self._declared_by_neighbours()):
            own = ctx.job.definition
            written -= matching(root, others, ()) - matching(root, (*own.artifacts.paths, *own.junit), ())
        earlier = written_by(ctx.run, ctx.job)
        written.update(name for name in earlier if os.path.lexists(root / name))
        if sorted(written) != earlier:
            path = _record(ctx.run, ctx.job)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.write(os.fsencode("\0".join(written)))

    def _declared_by_neighbours(self) -> set[str]:
        """Return the `artifacts` and `junit` globs of the jobs that worked in the checkout while this one did."""
        ctx = self._ctx
        account = read_journal(ctx.paths.run_folder) if ctx.run.plan.declared_outputs else None
        if account is None:
            return set()
        globs: set[str] = set()
        for id in account.began.keys() - ctx.run.plan.with_awaited([ctx.job.id]):
            job, result = ctx.run.plan.jobs[id].definition, account.finished.get(id)
            had_ended = result is not None and account.began[id] + result.seconds < self._started
            if job.workspace_kind == "checkout" and not had_ended:
                globs.update(job.artifacts.paths, job.junit)
        return globs

    def _scan(self) -> dict[str, os.stat_result]:
        without = folders_of_lanes(self._ctx.run)
        walk = Walk(self._top, "**", skip=_is_not_recorded, without=without, enter_runs=True, file_system=_Readable())
        found = {}
        for name in (*walk.files, *walk.links):
            with suppress(FileNotFoundError, NotADirectoryError):  # Another job has just removed it.
                found[name] = os.lstat(f"{self._top}/{name}")
        return found


def _is_not_recorded(folder: str) -> bool:
    """What a job installs in .venv counts as packages."""
    return folder == ".venv" or is_tool_cache_folder(folder)
