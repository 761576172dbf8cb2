"""Digests of files, with an index that saves reading a file again until the kernel says that it has changed."""

import os
import stat
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec

from lanes.system.filesystem import atomic_write
from lanes.system.parallel import map_on_cores

# A digest, and the file's change time, which unlike its modification time cannot be put back.
State = tuple[str, int]

_Index = dict[bytes, str]  # from a file's signature to the digest of its content

_BLOCK = 1 << 20
_CHECKSUM_BYTES = 32
_SIGNATURE = struct.Struct("QQqq")

# File times are coarse, so a file this young could change again without a new time. Git has the same race:
# https://git-scm.com/docs/racy-git
_RACY_NANOSECONDS = 2 * 10**9

# Looking at a file costs a tenth of reading it, so it takes more of them to pay for a process.
_STATS_WORTH_A_FORK = 10_000
_READS_WORTH_A_FORK = 500


Stored = TypeVar("Stored")


class _Summary(msgspec.Struct):
    names: list[bytes] = []  # of the files and folders that it was made from
    change_times: list[int] = []
    digests: dict[str, str] = {}


def digest_of(value: object) -> str:
    """Return a digest of a value, which may hold text that is not valid Unicode."""
    return sha256(ascii(value).encode()).hexdigest()


def signature(status: os.stat_result) -> bytes:
    """Return bytes that differ after any write to the file."""
    return _SIGNATURE.pack(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class Digests:
    """Reads the states of files. Its indexes are in `folder`, and a lost or damaged one only costs time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def states(self, base: Path, names: Iterable[str], index: str = "") -> dict[str, State]:
        """Return the state of each file that exists, by its path from `base`. Raise `OSError` if one is unreadable.

        A digest covers the content and the executable bit, and for a link also its target. Each `base` and `index`
        remembers only the files of its latest call.
        """
        names = list(names)
        if not names:
            return {}
        path = self._folder / digest_of((str(base), index))[:32]
        known = _load(path, _Index)
        folder = os.open(base, os.O_RDONLY)  # This spares the kernel the way there for each file.
        try:
            found = map_on_cores(_indexed_state_reader(known, folder), names, _STATS_WORTH_A_FORK)
            states = {name: state for name, state in zip(names, found, strict=True) if state}
            others = [name for name, state in zip(names, found, strict=True) if not state]
            files = {name: seen for name in others if (seen := _look_at(name, folder))}
            unread = [name for name, seen in files.items() if seen[0] and seen[0] not in known]
            settled_before = self._settled_before() if unread else 0
            digests = map_on_cores(lambda name: _read(name, folder), unread, _READS_WORTH_A_FORK)
            fresh = dict(zip(unread, digests, strict=True))
            if settled := [name for name in unread if files[name][1] < settled_before]:
                present = {seen[0] for name in names if (seen := files.get(name) or _look_at(name, folder))}
                kept = {each: known[each] for each in present & known.keys()}
                _save(path, kept | {files[name][0]: fresh[name] for name in settled})
        finally:
            os.close(folder)
        for name, (file_signature, changed, suffix) in files.items():
            states[name] = (fresh.get(name, known.get(file_signature, "")) + suffix, changed)
        return states

    def of(self, base: Path, names: Iterable[str], index: str = "") -> dict[str, str]:
        """Return what `states` does, without the times."""
        return {name: digest for name, (digest, _) in self.states(base, names, index).items()}

    def summary(self, base: Path, summarize: Callable[[], tuple[list[str], dict[str, str]]]) -> dict[str, str]:
        """Return the digests that `summarize` gives for a large tree, without a walk if nothing in it has changed.

        `summarize` also names every file and folder that it looked at. A folder's time tells of new files in it.
        """
        path = self._folder / digest_of((str(base), "summary"))[:32]
        known = _load(path, _Summary)
        with suppress(OSError, ValueError):
            if known.names and _change_times(base, known.names) == known.change_times:
                return known.digests
        settled_before = self._settled_before()
        looked_at, digests = summarize()
        names = [os.fsencode(name or ".") for name in looked_at]
        with suppress(OSError, UnicodeError):
            change_times = _change_times(base, names)
            if max(change_times) < settled_before:
                _save(path, _Summary(names, change_times, digests))
        return digests

    def _settled_before(self) -> int:
        """Return the change time before which a file may enter an index, by the file system's own clock.

        It is 0 where a program can set that time, as on FAT.
        """
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            clock = self._folder / "clock"
            clock.touch()
            long_ago = 10**18
            os.utime(clock, ns=(long_ago, long_ago))
            now = clock.stat().st_ctime_ns
        except OSError:
            return 0
        return now - _RACY_NANOSECONDS if now > long_ago else 0


def _change_times(base: Path, names: list[bytes]) -> list[int]:
    folder = os.open(base, os.O_RDONLY)
    try:
        return [os.stat(name, dir_fd=folder).st_ctime_ns for name in names]
    finally:
        os.close(folder)


def _indexed_state_reader(known: _Index, folder: int) -> Callable[[str], State | None]:
    """Return a function that gives the state of a regular file that is in the index, and None for anything else.

    It runs for every file of a hit, so it calls no other Python function.
    """
    pack = _SIGNATURE.pack

    def indexed_state(name: str) -> State | None:
        try:
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None
        mode, changed = status.st_mode, status.st_ctime_ns
        digest = known.get(pack(status.st_ino, status.st_size, status.st_mtime_ns, changed))
        if digest is None or not stat.S_ISREG(mode):
            return None
        return (f"{digest}x" if mode & stat.S_IXUSR else digest), changed

    return indexed_state


def _look_at(name: str, folder: int) -> tuple[bytes, int, str] | None:
    """Return a file's signature, its change time and the end of its digest. Only a regular file has a signature."""
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except (FileNotFoundError, NotADirectoryError):
        return None
    mode = status.st_mode
    if stat.S_ISREG(mode):
        return signature(status), status.st_ctime_ns, "x" if mode & stat.S_IXUSR else ""
    if not stat.S_ISLNK(mode):
        return b"", 0, f"kind {stat.S_IFMT(mode)}"
    suffix = f"@{digest_of(os.readlink(name, dir_fd=folder))}"
    with suppress(OSError):  # The link may lead nowhere.
        target = os.stat(name, dir_fd=folder)
        if stat.S_ISREG(target.st_mode):
            executable = "x" if target.st_mode & stat.S_IXUSR else ""
            return signature(target), max(status.st_ctime_ns, target.st_ctime_ns), executable + suffix
    return b"", status.st_ctime_ns, suffix


def _read(name: str, folder: int) -> str:
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder)
    try:
        content = sha256()
        left = os.fstat(descriptor).st_size
        while left > 0 and (block := os.read(descriptor, min(left, _BLOCK))):
            content.update(block)
            left -= len(block)
    finally:
        os.close(descriptor)
    return content.hexdigest()


def _load(path: Path, kind: type[Stored]) -> Stored:
    """Return what `_save` wrote, or an empty value if that is missing or damaged."""
    with suppress(OSError, msgspec.DecodeError):
        data = path.read_bytes()
        checksum, content = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
        if sha256(content).digest() == checksum:
            return msgspec.msgpack.decode(content, type=kind)
    return kind()


def _save(path: Path, value: _Index | _Summary) -> None:
    content = msgspec.msgpack.encode(value)
    with suppress(OSError), atomic_write(path) as file:
        file.write(sha256(content).digest() + content)
