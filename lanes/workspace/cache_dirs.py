"""`caches` on the host: folders that each cell keeps from run to run, below `.lanes/caches`."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from lanes.config.model.patch import in_project
from lanes.errors import JobError, LanesError
from lanes.globs import files_below
from lanes.system.filesystem import remove_tree, try_lock, wait_for_lock
from lanes.text import checksum, safe_name

_HOME_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


class CacheFolder(Struct, frozen=True):
    name: str  # the folder that holds it
    job: str
    path: str  # as it was typed
    size: int


def _distinct(text: str) -> str:
    return f"{safe_name(text)}-{checksum(text)}"


class CellCaches:
    """One cell's set. Each cache is a folder with its `job`, its `path` and its `content`."""

    def __init__(self, state: Path, job: str, paths: Sequence[str]) -> None:
        self._folder = state / "caches" / _distinct(job)
        self._job = job
        self._paths = paths
        self._lent: dict[Path, Path] = {}  # for each content that was moved out, where it is now

    def claim(self, on_wait: Callable[[], None]) -> int:
        """The descriptor of its lock. Two runs of one cell take turns."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return wait_for_lock(self._folder / "lock", on_wait)

    def lend(self, root: Path, home: Path, link_home: bool) -> None:
        """Puts each in its place. One in the project is moved there: venv and npm refuse a link, or replace it."""
        for path in self._paths:
            base = root if in_project(path) else home
            place = base / path.removeprefix("~/")
            if not Path(os.path.realpath(place)).is_relative_to(base.resolve()) or place.is_symlink():
                raise JobError(f"the cache {path} is a link, or lies behind one that leaves the copy. Name a folder.")
            if place.is_file():
                raise JobError(f"the cache {path} is a file. Name a folder.")
            content = self._content(path)
            place.parent.mkdir(parents=True, exist_ok=True)
            if link_home and base is home:
                place.symlink_to(content)
                continue
            if place.exists():
                _overlay(place, content)
            _move(content, place)
            self._lent[content] = place

    def renew_once_patched(self, top: Path, patched: Iterable[Path]) -> None:
        """A file whose patch was dropped has its old time again, so make would keep what it built from the patch."""
        marks = self._folder / "patched"
        for name in patched:
            marks.mkdir(parents=True, exist_ok=True)
            (marks / checksum(str(name))).write_bytes(bytes(name))
        for mark in marks.glob("*"):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.utime(top / os.fsdecode(mark.read_bytes()), follow_symlinks=False)

    def has_moved_to(self, root: Path) -> bool:
        """Whether the cell last worked elsewhere, as after a change of TMPDIR or a move of the project."""
        mark = self._folder / "worked-in"
        moved = mark.exists() and mark.read_bytes() != bytes(root) and any(self._folder.glob("*/content"))
        mark.write_bytes(bytes(root))
        return moved

    def take_back(self) -> None:
        for content, place in self._lent.items():
            if place.is_dir() and not place.is_symlink():
                _move(place, content)

    def _content(self, path: str) -> Path:
        folder = self._folder / _distinct(path)
        (folder / "content").mkdir(parents=True, exist_ok=True)
        (folder / "job").write_bytes(os.fsencode(self._job))
        (folder / "path").write_bytes(os.fsencode(path))
        return folder / "content"


def _move(source: Path, target: Path) -> None:
    """Between file systems this is a copy. If that is cut short, neither name holds half a cache."""
    leaving, arriving = (path.with_name(f".{path.name}.moving") for path in (source, target))
    for leftover in (leaving, arriving):
        remove_tree(leftover)
    source.rename(leaving)
    shutil.move(leaving, arriving)
    remove_tree(target)
    arriving.rename(target)


def _overlay(fresh: Path, cached: Path) -> None:
    """The project's own files win over those of an earlier run."""
    pending = list(fresh.iterdir())
    while pending:
        entry = pending.pop()
        old = cached / entry.relative_to(fresh)
        if all(path.is_dir() and not path.is_symlink() for path in (entry, old)):
            pending += entry.iterdir()
        else:
            remove_tree(old)
            shutil.move(entry, old)


def mirror_home(real: Path, mirror: Path, caches: Sequence[Path]) -> None:
    """Fills `mirror` with links to everything in `real` but the caches, whose paths are relative to it."""
    mirror.mkdir()
    for entry in real.iterdir() if real.is_dir() else ():
        below = [cache.relative_to(entry.name) for cache in caches if cache.parts[0] == entry.name]
        if not below:
            (mirror / entry.name).symlink_to(entry)
        elif Path() not in below:
            mirror_home(entry, mirror / entry.name, below)


def home_variables(env: dict[str, str], real: Path, home: Path) -> dict[str, str]:
    """HOME, and the variables that would lead a tool past it."""
    folders = {name: Path(env[name]) for name in _HOME_VARIABLES if name in env}
    moved = {name: home / folder.relative_to(real) for name, folder in folders.items() if folder.is_relative_to(real)}
    return {name: str(folder) for name, folder in {**moved, "HOME": home}.items()}


def caches(state: Path) -> Iterator[CacheFolder]:
    for path in sorted(state.glob("caches/*/*/path")):
        job, content = path.with_name("job"), path.with_name("content")
        size = 0
        for entry in files_below(content).values():
            with suppress(FileNotFoundError):  # a job is using it
                size += entry.stat(follow_symlinks=False).st_size
        yield CacheFolder(str(content), os.fsdecode(job.read_bytes()), os.fsdecode(path.read_bytes()), size)


def clear(cache: CacheFolder) -> None:
    folder = Path(cache.name).parent
    lock = try_lock(folder.with_name("lock"))
    if lock is None:
        raise LanesError(f"{cache.job} is running and uses {cache.path}. Clear it when the job has ended.")
    try:
        remove_tree(folder)
    finally:
        os.close(lock)
