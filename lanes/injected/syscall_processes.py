"""Tracks the observed threads and processes, and decides for which scopes their calls count.

Forks are not intercepted, because a signal could then make one fail, which no shell expects. A process is placed by its
ancestry when it makes its first call, or when an ancestor begins or ends a scope.
"""

from __future__ import annotations

import os
from time import monotonic

from .file_accesses import Observation
from .syscall_memory import open_memory, read_proc_file, status_field

PATH_MAX = 4096

# A thread that has been quiet for this long is identified again. No system goes through all its process ids so fast.
_TRUST_SECONDS = 0.02
_FIRST_SWEEP_SIZE = 128
_ADDRESS_MASK = (1 << 56) - 1  # On aarch64, a pointer's top byte may hold a tag.
# These are positions in /proc/PID/stat, counted from the field after the name.
_PARENT, _START_TIME = 1, 19


class Scope:
    """An observation in the making."""

    def __init__(self, is_open: bool = True) -> None:
        self.observation = Observation()
        self.is_open = is_open
        self.endpoints: set[object] = set()  # `syscall_sockets` keeps the scope's own sockets and addresses here.


class Process:
    def __init__(self, pid: int, start_time: bytes, scope: Scope | None) -> None:
        self.pid = pid
        self.start_time = start_time
        self.scope = scope  # With None, its calls are not recorded. With a closed scope, they count for every open one.
        self.is_other = True  # It is not the scope's own process.
        self.adopts_orphans = False
        self.memory = -1

    def forget_memory(self) -> None:
        if self.memory >= 0:
            os.close(self.memory)
            self.memory = -1


class Thread:
    def __init__(self, tid: int, start_time: bytes, process: Process) -> None:
        self.tid = tid
        self.start_time = start_time
        self.process = process
        self.trusted_until = 0.0
        self.is_paused = False
        self.earlier_pauses: list[bool] = []
        self.last_marker = (0, 0)  # This is the serial number of its last command, and the answer.

    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes of the thread's memory."""
        process = self.process
        if process.memory >= 0:
            data = os.pread(process.memory, size, address & _ADDRESS_MASK)
            if data or not size:
                return data
            process.forget_memory()
        process.memory = open_memory(self.tid)
        return os.pread(process.memory, size, address & _ADDRESS_MASK)

    def read_path(self, address: int) -> bytes:
        """Return the string at an address. It is empty for a null pointer, and for a path that the kernel refuses."""
        if not address:
            return b""
        path, end, _ = self.read(address, 256).partition(b"\0")
        if not end:
            path, end, _ = self.read(address, PATH_MAX).partition(b"\0")
            if not end and len(path) < PATH_MAX:
                raise OSError("the path has no end")
        return path if end else b""


class ProcessTable:
    def __init__(self) -> None:
        self.outermost = Scope()  # This holds all that happens outside the scopes that processes begin.
        self.open_scopes = [self.outermost]
        self._unknown = Scope(is_open=False)
        self._threads: dict[int, Thread] = {}
        self._processes: dict[int, Process] = {}
        self._sweep_size = _FIRST_SWEEP_SIZE

    def thread(self, tid: int) -> Thread:
        thread = self._threads.get(tid)
        now = monotonic()
        if thread is None or now > thread.trusted_until:
            start_time = _stat_fields(tid)[_START_TIME]
            if thread is None or thread.start_time != start_time:
                if len(self._threads) >= self._sweep_size:
                    self._sweep()
                process = self._process(int(status_field(tid, b"Tgid")))
                thread = self._threads[tid] = Thread(tid, start_time, process)
        thread.trusted_until = now + _TRUST_SECONDS
        return thread

    def scopes_of(self, thread: Thread) -> list[Scope]:
        """Return the scopes for which the thread's calls count now."""
        scope = thread.process.scope
        if scope is None or thread.is_paused:
            return []
        return [scope] if scope.is_open else self.open_scopes

    def add_root(self, pid: int) -> None:
        """Register a process that has installed the filter."""
        self._forget_process(pid)
        process = self._processes[pid] = Process(pid, _stat_fields(pid)[_START_TIME], self.outermost)
        process.is_other = False

    def before_exec(self, thread: Thread) -> None:
        """Forget what an exec replaces. After a vfork, the old memory would stay readable, as the parent's."""
        thread.process.forget_memory()
        for survivor in (thread, self._threads.get(thread.process.pid, thread)):  # It takes the first thread's id.
            survivor.is_paused = False
            survivor.earlier_pauses.clear()
            survivor.last_marker = (0, 0)

    def begin_scope(self, process: Process) -> None:
        self._place_children(process)
        self._close_own_scope(process)
        process.scope = Scope()
        process.is_other = False
        self.open_scopes.append(process.scope)

    def end_scope(self, process: Process) -> Observation | None:
        """Close the scope that the process has begun and return its observation, or return None if there is none."""
        self._place_children(process)
        scope = self._close_own_scope(process)
        if scope is None:
            return None
        process.scope = None
        observation, scope.observation = scope.observation, Observation()
        return observation

    def _close_own_scope(self, process: Process) -> Scope | None:
        scope = process.scope
        if scope is None or scope is self.outermost or process.is_other or not scope.is_open:
            return None
        scope.is_open = False
        self.open_scopes.remove(scope)
        return scope

    def _process(self, pid: int) -> Process:
        fields = _stat_fields(pid)
        process = self._processes.get(pid)
        if process is None or process.start_time != fields[_START_TIME]:
            self._forget_process(pid)
            process = self._processes[pid] = Process(pid, fields[_START_TIME], self._inherited_scope(fields))
        return process

    def _inherited_scope(self, fields: list[bytes]) -> Scope | None:
        while parent := int(fields[_PARENT]):
            try:
                child_start_time, fields = fields[_START_TIME], _stat_fields(parent)
            except OSError:
                break
            if int(fields[_START_TIME]) > int(child_start_time):
                break  # The parent has just ended, and another process has its id.
            ancestor = self._processes.get(parent)
            if ancestor and ancestor.start_time == fields[_START_TIME]:
                return self._unknown if ancestor.adopts_orphans else ancestor.scope
        return self._unknown

    def _place_children(self, process: Process) -> None:
        """Give each child the scope that the process is about to leave."""
        for child in _children(process.pid):
            try:
                self._process(child)
            except (FileNotFoundError, ProcessLookupError):
                continue

    def _forget_process(self, pid: int) -> None:
        process = self._processes.pop(pid, None)
        if process:
            process.forget_memory()
            self._close_own_scope(process)

    def _sweep(self) -> None:
        """Forget the threads and processes that have ended, since each process holds a descriptor."""
        self._threads = {tid: thread for tid, thread in self._threads.items() if os.path.exists(f"/proc/{tid}")}
        for pid in list(self._processes):
            if not os.path.exists(f"/proc/{pid}"):
                self._forget_process(pid)
        self._sweep_size = len(self._threads) + _FIRST_SWEEP_SIZE


def start_time_of(pid: int) -> bytes | None:
    """Return a value that tells a running process from a later one with its id, or None if it has ended."""
    try:
        fields = _stat_fields(pid)
    except OSError:
        return None
    return None if fields[0] == b"Z" else fields[_START_TIME]


def _stat_fields(pid: int) -> list[bytes]:
    fields = read_proc_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        raise ProcessLookupError(pid)
    return fields


def _children(pid: int) -> list[int]:
    children: list[int] = []
    try:
        for tid in os.listdir(f"/proc/{pid}/task"):
            children += map(int, read_proc_file(f"/proc/{pid}/task/{tid}/children").split())
    except OSError:  # A thread has just ended, or the kernel was built without these files.
        for other in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                if int(_stat_fields(other)[_PARENT]) == pid:
                    children.append(other)
            except OSError:
                continue
    return children
