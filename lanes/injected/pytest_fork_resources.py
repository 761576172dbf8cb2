"""Lists what a Linux process holds that a forked child would share with it, or would lack."""

from __future__ import annotations

import fcntl
import os
import posix
import signal
import stat
import sys
import threading
import time
import warnings
from collections.abc import Collection, Hashable, Iterator
from contextlib import suppress

_STATELESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/pts/")
# The allocator of pyarrow, which pandas imports, works without this thread in a forked child.
_OPTIONAL_THREADS = ("jemalloc_bg_thd",)
_THREAD_EXIT_POLLS = 10


def held_resources() -> dict[Hashable, str]:
    """Return the open files, shared memory and child processes, each with a clause such as "a socket was opened"."""
    return dict((*_child_processes(), *_open_files(), *_shared_memory()))


def file_key(descriptor: int) -> Hashable:
    """Return the key of an open file in `held_resources`. Duplicates of a descriptor have the same key."""
    status = os.fstat(descriptor)
    if stat.S_IFMT(status.st_mode) and not os.readlink(f"/proc/self/fd/{descriptor}").startswith("anon_inode:"):
        return (status.st_dev, status.st_ino)
    return ("descriptor", descriptor)  # Event queues and their kin all have one inode.


def lost_in_fork(idle_threads: Collection[threading.Thread]) -> str | None:
    """Return a clause about a thread or a timer that a forked child would lack, or None. It needs no idle thread."""
    if any(signal.getitimer(timer)[0] for timer in (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)):
        return "a timer was set at import"
    allowed = 1 + len(idle_threads)
    if len(sys._current_frames()) > allowed or (_count_threads() > allowed and _threads_outlive_a_fork(allowed)):
        return "a thread was started at import"
    return None


def _open_files() -> Iterator[tuple[Hashable, str]]:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # One descriptor was that of the listing itself.
            if description := _describe_file(descriptor):
                yield file_key(descriptor), description


def _describe_file(descriptor: int) -> str | None:
    """Return a clause about an open file, or None if processes can share it without noticing each other."""
    target = os.readlink(f"/proc/self/fd/{descriptor}")
    mode = os.fstat(descriptor).st_mode
    if target == "anon_inode:[eventpoll]":
        return "an event loop was created"
    if stat.S_ISSOCK(mode):
        return "a socket was opened"
    if stat.S_ISFIFO(mode):
        return "a pipe was opened"
    if stat.S_ISDIR(mode) or (stat.S_ISCHR(mode) and target.startswith(_STATELESS_DEVICES)):
        return None
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    if flags & os.O_APPEND and flags & os.O_ACCMODE == os.O_WRONLY:  # Its offset is never used.
        return None
    return f"the file {target} was left open"


def _shared_memory() -> Iterator[tuple[Hashable, str]]:
    with open("/proc/self/maps", "rb") as mappings:
        for line in mappings:
            addresses, permissions, _ = line.split(b" ", 2)
            if permissions.endswith(b"s") and b"w" in permissions:
                yield addresses, "shared memory was mapped"


def _child_processes() -> Iterator[tuple[Hashable, str]]:
    """Yield the children. One that has ended counts until it is waited for, since a fork cannot get its exit code."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            os.waitid(os.P_PID, int(process), os.WEXITED | os.WNOHANG | os.WNOWAIT)
            yield ("process", process), "a process was started"


def _count_threads() -> int:
    """Return the number of threads that the kernel knows of. `threading` misses those of native libraries."""
    count = 0
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm", errors="replace") as name:
            count += name.read().strip() not in _OPTIONAL_THREADS
    return count


def _threads_outlive_a_fork(allowed: int) -> bool:
    """Fork once, and return whether more than `allowed` threads remain.

    A pool that is made for forking, such as that of OpenBLAS, ends its threads before each fork, and starts new ones
    when it is next used.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python 3.12 warns about a fork with threads.
            child = os.fork()
    except OSError:
        return True
    if child == 0:
        posix._exit(0)  # coverage.py may have replaced `os._exit` with a function that saves its data.
    with suppress(ChildProcessError):  # The project ignores SIGCHLD.
        os.waitpid(child, 0)
    for _ in range(_THREAD_EXIT_POLLS):  # The kernel lists a thread for a moment after it has been joined.
        if _count_threads() <= allowed:
            return False
        time.sleep(0.002)
    return True
