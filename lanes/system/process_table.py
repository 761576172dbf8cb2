"""The process table, for the rare moments when a job has left something running."""

import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import psutil

from lanes.system.processes import send


class Running(NamedTuple):
    pid: int
    born: float  # tells it from a later process with the same number
    parent: int
    session: int
    state: str
    name: str
    program: str
    argv: tuple[str, ...]
    depth: int = 0

    @property
    def identity(self) -> tuple[int, float]:
        return self.pid, self.born

    def matches(self, patterns: Iterable[str]) -> bool:
        """By its name, its program's name or its whole command line."""
        texts = (self.name, os.path.basename(self.program), " ".join(self.argv))
        return any(fnmatchcase(text, pattern) for pattern in patterns for text in texts)


def descendants(prune: Callable[[Running], bool], sessions: Collection[int] = ()) -> list[Running]:
    """Of this process, parents first, less each process that `prune` picks and all below it.

    Where orphans cannot be adopted, the members of `sessions` count as children.
    """
    children: dict[int, list[int]] = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            parent = process.ppid()
            orphan = parent == 1 and sys.platform != "linux" and os.getsid(process.pid) in sessions
            children.setdefault(os.getpid() if orphan else parent, []).append(process.pid)
    found = []
    stack = [(pid, 0) for pid in reversed(children.pop(os.getpid(), []))]
    while stack:
        pid, depth = stack.pop()
        running = describe(pid, depth)
        if running is None or not prune(running):
            found += [running] if running else []
            stack += [(child, depth + 1) for child in reversed(children.pop(pid, []))]
    return found


def describe(pid: int, depth: int) -> Running | None:
    try:
        facts = psutil.Process(pid).as_dict(["create_time", "ppid", "status", "name", "exe", "cmdline", "num_threads"])
        session = os.getsid(pid)
    except (psutil.Error, OSError):
        return None
    # A process whose first thread has ended looks like a zombie while its other threads run on.
    if facts["status"] == psutil.STATUS_ZOMBIE and (facts["num_threads"] or 1) == 1:
        return None
    program, argv = facts["exe"] or "", tuple(facts["cmdline"] or ())
    return Running(
        pid, facts["create_time"], facts["ppid"], session, facts["status"], facts["name"], program, argv, depth
    )


def handles(pid: int, number: int) -> bool | None:
    """Whether the process has a handler for that signal; None where the system does not say."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_bytes().splitlines():
            if line.startswith(b"SigCgt:"):
                return bool(int(line.split()[1], 16) >> (number - 1) & 1)
    return None


def abort(pid: int) -> None:
    """SIGABRT without a core file. It waits a moment, so that two processes' stacks do not mix in one log."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if sys.platform == "linux":
            process.rlimit(psutil.RLIMIT_CORE, (0, 0))
        process.send_signal(signal.SIGABRT)
        deadline = time.monotonic() + 0.2
        while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.005)


def kill_descendants(prune: Callable[[Running], bool], seconds: float = 5) -> None:
    """Until none is left, because a dying process may still fork. Reaps those that were this process's children."""
    killed: set[int] = set()
    deadline = time.monotonic() + seconds
    while (found := descendants(prune)) and time.monotonic() < deadline:
        for process in found:
            send(process.pid, signal.SIGKILL)
            killed.add(process.pid)
        time.sleep(0.01)
    for pid in killed:
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)
