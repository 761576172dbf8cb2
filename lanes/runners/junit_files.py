"""Finds the JUnit files that one attempt wrote, and refuses those that an earlier run left."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from lanes import globs, text
from lanes.engine.snapshots import written_since
from lanes.engine.supervisor import Supervisor
from lanes.system.filesystem import timestamp_resolution

if TYPE_CHECKING:
    from lanes.junit.writer import Summary


class JUnitFiles:
    """Finds the JUnit files that one attempt wrote.

    They match the job's `junit` globs or `more_globs`, or are at `$LANES_JUNIT` or `$LANES_JOB_DIR/junit.xml`.

    Create it before the attempt's command starts, because files that exist at that moment do not count.
    """

    def __init__(self, supervisor: Supervisor, more_globs: Iterable[str] = ()) -> None:
        self._supervisor = supervisor
        patterns = dict.fromkeys([*supervisor.job.definition.junit, *more_globs])
        self._snapshots = {glob: supervisor.record_snapshot("junit", [glob]) for glob in patterns}
        self._job_junit = supervisor.paths.folder / "junit.xml"
        self._job_junit_version = _file_version(self._job_junit)
        self.absent: list[str] = []  # `files` puts a sentence here for each glob or path that gave no usable file.

    def files(self) -> dict[str, Path]:
        """Return the host path of each file that the attempt wrote, keyed by the name that messages use for it."""
        supervisor = self._supervisor
        candidates: dict[str, Path] = {}
        self.absent = []
        for glob in self._snapshots:
            written = self._fetch_written(glob)
            if not written:
                self.absent.append(self._explain_absence(glob))
            candidates |= written
        lanes_junit = supervisor.paths.scratch / f"junit-{supervisor.attempt}.xml"
        supervisor.executor.fetch(lanes_junit)
        if _file_version(lanes_junit) is not None:
            candidates["$LANES_JUNIT"] = lanes_junit
        if _file_version(self._job_junit) != self._job_junit_version:
            candidates["$LANES_JOB_DIR/junit.xml"] = self._job_junit
        reports, problems = distinct_reports(candidates)
        self.absent += problems
        return reports

    def gather(self) -> Summary | None:
        """Combine the attempt's files into the job's `junit.xml`, and summarise it. Return None if there are none."""
        files = self.files()
        if not files:
            return None
        from lanes.junit.gather import gather

        supervisor = self._supervisor
        masker = supervisor.output.masker
        summary = gather(
            {masker.clean(name): path for name, path in files.items()},
            self._job_junit,
            job=supervisor.job.id,
            label=supervisor.job.label,
            mask=masker.mask_text if masker else None,
            failed_before=sorted(supervisor.paths.folder.glob("attempts/*/junit.xml")),
        )
        for warning in summary.warnings:
            supervisor.output.note(warning)
        return summary

    def _fetch_written(self, glob: str) -> dict[str, Path]:
        """Return a host path for each report that matches the glob and that the attempt wrote."""
        executor = self._supervisor.executor
        snapshot = self._snapshots[glob]
        written = written_since(snapshot, executor.stamps([glob]))
        files = executor.fetch_files([name for name in written if is_report(name, glob)])
        if executor.works_on_copy:
            return files
        root = self._supervisor.workspace.root
        return {name: path for name, path in files.items() if not is_old_behind_a_new_link(root, name, snapshot.taken)}

    def _explain_absence(self, glob: str) -> str:
        root = self._supervisor.workspace.root
        cwd = self._supervisor.job.definition.cwd
        if stale := [name for name in globs.matches(root, [glob]) if is_report(name, glob)]:
            return f"its JUnit is stale: this attempt did not write {text.list_briefly(stale)}"
        if cwd != "." and globs.matches(root / cwd, [glob]):
            return f"no JUnit file matches {glob}. Paths start at the project's folder, not at cwd: write {cwd}/{glob}"
        return f"no JUnit file matches {glob}"


def distinct_reports(candidates: dict[str, Path]) -> tuple[dict[str, Path], list[str]]:
    """Return the files without those that are the same file under a second name, and a list of problems.

    A name that leads to something other than a regular file is left out too, and is such a problem.

    A link such as latest.xml must not count its tests twice. Opening a named pipe would block, past any timeout.
    """
    name_by_real_path: dict[str, str] = {}
    problems = []
    for name, path in candidates.items():
        if path.exists() and not path.is_file():
            problems.append(f"{name} is no plain file")
        else:
            name_by_real_path.setdefault(os.path.realpath(path), name)
    return {name: candidates[name] for name in name_by_real_path.values()}, problems


def is_old_behind_a_new_link(workspace: Path, name: str, started: float) -> bool:
    """Return whether `name` leads through a link to a file that was last changed before the time `started`.

    A new link gives an old report a name that no snapshot has seen, so only the clock can tell its age.
    """
    path = workspace.resolve() / name
    if not path.exists() or path.resolve() == path:
        return False
    changed = path.stat().st_ctime_ns
    return changed / 1e9 < started - timestamp_resolution(changed)


def is_report(name: str, glob: str) -> bool:
    """Return whether a file that `glob` matched is to be read as JUnit.

    It is if its name ends in .xml, or matches the glob's last component. So a glob that names a folder stands only
    for the XML files in it, and not for the text files that Surefire writes beside them.
    """
    file_name = name.rpartition("/")[2]
    pattern = glob.rpartition("/")[2]
    if file_name.lower().endswith(".xml"):
        return True
    return pattern != "**" and (file_name == pattern or fnmatchcase(file_name, pattern))


def _file_version(path: Path) -> tuple[int, int, int] | None:
    """Return values that change when the file is written, or None if it does not exist.

    The change time is left out, because a `chown` or `chmod` must not make an old report look new.
    """
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) and path.exists():
            status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
