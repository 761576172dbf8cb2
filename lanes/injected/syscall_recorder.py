"""Interprets each intercepted system call, before it runs, as accesses to files."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Callable, Sequence
from functools import partial

from . import syscall_table as table
from .file_accesses import (
    APPEND,
    EXECUTE,
    LIST,
    LOOK,
    LOST_PRIVILEGES,
    NESTED_LISTENER,
    OVERWRITE,
    READ,
    WRITE,
    invalidate_stale_bytecode,
    kind_of_open,
)
from .syscall_filter import FLAG_NEW_LISTENER
from .syscall_paths import AT_FDCWD, Detours, absolute_path, descriptor_path
from .syscall_processes import ProcessTable, Thread
from .syscall_programs import grants_privileges, interpreter_of, is_libuv_ring
from .syscall_sockets import Address
from .syscall_table import CHANGE, CHANGE_ENTRY, NO_FOLLOW

Arguments = Sequence[int]
# A handler returns None to let the call run, or else the call's result, which is a negative errno for a failure.
Handler = Callable[[Thread, Arguments], "int | None"]

_AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 0x100, 0x200, 0x400
_RENAME_NOREPLACE, _RENAME_EXCHANGE = 1, 2
_RESOLVE_IN_ROOT = 0x10
_MAX_INTERPRETERS = 6
_MAX_MOVED_FILES = 20_000
_MAX_MESSAGES, _MMSGHDR_SIZE = 1024, 64


class Recorder:
    """Has a handler for each call in `syscall_table`."""

    def __init__(self, machine: str, processes: ProcessTable) -> None:
        self.denies_privileges = False  # The filter has cost some process its ability to gain privileges.
        self.stop_reason: str | None = None  # Once this is set, calls run unseen, and it is every scope's blind spot.
        self._processes = processes
        self._detours = Detours()
        self.handlers = {number: self._handler(name) for name, number in table.numbers_on(machine).items()}

    def _handler(self, name: str) -> Handler:
        if name in table.ONE_PATH:
            return partial(self._one_path, *table.ONE_PATH[name][1:])
        if name in table.METADATA_CHANGES:
            return partial(self._change_metadata, table.METADATA_CHANGES[name][1])
        if name in table.BLINDING:
            return lambda thread, _: self.add_blind_spot(thread, f"it called {name}, which hides where paths lead")
        handler: Handler = getattr(self, name)
        return handler

    def add_blind_spot(self, thread: Thread, clause: str | None) -> None:
        if clause:
            for scope in self._processes.scopes_of(thread):
                scope.observation.add_blind_spot(clause)

    def _add_interference(self, thread: Thread, clause: str) -> None:
        for scope in self._processes.scopes_of(thread):
            scope.observation.add_interference(clause)

    def _record(self, thread: Thread, path: str | None, kind: int) -> None:
        if path is None:
            return
        self._add(thread, path, kind)
        if not self._detours.names.isdisjoint(path.split("/")):
            direct, passed = self._detours.resolve(path, follows_last=not kind & NO_FOLLOW)
            if direct != path:
                for step in passed:
                    self._add(thread, step, LOOK)
                self._add(thread, absolute_path(thread, AT_FDCWD, os.fsencode(direct)) or direct, kind)

    def _add(self, thread: Thread, path: str, kind: int) -> None:
        process = thread.process
        for scope in self._processes.scopes_of(thread):
            is_other = process.is_other or scope is not process.scope
            if kind & (WRITE | OVERWRITE | APPEND):  # A file can be created only if its folder exists.
                scope.observation.add(path.rpartition("/")[0] or "/", LOOK, is_other)
            scope.observation.add(path, kind & ~NO_FOLLOW, is_other)

    def _path(self, thread: Thread, folder: int, pointer: int) -> str | None:
        """Return the path in a call. An empty one stands for the descriptor's own file."""
        return absolute_path(thread, folder, thread.read_path(pointer))

    def _one_path(self, folder: int | None, pointer: int, kind: int, thread: Thread, arguments: Arguments) -> None:
        if thread.is_paused or thread.process.scope is None:
            return
        # With an empty path, this is a call such as fstat, on a file that was recorded when it was opened.
        if spelled := thread.read_path(arguments[pointer]):
            self._record(
                thread, absolute_path(thread, AT_FDCWD if folder is None else arguments[folder], spelled), kind
            )

    def _change_metadata(self, flags: int, thread: Thread, arguments: Arguments) -> None:
        self._one_path(0, 1, CHANGE_ENTRY if arguments[flags] & _AT_SYMLINK_NOFOLLOW else CHANGE, thread, arguments)

    def unlinkat(self, thread: Thread, arguments: Arguments) -> None:
        self._one_path(0, 1, CHANGE_ENTRY | LIST if arguments[2] & _AT_REMOVEDIR else CHANGE_ENTRY, thread, arguments)

    def open(self, thread: Thread, arguments: Arguments) -> None:
        self.openat(thread, (AT_FDCWD, *arguments))

    def openat(self, thread: Thread, arguments: Arguments) -> None:
        path = self._path(thread, arguments[0], arguments[1])
        if path is None:
            return
        kind = kind_of_open(arguments[2])
        if kind == READ and path.endswith(".pyc"):
            self.add_blind_spot(thread, invalidate_stale_bytecode(path))
        elif path == "/dev/fuse":  # A look at that file system would wait for its server, which waits for an answer.
            self.stop_reason = "it served a FUSE file system"
        self._record(thread, path, kind)

    def openat2(self, thread: Thread, arguments: Arguments) -> None:
        if arguments[2]:
            flags, _, resolve = struct.unpack("QQQ", thread.read(arguments[2], 24))
            if resolve & _RESOLVE_IN_ROOT:
                self.add_blind_spot(thread, "it opened a file with RESOLVE_IN_ROOT, which hides where paths lead")
            self.openat(thread, (arguments[0], arguments[1], flags))

    def getdents64(self, thread: Thread, arguments: Arguments) -> None:
        if self._processes.scopes_of(thread) and (path := descriptor_path(thread, arguments[0])):
            self._add(thread, path, LIST)

    getdents = getdents64

    def execve(self, thread: Thread, arguments: Arguments) -> None:
        self.execveat(thread, (AT_FDCWD, *arguments))

    def execveat(self, thread: Thread, arguments: Arguments) -> None:
        try:
            spelled = thread.read_path(arguments[1])
        finally:
            self._processes.before_exec(thread)
        path = absolute_path(thread, arguments[0], spelled)
        if path is None and (spelled or os.path.exists(f"/proc/{thread.tid}/fd/{arguments[0] & 0xFFFFFFFF}")):
            self.add_blind_spot(thread, "it ran a program that is in no file")
        for _ in range(_MAX_INTERPRETERS):
            if path is None:
                break
            self._record(thread, path, READ | EXECUTE)
            if self.denies_privileges and grants_privileges(path, thread.tid):
                self._add_interference(thread, f"{LOST_PRIVILEGES} ({path})")
            interpreter = interpreter_of(path)
            path = absolute_path(thread, AT_FDCWD, interpreter) if interpreter else None

    def rename(self, thread: Thread, arguments: Arguments) -> None:
        self.renameat2(thread, (AT_FDCWD, arguments[0], AT_FDCWD, arguments[1], 0))

    def renameat(self, thread: Thread, arguments: Arguments) -> None:
        self.renameat2(thread, (*arguments[:4], 0))

    def renameat2(self, thread: Thread, arguments: Arguments) -> None:
        old, new = self._path(thread, *arguments[0:2]), self._path(thread, *arguments[2:4])
        if old is None or new is None:
            return
        if arguments[4] & _RENAME_EXCHANGE:
            self._record(thread, new, READ | CHANGE_ENTRY)
            self._move(thread, new, old, READ | CHANGE_ENTRY)
        elif os.path.isdir(new):  # A folder is replaced only if it is empty.
            self._record(thread, new, CHANGE_ENTRY | LIST)
        self._move(thread, old, new, CHANGE_ENTRY if arguments[4] & _RENAME_NOREPLACE else OVERWRITE | NO_FOLLOW)

    def _move(self, thread: Thread, old: str, new: str, kind_at_new: int) -> None:
        """Record a move as a read of all that is moved, because it may be read under its new name."""
        pending = [""]
        for _ in range(_MAX_MOVED_FILES):
            below = pending.pop()
            if os.path.islink(old + below):
                self._detours.add_link(new + below)
            elif os.path.isdir(old + below):
                pending += [f"{below}/{name}" for name in os.listdir(old + below)]
                self._record(thread, old + below, LIST)
            self._record(thread, old + below, READ | CHANGE_ENTRY)
            self._record(thread, new + below, kind_at_new)
            if not pending:
                return
        self.add_blind_spot(thread, f"it moved {old}, which holds more than {_MAX_MOVED_FILES} files")

    def link(self, thread: Thread, arguments: Arguments) -> None:
        self.linkat(thread, (AT_FDCWD, arguments[0], AT_FDCWD, arguments[1], 0))

    def linkat(self, thread: Thread, arguments: Arguments) -> None:
        old, new = self._path(thread, *arguments[0:2]), self._path(thread, *arguments[2:4])
        if old and new and os.path.islink(old):
            self._detours.add_link(new)
        self._record(thread, old, READ if arguments[4] & _AT_SYMLINK_FOLLOW else READ | NO_FOLLOW)
        self._record(thread, new, CHANGE_ENTRY)

    def symlink(self, thread: Thread, arguments: Arguments) -> None:
        self.symlinkat(thread, (arguments[0], AT_FDCWD, arguments[1]))

    def symlinkat(self, thread: Thread, arguments: Arguments) -> None:
        if path := self._path(thread, arguments[1], arguments[2]):
            self._record(thread, path, CHANGE_ENTRY)
            self._detours.add_link(path)

    def bind(self, thread: Thread, arguments: Arguments) -> None:
        address = Address(thread, *arguments[:3])
        self._record(thread, address.path, CHANGE_ENTRY)
        for scope in self._processes.scopes_of(thread):
            address.bind(scope)

    def connect(self, thread: Thread, arguments: Arguments) -> None:
        address = Address(thread, *arguments[:3])
        self._record(thread, address.path, LOOK)
        for scope in self._processes.scopes_of(thread):
            address.contact(scope)

    def sendto(self, thread: Thread, arguments: Arguments) -> None:
        self.connect(thread, (arguments[0], arguments[4], arguments[5]))

    def sendmsg(self, thread: Thread, arguments: Arguments) -> None:
        if arguments[1]:
            pointer, size = struct.unpack("QI", thread.read(arguments[1], 12))
            if pointer:
                self.connect(thread, (arguments[0], pointer, size))

    def sendmmsg(self, thread: Thread, arguments: Arguments) -> None:
        for index in range(min(arguments[2] & 0xFFFFFFFF, _MAX_MESSAGES)):
            self.sendmsg(thread, (arguments[0], arguments[1] + index * _MMSGHDR_SIZE))

    def io_uring_setup(self, thread: Thread, arguments: Arguments) -> int | None:
        if is_libuv_ring(thread.tid, arguments[0] & 0xFFFFFFFF):
            return -errno.ENOSYS
        self.add_blind_spot(thread, "it used io_uring, which opens files without system calls")
        return None

    def seccomp(self, thread: Thread, arguments: Arguments) -> None:
        if arguments[1] & FLAG_NEW_LISTENER and arguments[2]:  # Without a program, it only asks which flags exist.
            self._add_interference(thread, NESTED_LISTENER)

    def prctl(self, thread: Thread, arguments: Arguments) -> None:
        if arguments[1]:  # The filter passes on only PR_SET_CHILD_SUBREAPER.
            thread.process.adopts_orphans = True
