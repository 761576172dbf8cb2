"""The JUnit files that one attempt writes."""

from __future__ import annotations

import os
import stat
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from lanes import globs, words
from lanes.engine.session import Session

if TYPE_CHECKING:
    from lanes.junit.document import Summary


class Evidence:
    """Make it before the attempt's command starts: files that are there already do not count."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._globs = session.ctx.job.definition.junit
        self._watches = {glob: session.place.watch([glob]) for glob in self._globs}
        self._in_job_folder = session.ctx.folder / "junit.xml"
        present = globs.matches(session.workspace.root, self._globs).values()
        self._earlier = {path: _version(path) for path in (*map(Path, present), self._in_job_folder)}
        self.absent: list[str] = []  # a sentence for each declared glob or path that gave no file

    def files(self) -> dict[str, Path]:
        """By the names that messages call them."""
        session = self._session
        found: dict[str, Path] = {}
        self.absent = []
        for glob, written in self._watches.items():
            fresh = self._fresh({name: path for name, path in written().items() if _is_report(name, glob)})
            found |= fresh
            self.absent += [] if fresh else [self._why_absent(glob)]
        session.place.fetch(given := session.ctx.scratch / f"junit-{session.attempt}.xml")
        found |= self._fresh({"$LANES_JUNIT": given, "$LANES_JOB_DIR/junit.xml": self._in_job_folder})
        distinct: dict[str, str] = {}  # a link such as latest.xml must not count its tests twice
        for name, path in found.items():
            if path.exists() and not path.is_file():  # opening a pipe would block, past any timeout or stop
                self.absent.append(f"{name} is no plain file")
            else:
                distinct.setdefault(os.path.realpath(path), name)
        return {name: found[name] for name in distinct.values()}

    def gather(self) -> Summary | None:
        """Writes the job's `junit.xml`. None if the attempt wrote no JUnit."""
        ctx = self._session.ctx
        if not (files := self.files()):
            return None
        from lanes.junit.gather import gather

        summary = gather(
            {ctx.clean(name): path for name, path in files.items()},
            self._in_job_folder,
            job=ctx.job.id,
            label=ctx.job.label,
            mask=ctx.masker.mask_text if ctx.masker else None,
            failed_before=sorted(ctx.folder.glob("attempts/*/junit.xml")),
        )
        for warning in summary.warnings:
            ctx.note(warning)
        return summary

    def _fresh(self, files: dict[str, Path]) -> dict[str, Path]:
        """A `chown` or `chmod` counts as a change to an artifact, but makes no old report new."""
        return {name: path for name, path in files.items() if _version(path) != self._earlier.get(path)}

    def _why_absent(self, glob: str) -> str:
        root, cwd = self._session.workspace.root, self._session.ctx.job.definition.cwd
        if stale := [name for name in globs.matches(root, [glob]) if _is_report(name, glob)]:
            return f"its JUnit is stale: this attempt did not write {words.some(stale)}"
        if cwd != "." and globs.matches(root / cwd, [glob]):
            return f"no JUnit file matches {glob}. Paths start at the project's folder, not at cwd: write {cwd}/{glob}"
        return f"no JUnit file matches {glob}"


def _is_report(name: str, glob: str) -> bool:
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
