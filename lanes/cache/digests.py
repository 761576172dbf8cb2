"""Computes the digests of files. An index on disk avoids reading a file again until its status changes."""

import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from lanes.system.filesystem import atomic_write
from lanes.system.parallel import map_on_cores

# A file's digest and its change time. Unlike the modification time, the change time cannot be set back.
FileState = tuple[str, int]

_Index = dict[bytes, str]  # This maps a file's signature to the digest of its content.
_Stored = TypeVar("_Stored")

_BLOCK_BYTES = 1 << 20
_CHECKSUM_BYTES = 32
_SIGNATURE = struct.Struct("QQqq")

# File times are coarse, so a file this young could change again without a new time. Git has the same race:
# https://git-scm.com/docs/racy-git
_RACY_NANOSECONDS = 2 * 10**9

# Another process pays off only if it gets at least this many files to `stat`, or to read.
_MIN_STATS_PER_PROCESS = 10_000
_MIN_READS_PER_PROCESS = 1000


class _FileStatus(NamedTuple):
    signature: bytes  # This is empty unless the path is a regular file, or a link to one.
    change_time: int
    suffix: str  # This is appended to the content's digest: the executable bit, a link's target, or the file's kind.


class _TreeSummary(msgspec.Struct):
    names: list[bytes] = []  # The files and folders that the digests were computed from.
    change_times: list[int] = []
    digests: dict[str, str] = {}


def digest_of(value: object) -> str:
    """Return a digest of a value's `repr`. The value may hold text that is not valid Unicode."""
    return sha256(ascii(value).encode()).hexdigest()


def file_signature(status: os.stat_result) -> bytes:
    """Return a file's inode, size and times as bytes, which differ after any write to the file."""
    return _SIGNATURE.pack(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Digests:
    """Reads the digests of files, and keeps its indexes in `folder`. A lost or damaged index only costs time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, base: Path, names: Iterable[str], index_name: str = "") -> dict[str, str]:
        """Return the digests that `read_states` finds, without the change times."""
        return {name: digest for name, (digest, _) in self.read_states(base, names, index_name).items()}

    def read_states(self, base: Path, names: Iterable[str], index_name: str = "") -> dict[str, FileState]:
        """Return the state of each file that exists, by its path from `base`. Raise `OSError` if one is unreadable.

        A digest covers the content and the executable bit, and for a link also its target. Each pair of `base` and
        `index_name` has one index, which forgets the files that a later call no longer names.
        """
        names = list(names)
        if not names:
            return {}
        index_file = self._index_file(base, index_name)
        index = _load(index_file, _Index)
        states = {}
        unindexed = {}
        with _open_folder(base) as folder:
            indexed_states = map_on_cores(_indexed_state_reader(index, folder), names, _MIN_STATS_PER_PROCESS)
            for name, state in zip(names, indexed_states, strict=True):
                if state:
                    states[name] = state
                elif status := _read_status(name, folder):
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
        self, names: list[str], statuses: dict[str, _FileStatus], folder: int
    ) -> tuple[dict[str, str], _Index]:
        """Hash these files. Return their digests by name, and index entries for those that are old enough."""
        if not names:
            return {}, {}
        cutoff = self._index_cutoff()
        hashes = map_on_cores(lambda name: _hash_file(name, folder), names, _MIN_READS_PER_PROCESS)
        digests = dict(zip(names, hashes, strict=True))
        entries = {}
        for name, digest in digests.items():
            if statuses[name].change_time < cutoff:
                entries[statuses[name].signature] = digest
        return digests, entries

    def _index_cutoff(self) -> int:
        """Return the time, by the file system's clock, before which a file must have changed to enter an index.

        Return 0, which admits no file, where a program can set a file's change time, as on FAT.
        """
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
        return now - _RACY_NANOSECONDS


@contextmanager
def _open_folder(path: Path) -> Iterator[int]:
    """Yield a descriptor of the folder. With it, the kernel need not resolve the folder's path for every file."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _change_times(base: Path, names: list[bytes]) -> list[int]:
    with _open_folder(base) as folder:
        return [os.stat(name, dir_fd=folder).st_ctime_ns for name in names]


def _entries_in_use(index: _Index, names: list[str], statuses: dict[str, _FileStatus], folder: int) -> _Index:
    """Return the entries of the index that belong to one of these files. `statuses` are those already known."""
    entries = {}
    for name in names:
        status = statuses.get(name) or _read_status(name, folder)
        if status and status.signature in index:
            entries[status.signature] = index[status.signature]
    return entries


def _indexed_state_reader(index: _Index, folder: int) -> Callable[[str], FileState | None]:
    """Return a function that gives the state of a regular file that is in the index, and None for anything else.

    That function runs for every file of a cache hit, so it repeats `file_signature` instead of calling it.
    """
    pack = _SIGNATURE.pack

    def indexed_state(name: str) -> FileState | None:
        try:
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None
        mode = status.st_mode
        change_time = status.st_ctime_ns
        digest = index.get(pack(status.st_ino, status.st_size, status.st_mtime_ns, change_time))
        if digest is None or not stat.S_ISREG(mode):
            return None
        if mode & stat.S_IXUSR:
            digest += "x"
        return digest, change_time

    return indexed_state


def _read_status(name: str, folder: int) -> _FileStatus | None:
    """Return what can be known about a path without reading its content, or None if it does not exist."""
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISREG(status.st_mode):
        return _FileStatus(file_signature(status), status.st_ctime_ns, _executable_suffix(status))
    if not stat.S_ISLNK(status.st_mode):
        return _FileStatus(b"", 0, f"kind {stat.S_IFMT(status.st_mode)}")
    link_suffix = f"@{digest_of(os.readlink(name, dir_fd=folder))}"
    with suppress(OSError):  # The link may be dangling.
        target = os.stat(name, dir_fd=folder)
        if stat.S_ISREG(target.st_mode):
            change_time = max(status.st_ctime_ns, target.st_ctime_ns)
            return _FileStatus(file_signature(target), change_time, _executable_suffix(target) + link_suffix)
    return _FileStatus(b"", status.st_ctime_ns, link_suffix)


def _executable_suffix(status: os.stat_result) -> str:
    return "x" if status.st_mode & stat.S_IXUSR else ""


def _hash_file(name: str, folder: int) -> str:
    """Return the SHA-256 of a file. It cannot hang on a file that keeps growing, or that has just become a pipe."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder)
    try:
        content = sha256()
        remaining = os.fstat(descriptor).st_size
        while remaining > 0 and (block := os.read(descriptor, min(remaining, _BLOCK_BYTES))):
            content.update(block)
            remaining -= len(block)
    finally:
        os.close(descriptor)
    return content.hexdigest()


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
