"""The JUnit files that one attempt writes."""

from __future__ import annotations

import os
import stat
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from lanes import globs, text
from lanes.engine.snapshots import record_snapshot, written_since
from lanes.engine.supervisor import Supervisor
from lanes.system.filesystem import CLOCK_TICK

if TYPE_CHECKING:
    from lanes.junit.writer import Summary


class JUnitFiles:
    """Make it before the attempt's command starts: files that are there already do not count."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._globs = supervisor.job.definition.junit
        self._snapshots = {
            glob: record_snapshot(supervisor.ctx, "junit", [glob], supervisor.executor.stamps([glob]))
            for glob in self._globs
        }
        self._in_job_folder = supervisor.paths.folder / "junit.xml"
        self._earlier = {self._in_job_folder: _version(self._in_job_folder)}
        self.absent: list[str] = []  # a sentence for each declared glob or path that gave no file

    def files(self) -> dict[str, Path]:
        """By the names that messages call them."""
        supervisor = self._supervisor
        found: dict[str, Path] = {}
        self.absent = []
        for glob, snapshot in self._snapshots.items():
            written = written_since(snapshot, supervisor.executor.stamps([glob]))
            fresh = supervisor.executor.fetch_files([name for name in written if is_report(name, glob)])
            if not supervisor.job.definition.container:
                root, started = supervisor.workspace.root, snapshot.taken
                fresh = {name: fresh[name] for name in fresh if not is_old_behind_a_new_link(root, name, started)}
            found |= fresh
            self.absent += [] if fresh else [self._why_absent(glob)]
        supervisor.executor.fetch(given := supervisor.paths.scratch / f"junit-{supervisor.attempt}.xml")
        found |= self._fresh({"$LANES_JUNIT": given, "$LANES_JOB_DIR/junit.xml": self._in_job_folder})
        reports, flaws = distinct_reports(found)
        self.absent += flaws
        return reports

    def gather(self) -> Summary | None:
        """Writes the job's `junit.xml`. None if the attempt wrote no JUnit."""
        ctx = self._supervisor.ctx
        if not (files := self.files()):
            return None
        from lanes.junit.gather import gather

        summary = gather(
            {ctx.output.masker.clean(name): path for name, path in files.items()},
            self._in_job_folder,
            job=ctx.job.id,
            label=ctx.job.label,
            mask=ctx.output.masker.mask_text if ctx.output.masker else None,
            failed_before=sorted(ctx.paths.folder.glob("attempts/*/junit.xml")),
        )
        for warning in summary.warnings:
            ctx.output.note(warning)
        return summary

    def _fresh(self, files: dict[str, Path]) -> dict[str, Path]:
        """A `chown` or `chmod` counts as a change to an artifact, but makes no old report new."""
        return {name: path for name, path in files.items() if _version(path) != self._earlier.get(path)}

    def _why_absent(self, glob: str) -> str:
        root, cwd = self._supervisor.workspace.root, self._supervisor.job.definition.cwd
        if stale := [name for name in globs.matches(root, [glob]) if is_report(name, glob)]:
            return f"its JUnit is stale: this attempt did not write {text.list_briefly(stale)}"
        if cwd != "." and globs.matches(root / cwd, [glob]):
            return f"no JUnit file matches {glob}. Paths start at the project's folder, not at cwd: write {cwd}/{glob}"
        return f"no JUnit file matches {glob}"


def distinct_reports(found: dict[str, Path]) -> tuple[dict[str, Path], list[str]]:
    """Return each file under one name, and a sentence for each name that leads to no plain file."""
    distinct: dict[str, str] = {}  # a link such as latest.xml must not count its tests twice
    flaws = []
    for name, path in found.items():
        if path.exists() and not path.is_file():  # opening a pipe would block, past any timeout or stop
            flaws.append(f"{name} is no plain file")
        else:
            distinct.setdefault(os.path.realpath(path), name)
    return {name: found[name] for name in distinct.values()}, flaws


def is_old_behind_a_new_link(workspace: Path, name: str, started: float) -> bool:
    """Return whether `name` leads through a link to a file from before the attempt.

    A new link gives an old report a name that no snapshot has seen, so only the clock can tell its age.
    """
    path = workspace.resolve() / name
    if not path.exists() or path.resolve() == path:
        return False
    changed = path.stat().st_ctime_ns
    tick = CLOCK_TICK if changed % 10**9 else 2.0  # some file systems count whole seconds
    return changed / 1e9 < started - tick


def is_report(name: str, glob: str) -> bool:
    """A folder stands for its XML files alone: Surefire writes text files beside them."""
    file, wanted = name.rpartition("/")[2], glob.rpartition("/")[2]
    return file.lower().endswith(".xml") or (wanted != "**" and (file == wanted or fnmatchcase(file, wanted)))


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) and path.exists():
            status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
