"""Holds the record of which files some processes have used, whoever has watched them."""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from io import FileIO
from os import scandir as _scandir  # These are bound now, because tests and the watcher of Python calls patch `os`.
from os import stat as _stat
from os import unlink as _unlink
from stat import S_ISREG
from typing import Any, NamedTuple

from .python_calls import LIBRARY_FOLDER, STANDARD_LIBRARY

# These are the kinds of access. One call may combine several with `|`.
LOOK = 1  # The call depends on whether the path exists, and on its metadata or link target.
READ = 2
LIST = 4
WRITE = 8  # The call changes, creates or removes the file.
EXECUTE = 16
OVERWRITE = 32  # The call creates or truncates the file, and does the same whatever was there. This implies WRITE.
APPEND = 64  # The call creates the file or adds to its end, as for a log. This does not count as WRITE.

# Each clause in `Observation.interference` starts with one of these.
LOST_PRIVILEGES = "it ran a program that cannot gain privileges while it is observed"
NESTED_LISTENER = "it installed a seccomp listener, which fails while it is observed"
INTERRUPTED_CALL = "a signal interrupted a system call that was waiting for the observer"

# File times are coarse, so a file this young could change again without a new time: https://git-scm.com/docs/racy-git
RACY_NANOSECONDS = 2 * 10**9
MAX_LINKS = 40  # Linux follows at most this many for one path.
PSEUDO_FOLDERS = ("/proc/", "/sys/", "/dev/")

_MAX_CLAUSES = 200
_TOO_MANY_CLAUSES = "it did more such things than Lanes keeps track of"
_O_DIRECTORY, _O_PATH = getattr(os, "O_DIRECTORY", 0), getattr(os, "O_PATH", 0)
_CACHE_TAGS = (".cpython-", ".pypy", ".graalpy")
# After its magic number, a .pyc file has flags, and its source's mtime and size: https://peps.python.org/pep-0552/
_UNCHECKED_HASH = struct.pack("<I", 1)
_UNFITTING_HEADER = struct.pack("<III", 0, 0, 0xFFFFFFFF)


class Stamp(NamedTuple):
    """The metadata that changes whenever a file does."""

    mode: int  # This is `st_mode`, so it includes the kind of file.
    device: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


def stamp(path: str) -> Stamp | None:
    """Return the stamp of the file that `path` leads to, following links, or None if there is none."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_mode, status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def listing(folder: str) -> list[str] | None:
    """Return the sorted names in a folder, with "/" after each that is or leads to a folder, or None if that fails."""
    try:
        with _scandir(folder) as entries:
            return sorted(entry.name + "/" if _is_folder(entry) else entry.name for entry in entries)
    except (OSError, ValueError):
        return None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # It is a link in a loop, or to a closed folder.
        return False


def kind_of_open(flags: int) -> int:
    """Return the kind of access that opening a file with these flags is."""
    if flags & (_O_PATH | _O_DIRECTORY):  # O_TMPFILE includes O_DIRECTORY.
        return LOOK
    if flags & os.O_CREAT and flags & os.O_EXCL:
        return LOOK | WRITE
    if flags & os.O_TRUNC:
        return OVERWRITE if flags & os.O_CREAT else LOOK | WRITE
    if flags & os.O_WRONLY:
        return APPEND if flags & os.O_CREAT and flags & os.O_APPEND else LOOK | WRITE
    return READ | WRITE if flags & (os.O_RDWR | os.O_CREAT) else READ


def is_pseudo_file(path: str) -> bool:
    """Tell whether an absolute path is in /proc, /sys or /dev. /dev/shm holds ordinary files, so it does not count."""
    return (path + "/").startswith(PSEUDO_FOLDERS) and not path.startswith("/dev/shm/")


class Access:
    """What was done to one path. A call counts even if it failed."""

    __slots__ = ("by_other_process", "first_listing", "first_state", "kinds", "overwritten_first")

    def __init__(
        self,
        first_state: Stamp | None,
        kinds: int = 0,
        overwritten_first: bool = False,
        by_other_process: bool = False,
        first_listing: list[str] | None = None,
    ) -> None:
        self.first_state = first_state  # This was taken before the first call ran. It is None for an absent file.
        self.kinds = kinds
        self.overwritten_first = overwritten_first  # The first call was an OVERWRITE, so the old content is no input.
        self.by_other_process = by_other_process  # A process other than the scope's own has touched the path.
        self.first_listing = first_listing  # This is the folder's `listing` from just before it was first listed.

    @property
    def looked(self) -> bool:
        return bool(self.kinds & LOOK)

    @property
    def read(self) -> bool:
        return bool(self.kinds & READ)

    @property
    def listed(self) -> bool:
        return bool(self.kinds & LIST)

    @property
    def written(self) -> bool:
        return bool(self.kinds & (WRITE | OVERWRITE))

    @property
    def executed(self) -> bool:
        return bool(self.kinds & EXECUTE)

    @property
    def appended(self) -> bool:
        return bool(self.kinds & APPEND)

    @property
    def only_appended(self) -> bool:
        return self.kinds == APPEND

    def __repr__(self) -> str:
        flags = ("looked", "read", "listed", "written", "executed", "appended", "overwritten_first", "by_other_process")
        return f"<Access {' '.join(flag for flag in flags if getattr(self, flag))}>"


class Connection(NamedTuple):
    """A contact with a socket outside the scope."""

    clause: str  # This is in `Observation.blind_spots`. Connections from different commands may share one.
    argv: list[str]
    host: str  # This is an IP address, the path of a Unix socket, or "@" and an abstract name.
    port: int  # This is 0 for a Unix socket.


class Observation:
    """All that was seen of some processes."""

    def __init__(self) -> None:
        # The paths are absolute, and as the process spelled them: links and ".." are not resolved.
        self.accesses: dict[str, Access] = {}
        self.blind_spots: list[str] = []  # Each clause says why `accesses` may be incomplete.
        self.interference: list[str] = []  # Each clause says how observing may have changed the result.
        self.connections: list[Connection] = []

    def add(self, path: str, kind: int, by_other_process: bool = False) -> None:
        """Record an access to an absolute path. Call this before the access happens."""
        access = self.accesses.get(path)
        if access is None:
            if is_pseudo_file(path):
                return
            access = self.accesses[path] = Access(stamp(path), overwritten_first=kind == OVERWRITE)
        elif access.overwritten_first and kind != OVERWRITE and stamp(path) == access.first_state:
            access.overwritten_first = False  # The overwriting call has failed, so this one sees what was there.
        if kind & LIST and not access.kinds & LIST:
            access.first_listing = listing(path)
        access.kinds |= kind
        if by_other_process:
            access.by_other_process = True

    def add_blind_spot(self, clause: str) -> None:
        _add_clause(self.blind_spots, clause)

    def add_connection(self, connection: Connection) -> None:
        self.add_blind_spot(connection.clause)
        if connection not in self.connections:
            if len(self.connections) < _MAX_CLAUSES:
                self.connections.append(connection)
            else:
                self.add_blind_spot(_TOO_MANY_CLAUSES)

    def add_interference(self, clause: str) -> None:
        _add_clause(self.interference, clause)

    def to_json(self) -> list[Any]:
        """Return the observation as data that both `json` and `marshal` can store."""
        accesses = {}
        for path, access in self.accesses.items():
            state = access.first_state and list(access.first_state)
            fields = [access.kinds, access.overwritten_first, access.by_other_process]
            accesses[path] = [state, *fields, access.first_listing]
        connections = [list(connection) for connection in self.connections]
        return [accesses, connections, self.blind_spots, self.interference]

    @classmethod
    def from_json(cls, data: Sequence[Any]) -> Observation:
        observation = cls()
        accesses, connections, observation.blind_spots, observation.interference = data
        observation.connections = list(map(Connection._make, connections))
        for path, (state, *fields) in accesses.items():
            observation.accesses[path] = Access(state and Stamp(*state), *fields)
        return observation


def _add_clause(clauses: list[str], clause: str) -> None:
    if clause not in clauses and len(clauses) >= _MAX_CLAUSES:
        clause = _TOO_MANY_CLAUSES
    if clause not in clauses:
        clauses.append(clause)


def drop_stale_bytecode(path: str) -> str | None:
    """Remove a .pyc file that is about to be imported, if its source may have changed since it was written.

    Python trusts bytecode if the source's size and whole-second mtime match, so a quick edit can run the old code.
    Any other path is left alone. The result is a blind spot's clause if the file had to go and could not be removed.
    """
    try:
        if _newer_source(path):
            _unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        return f"it loaded {path}, which may be stale and cannot be removed"
    return None


def invalidate_stale_bytecode(path: str) -> str | None:
    """Do as `drop_stale_bytecode` does, for a file that some program is about to open, but leave the file in place.

    The program may be `cp -r`, which fails if a file disappears. So the header is changed to one that fits no source.
    """
    source = _newer_source(path)
    if source is None:
        return None
    fitting_header = struct.pack("<III", 0, source.mtime_ns // 10**9 & 0xFFFFFFFF, source.size & 0xFFFFFFFF)
    try:
        with FileIO(path) as file:
            header = file.read(16)[4:]
        if header == fitting_header or header.startswith(_UNCHECKED_HASH):
            with FileIO(path, "r+") as file:
                file.seek(4)
                file.write(_UNFITTING_HEADER)
    except FileNotFoundError:
        pass
    except OSError:
        return f"it read {path}, which may be stale and cannot be changed"
    return None


def _newer_source(path: str) -> Stamp | None:
    """Return the stamp of a project's source file, if `path` is its bytecode and is not newer than its last change."""
    if not path.endswith(".pyc") or path.startswith(STANDARD_LIBRARY) or LIBRARY_FOLDER.search(path):
        return None
    bytecode = stamp(path)
    if bytecode is None or not S_ISREG(bytecode.mode):
        return None
    for source in map(stamp, _possible_sources(path)):
        if source is not None and source.ctime_ns >= bytecode.mtime_ns:
            return source
    return None


def _possible_sources(bytecode: str) -> list[str]:
    folder, _, name = bytecode.rpartition(os.sep)
    tag_start = max(name.rfind(tag) for tag in _CACHE_TAGS)
    parent, _, folder_name = folder.rpartition(os.sep)
    if folder_name == "__pycache__":
        stem = name[:tag_start] if tag_start > 0 else name.partition(".")[0]
        return [f"{parent}{os.sep}{stem}.py"]
    if tag_start <= 0:
        return []
    # With PYTHONPYCACHEPREFIX, the folder is an unknown prefix followed by the source's own folder.
    parts = folder.split(os.sep)
    return [os.sep.join(["", *parts[start:], name[:tag_start] + ".py"]) for start in range(2, len(parts))]
