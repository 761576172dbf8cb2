"""Computes the digests of files. An index on disk avoids reading a file again until its status changes."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec

from lanes.injected.file_accesses import RACY_NANOSECONDS
from lanes.system.file_status import EXECUTABLE_SUFFIX, FileStatus, file_signature, hash_file, read_status
from lanes.system.filesystem import atomic_write
from lanes.system.parallel import map_on_cores
from lanes.system.value_digest import digest_of

# A file's digest and its change time. Unlike the modification time, the change time cannot be set back.
FileState = tuple[str, int]

_Index = dict[bytes, str]  # This maps a file's signature to the digest of its content.
_Stored = TypeVar("_Stored")

_CHECKSUM_BYTES = 32

# Another process pays off only if it gets at least this many files to `stat`, or to read.
_MIN_STATS_PER_PROCESS = 10_000
_MIN_READS_PER_PROCESS = 1000


class _TreeSummary(msgspec.Struct):
    """The digests of a large tree, with the change times that show whether they are still valid."""

    names: list[bytes] = []  # The files and folders that the digests were computed from.
    change_times: list[int] = []
    digests: dict[str, str] = {}


class Digests:
    """Reads the digests of files, and keeps its indexes in `folder`. A lost or damaged index only costs time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, base: Path, names: Iterable[str], index_name: str = "") -> dict[str, str]:
        """Return the digests that `read_states` finds, without the change times."""
        return {name: digest for name, (digest, _) in self.read_states(base, names, index_name).items()}

    def read_states(self, base: Path, names: Iterable[str], index_name: str = "") -> dict[str, FileState]:
        """Return the digest and change time of each named file that exists. Raise `OSError` if one is unreadable.

        The names are paths from `base`.

        A digest covers the content and the executable bit, and for a link also its target. Each pair of `base` and
        `index_name` has one index, which forgets the files that a later call no longer names.
        """
        names = list(names)
        if not names:
            return {}
        index_file = self._index_file(base, index_name)
        index = _load(index_file, _Index)
        states = {}
        unindexed = {}  # These are new and changed files, and all paths that are not regular files, such as links.
        with _open_folder(base) as folder:
            indexed_states = map_on_cores(partial(_indexed_state, index, folder), names, _MIN_STATS_PER_PROCESS)
            for name, state in zip(names, indexed_states, strict=True):
                if state:
                    states[name] = state
                elif status := read_status(name, folder):
                    unindexed[name] = status

            unread = [name for name, status in unindexed.items() if status.signature and status.signature not in index]
            new_digests, new_entries = self._read_contents(unread, unindexed, folder)
            if new_entries:
                _save(index_file, _entries_in_use(index, names, unindexed, folder) | new_entries)
        for name, status in unindexed.items():
            content_digest = new_digests.get(name) or index.get(status.signature, "")
            states[name] = (content_digest + status.suffix, status.change_time)
        return states

    def read_tree(self, base: Path, summarize: Callable[[], tuple[list[str], dict[str, str]]]) -> dict[str, str]:
        """Return the digests that `summarize` computes for a large tree. Reuse the last ones if nothing has changed.

        `summarize` returns the paths of all the files and folders that it looked at, and the digests. A new file is
        noticed because it changes the time of its folder.
        """
        summary_file = self._index_file(base, "summary")
        stored = _load(summary_file, _TreeSummary)
        with suppress(OSError, ValueError):
            if stored.names and _change_times(base, stored.names) == stored.change_times:
                return stored.digests
        cutoff = self._index_cutoff()
        paths, digests = summarize()
        names = [os.fsencode(path or ".") for path in paths]
        with suppress(OSError, UnicodeError):
            change_times = _change_times(base, names)
            if max(change_times) < cutoff:
                _save(summary_file, _TreeSummary(names, change_times, digests))
        return digests

    def _index_file(self, base: Path, index_name: str) -> Path:
        return self._folder / digest_of((str(base), index_name))[:32]

    def _read_contents(
        self, names: list[str], statuses: dict[str, FileStatus], folder: int
    ) -> tuple[dict[str, str], _Index]:
        """Hash these files, and return their digests by name and the entries to add to the index.

        A file that changed in the last two seconds gets no entry, because it could change again without a new
        timestamp.
        """
        if not names:
            return {}, {}
        cutoff = self._index_cutoff()
        hashes = map_on_cores(lambda name: hash_file(name, folder), names, _MIN_READS_PER_PROCESS)
        digests = dict(zip(names, hashes, strict=True))
        entries = {}
        for name, digest in digests.items():
            if statuses[name].change_time < cutoff:
                entries[statuses[name].signature] = digest
        return digests, entries

    def _index_cutoff(self) -> int:
        """Return a time shortly before now, by the file system's clock. Only files last changed before it are indexed.

        Return 0, which admits no file, where a program can set a file's change time, as on FAT.
        """
        # Setting a file's other times moves its change time to now, unless the file system has no true change time.
        long_ago = 10**18
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            clock = self._folder / "clock"
            clock.touch()
            os.utime(clock, ns=(long_ago, long_ago))
            now = clock.stat().st_ctime_ns
        except OSError:
            return 0
        if now <= long_ago:
            return 0
        return now - RACY_NANOSECONDS


@contextmanager
def _open_folder(path: Path) -> Iterator[int]:
    """Yield a descriptor of the folder. With it, the kernel need not resolve the folder's path for every file."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _change_times(base: Path, names: list[bytes]) -> list[int]:
    """Return the change time of each path from `base`. Raise `OSError` if one of them is gone."""
    with _open_folder(base) as folder:
        return [os.stat(name, dir_fd=folder).st_ctime_ns for name in names]


def _entries_in_use(index: _Index, names: list[str], statuses: dict[str, FileStatus], folder: int) -> _Index:
    """Return the index without the entries that match none of the named files as they are now.

    `statuses` holds the statuses that have been read already.
    """
    entries = {}
    for name in names:
        status = statuses.get(name) or read_status(name, folder)
        if status and status.signature in index:
            entries[status.signature] = index[status.signature]
    return entries


def _indexed_state(index: _Index, folder: int, name: str) -> FileState | None:
    """Return the state of a regular file that is in the index, and None for anything else.

    This runs for every file of a cache hit. It takes a third less time than going through `read_status`.
    """
    try:
        status = os.lstat(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    digest = index.get(file_signature(status))
    if digest is None or not stat.S_ISREG(status.st_mode):
        return None
    if status.st_mode & stat.S_IXUSR:
        digest += EXECUTABLE_SUFFIX
    return digest, status.st_ctime_ns


def _load(path: Path, kind: type[_Stored]) -> _Stored:
    """Return what `_save` wrote, or an empty value if that is missing or damaged."""
    with suppress(OSError, msgspec.DecodeError):
        data = memoryview(path.read_bytes())
        content = data[_CHECKSUM_BYTES:]
        if sha256(content).digest() == data[:_CHECKSUM_BYTES]:
            return msgspec.msgpack.decode(content, type=kind)
    return kind()


def _save(path: Path, value: _Index | _TreeSummary) -> None:
    """Write the value after its checksum. A failure is ignored, because a missing index only costs time."""
    content = msgspec.msgpack.encode(value)
    with suppress(OSError), atomic_write(path) as file:
        file.write(sha256(content).digest() + content)
