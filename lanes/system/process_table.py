"""Reads the host's process table through psutil.

Importing psutil is slow, so callers import this module only when a process may still be running.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import NamedTuple

import psutil

from lanes.injected.sandbox_launcher import INIT_NAME as SANDBOX_INIT
from lanes.system.processes import send


class Running(NamedTuple):
    """A process on the host that has not ended."""

    pid: int
    created: float
    parent: int
    session: int
    state: str
    name: str
    program: str  # The path of its executable, or "" if that cannot be read.
    argv: tuple[str, ...]
    depth: int = 0  # This is 0 for a child of the current process, 1 for a grandchild, and so on.

    @property
    def identity(self) -> tuple[int, float]:
        """A value that tells this process from a later one with the same id."""
        return self.pid, self.created

    @property
    def is_observer(self) -> bool:
        """Whether the process observes system calls. It ends by itself, and to end it would break what it observes."""
        from lanes.injected.syscall_messages import SUPERVISOR_NAME

        return self.name == SUPERVISOR_NAME

    @property
    def is_sandbox_init(self) -> bool:
        """Whether the process is the first of a sandbox's PID namespace.

        It ends by itself, after the others. To kill it would also kill those that `keep_processes` spares.
        """
        if self.name != SANDBOX_INIT:
            return False
        ids = _ids_by_namespace(self.pid)
        return ids[-1:] == [b"1"] and len(ids) == len(_ids_by_namespace(os.getpid())) + 1

    def matches(self, patterns: Iterable[str]) -> bool:
        """Return whether a pattern matches the process's name, its executable's name or its whole command line."""
        texts = (self.name, os.path.basename(self.program), " ".join(self.argv))
        return any(fnmatchcase(text, pattern) for text, pattern in product(texts, patterns))


def descendants(prune: Callable[[Running], bool], sessions: Collection[int] = ()) -> list[Running]:
    """Return the descendants of the current process, each before its children.

    A process for which `prune` is true is left out, together with its own descendants. Outside Linux, where orphans
    cannot be adopted, an orphan that belongs to one of `sessions` counts as a child.
    """
    children: dict[int, list[int]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            parent = process.ppid()
            if parent == 1 and sys.platform != "linux" and os.getsid(process.pid) in sessions:
                parent = os.getpid()
            children.setdefault(parent, []).append(process.pid)
    processes = []
    pending = [(pid, 0) for pid in reversed(children.pop(os.getpid(), []))]
    while pending:
        pid, depth = pending.pop()
        running = describe(pid, depth)
        if running and not running.is_sandbox_init:
            if prune(running):
                continue
            processes.append(running)
        for child in reversed(children.pop(pid, [])):
            pending.append((child, depth + 1))
    return processes


def describe(pid: int, depth: int) -> Running | None:
    """Return the facts about a process, or None if it has ended."""
    try:
        facts = psutil.Process(pid).as_dict(["create_time", "ppid", "status", "name", "exe", "cmdline", "num_threads"])
        session = os.getsid(pid)
    except (psutil.Error, OSError):
        return None
    # A process whose first thread has ended looks like a zombie while its other threads run on.
    if facts["status"] == psutil.STATUS_ZOMBIE and (facts["num_threads"] or 1) == 1:
        return None
    return Running(
        pid=pid,
        created=facts["create_time"],
        parent=facts["ppid"],
        session=session,
        state=facts["status"],
        name=facts["name"],
        program=facts["exe"] or "",
        argv=tuple(facts["cmdline"] or ()),
        depth=depth,
    )


def handles(pid: int, number: int) -> bool | None:
    """Return whether the process has a handler for the signal, or None if the system does not tell."""
    caught_signals = _status_values(pid, b"SigCgt:")
    if not caught_signals:
        return None
    return bool(int(caught_signals[0], 16) >> (number - 1) & 1)


def _ids_by_namespace(pid: int) -> list[bytes]:
    """Return a process's id in each PID namespace that it belongs to, with the innermost last."""
    return _status_values(pid, b"NSpid:")


def _status_values(pid: int, label: bytes) -> list[bytes]:
    """Return the values on one line of a process's status in /proc, or none if the system does not tell."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_bytes().splitlines():
            if line.startswith(label):
                return line.split()[1:]
    return []


def abort(pid: int) -> None:
    """Send SIGABRT to a process, and wait a moment for it to end.

    The wait keeps the stacks of two processes from mixing in one log. On Linux, core files are turned off first,
    because one would hold the job's secrets.
    """
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if sys.platform == "linux":
            process.rlimit(psutil.RLIMIT_CORE, (0, 0))
        process.send_signal(signal.SIGABRT)
        deadline = time.monotonic() + 0.2
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.005)


def kill_descendants_of(pid: int, seconds: float = 5) -> None:
    """Kill the descendants of any process. Repeat that for up to `seconds`, because a dying process may still fork."""
    deadline = time.monotonic() + seconds
    with suppress(psutil.Error):
        while time.monotonic() < deadline:
            survivors = [child.pid for child in psutil.Process(pid).children(recursive=True) if describe(child.pid, 0)]
            if not survivors:
                return
            for survivor in survivors:
                send(survivor, signal.SIGKILL)
            time.sleep(0.01)


def kill_descendants(prune: Callable[[Running], bool], seconds: float = 5) -> None:
    """Kill the descendants of the current process, and reap those that were its children.

    A process for which `prune` returns true is spared, together with its own descendants.

    The kill is repeated for up to `seconds` until none is left, because a dying process may still fork.
    """
    killed: set[int] = set()
    deadline = time.monotonic() + seconds
    while (survivors := descendants(prune)) and time.monotonic() < deadline:
        for process in survivors:
            send(process.pid, signal.SIGKILL)
            killed.add(process.pid)
        time.sleep(0.01)
    for pid in killed:
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)
