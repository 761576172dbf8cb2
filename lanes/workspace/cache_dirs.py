"""Implements a job's `caches` on the host: folders that are kept from run to run in `.lanes/caches`."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from lanes.config.model.cache_paths import in_project
from lanes.errors import JobError, LanesError
from lanes.globs import files_below
from lanes.system.filesystem import remove_tree, try_lock, wait_for_lock
from lanes.text import checksum, safe_name

_HOME_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")


class CacheFolder(Struct, frozen=True):
    """One cache on the host, as `lanes caches` lists it."""

    # The folder on disk that holds the cached files. `lanes caches --json` shows it as "name", like a volume's name.
    folder: str = field(name="name")
    job: str
    path: str  # The path as the job's `caches` gives it.
    size: int
    kind: str = "folder"  # `lanes caches` lists environments and wheels in the same form.


def _unique_folder_name(text: str) -> str:
    return f"{safe_name(text)}-{checksum(text)}"


class JobCaches:
    """The caches of one job or matrix cell.

    Each cache is a folder that holds the cached files in `content`, and the files `job` and `path`, which say whose
    cache it is.
    """

    def __init__(self, state: Path, job: str, paths: Sequence[str]) -> None:
        self._folder = state / "caches" / _unique_folder_name(job)
        self._job = job
        self._paths = paths
        self._moved: dict[Path, Path] = {}  # Where `attach` has moved each `content` folder.

    def lock(self, on_wait: Callable[[], None]) -> int:
        """Wait until no other run uses this job's caches, and return the descriptor that holds the lock."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return wait_for_lock(self._folder / "lock", on_wait)

    def attach(self, root: Path, home: Path, link_home: bool) -> None:
        """Make each cache appear at its path below the workspace `root` or below the job's `home`.

        A cache in the workspace is moved there, because venv and npm refuse a symbolic link or replace it. A cache in
        the home is linked if `link_home` is set, and otherwise moved too.
        """
        for path in self._paths:
            base = root if in_project(path) else home
            target = base / path.removeprefix("~/")
            if not Path(os.path.realpath(target)).is_relative_to(base.resolve()) or target.is_symlink():
                raise JobError(f"the cache {path} is a link, or lies behind one that leaves the copy. Name a folder.")
            if target.is_file():
                raise JobError(f"the cache {path} is a file. Name a folder.")
            content = self._content(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            if link_home and base is home:
                target.symlink_to(content)
                continue
            if target.exists():
                _overlay(target, content)
            _move(content, target)
            self._moved[content] = target

    def touch_patched_files(self, top: Path, patched: Iterable[Path]) -> None:
        """Set the modification time to now for each file that this run or an earlier run has patched.

        Once a patch is dropped, its file has its old time again. Make would then keep what it built from the patched
        file.
        """
        markers = self._folder / "patched"
        for name in patched:
            markers.mkdir(parents=True, exist_ok=True)
            (markers / checksum(str(name))).write_bytes(bytes(name))
        for marker in markers.glob("*"):
            with suppress(FileNotFoundError, NotADirectoryError):
                os.utime(top / os.fsdecode(marker.read_bytes()), follow_symlinks=False)

    def record_workspace_path(self, root: Path) -> bool:
        """Store the path of the job's temporary folder, and return whether existing caches were last used at another.

        The path changes with `TMPDIR`, and when the project is moved.
        """
        marker = self._folder / "worked-in"
        moved = marker.exists() and marker.read_bytes() != bytes(root) and any(self._folder.glob("*/content"))
        marker.write_bytes(bytes(root))
        return moved

    def detach(self) -> None:
        """Move the caches that `attach` moved back into `.lanes/caches`."""
        for content, target in self._moved.items():
            if target.is_dir() and not target.is_symlink():
                _move(target, content)

    def stored_paths(self) -> list[Path]:
        """Return the files and folders that hold the job's present caches between runs. Some may not exist."""
        if not self._paths:
            return []
        names = [*map(_unique_folder_name, self._paths), "patched", "worked-in"]
        return [self._folder / name for name in names]

    def _content(self, path: str) -> Path:
        """Return the folder that holds a cache's files, and create it if this is the cache's first use."""
        folder = self._folder / _unique_folder_name(path)
        (folder / "content").mkdir(parents=True, exist_ok=True)
        (folder / "job").write_bytes(os.fsencode(self._job))
        (folder / "path").write_bytes(os.fsencode(path))
        return folder / "content"


def _move(source: Path, target: Path) -> None:
    """Replace the folder `target` with `source`.

    Between file systems this is a copy. If it is interrupted, neither path holds half a cache.
    """
    leaving = source.with_name(f".{source.name}.moving")
    arriving = target.with_name(f".{target.name}.moving")
    for leftover in (leaving, arriving):
        remove_tree(leftover)
    source.rename(leaving)
    shutil.move(leaving, arriving)
    remove_tree(target)
    arriving.rename(target)


def _overlay(fresh: Path, cached: Path) -> None:
    """Move the project's `fresh` files into the `cached` folder, replacing those of an earlier run."""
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
    """Create a stand-in home folder, `mirror`, with a link to everything in the `real` home except the `caches`.

    The `caches` are paths relative to the home. The job's own cache folders are put in their place later.
    """
    mirror.mkdir()
    if not real.is_dir():
        return
    for entry in real.iterdir():
        below = [cache.relative_to(entry.name) for cache in caches if cache.parts[0] == entry.name]
        if not below:
            (mirror / entry.name).symlink_to(entry)
        elif Path() not in below:  # The entry is not a cache itself, but holds one.
            mirror_home(entry, mirror / entry.name, below)


def home_variables(env: dict[str, str], real: Path, home: Path) -> dict[str, str]:
    """Return the variables that make a job use `home` instead of the `real` home.

    Those are `HOME`, and each XDG variable, such as XDG_CACHE_HOME, that points into the real home.
    """
    variables = {}
    for name in _HOME_VARIABLES:
        if name in env and Path(env[name]).is_relative_to(real):
            variables[name] = str(home / Path(env[name]).relative_to(real))
    variables["HOME"] = str(home)
    return variables


def caches(state: Path) -> Iterator[CacheFolder]:
    """Yield each cache that the project's `.lanes` folder holds, with its size in bytes."""
    for path in sorted(state.glob("caches/*/*/path")):
        job = path.with_name("job")
        content = path.with_name("content")
        yield CacheFolder(str(content), os.fsdecode(job.read_bytes()), os.fsdecode(path.read_bytes()), size_of(content))


def size_of(folder: Path) -> int:
    """Return the total size of the files below a folder, in bytes."""
    size = 0
    for entry in files_below(folder).values():
        with suppress(FileNotFoundError):  # A running job has moved or removed the file.
            size += entry.stat(follow_symlinks=False).st_size
    return size


def clear(cache: CacheFolder) -> None:
    """Delete a cache. Raises `LanesError` if its job is running."""
    folder = Path(cache.folder).parent
    lock = try_lock(folder.with_name("lock"))
    if lock is None:
        raise LanesError(f"{cache.job} is running and uses {cache.path}. Clear it when the job has ended.")
    try:
        remove_tree(folder)
    finally:
        os.close(lock)
