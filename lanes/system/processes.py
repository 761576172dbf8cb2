"""Forks, signals and reaps child processes."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36


@cache
def _prctl() -> Any:
    import ctypes

    return ctypes.CDLL(None).prctl


def reset_inherited_state() -> None:
    """Undo three harmful things that Lanes may inherit from the process that started it.

    This restores the default action of SIGCHLD, opens /dev/null in place of a closed standard stream, and keeps all
    other open descriptors from being passed on to the programs that Lanes starts.
    """
    # While SIGCHLD is ignored, every child seems to exit with 0.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # If a standard stream were closed, the journal could get its descriptor number, which `fork` overwrites.
    while (null_device := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(null_device, True)
    os.close(null_device)
    # A daemon that outlives its job must not hold the caller's pipes and locks.
    with suppress(FileNotFoundError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # The descriptor that `listdir` used is in the list, but is closed by now.
                os.set_inheritable(descriptor, descriptor <= 2)


def adopt_orphans(adopt: bool = True) -> None:
    """Make this process the parent of any descendant whose own parent ends. Outside Linux, do nothing."""
    if sys.platform == "linux":
        _prctl()(_PR_SET_CHILD_SUBREAPER, int(adopt), 0, 0, 0)


def fork(body: Callable[[], object], close: Sequence[int]) -> int:
    """Run `body` in a child process that has a session of its own, and return the child's id.

    Signals to the parent's process group do not reach the child. It starts with every signal blocked, so that it can
    install its own handlers first. It closes the descriptors in `close`, and its standard input and output are
    /dev/null, because a reader of the parent's output may be waiting for the end of that pipe.
    """
    parent = os.getpid()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if pid := os.fork():
            return pid
    finally:
        if os.getpid() == parent:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for descriptor in close:
            os.close(descriptor)
        null_device = os.open(os.devnull, os.O_RDWR)
        os.dup2(null_device, 0)
        os.dup2(null_device, 1)
        body()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


@contextmanager
def in_background(task: Callable[[], object]) -> Iterator[None]:
    """Run `task` in a child process while the block runs, and wait for the child when the block ends."""
    pid = fork(task, close=())
    try:
        yield
    finally:
        wait_for(pid)


def reap_all() -> Iterator[tuple[int, int]]:
    """Reap each child that has ended, and yield its id and its exit code.

    Only a slot process may call this, because it also takes the exit codes that other code is waiting for.
    """
    with suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            yield pid, os.waitstatus_to_exitcode(status)


def wait_for(pid: int) -> int:
    """Wait for a child to end, and return its exit code, which is negative for a signal."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def may_have_descendants(other_than: int | None = None) -> bool:
    """Return False if this process certainly has no descendants, without scanning the process table.

    The child `other_than`, which must have no children of its own, does not count.

    This relies on `adopt_orphans`, so outside Linux it always returns True.
    """
    if sys.platform != "linux":
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    if other_than is None:
        return True
    try:
        children = [_read_children(thread) for thread in os.listdir("/proc/self/task")]
    except OSError:  # A kernel may be built without these lists.
        return True
    return " ".join(children).split() != [str(other_than)]


def _read_children(thread: str) -> str:
    with open(f"/proc/self/task/{thread}/children") as file:
        return file.read()


def send(pid: int, number: int) -> None:
    """Send a signal, and ignore the error if the process has ended or belongs to another user."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def signal_name(number: int) -> str:
    """Return a name such as "SIGTERM", or "signal 40" for a number that has no name."""
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
