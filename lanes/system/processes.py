"""Forking and reaping child processes."""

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
    """Undoes what a caller may have left this process with."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # while it is ignored, every child seems to exit with 0
    # A closed stdin or stderr would give its number to the journal, which a fork then replaces.
    while (nothing := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(nothing, True)
    os.close(nothing)
    # A daemon that outlives its job must not hold the caller's pipes and locks.
    with suppress(FileNotFoundError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # the listing's own
                os.set_inheritable(descriptor, descriptor <= 2)


def adopt_orphans(adopt: bool = True) -> None:
    """Makes this process the parent of any descendant whose own parent ends. Only Linux can."""
    if sys.platform == "linux":
        _prctl()(_PR_SET_CHILD_SUBREAPER, int(adopt), 0, 0, 0)


def fork(body: Callable[[], object], close: Sequence[int]) -> int:
    """Runs `body` in a child with a session of its own, out of reach of signals to this process's group.

    The child starts with every signal blocked, until it has its own handlers. It keeps no hold on standard output,
    whose reader may be waiting for the end.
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
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        body()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


@contextmanager
def in_background(chore: Callable[[], object]) -> Iterator[None]:
    """Does it beside the block, in a process of its own."""
    pid = fork(chore, close=())
    try:
        yield
    finally:
        wait_for(pid)


def reap_all() -> Iterator[tuple[int, int]]:
    """Each child that has ended, with its exit code. For slots alone: it would steal any other waiter's result."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def wait_for(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def may_have_descendants() -> bool:
    """A cheap no, which spares a look at the whole process table. Without adoption there is none."""
    if sys.platform != "linux":
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
