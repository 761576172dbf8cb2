"""Finds the processes that want the keyboard, such as a debugger or a pager, in the session of one command."""

import os
import signal

from lanes.system.foreground import RESUME_SUSPENDED
from lanes.system.process_table import Running, descendants
from lanes.system.processes import send
from lanes.system.pseudo_terminal import PseudoTerminal
from lanes.system.terminal_waiters import is_stopped_by_terminal, polls_for_input

_PYTEST = ("pytest", "py.test")
_PAGERS = ("less", "more", "most")


def interrupt_debugger(session: int) -> None:
    """Send SIGINT to the process that is being debugged and to its children, but not to what started it.

    Nox and tox would end their command on SIGINT. The debugged process is taken to be the innermost pytest. Without
    one, each process that has no child gets the signal.
    """
    processes = _processes_of(session)
    pytests = [process for process in processes if any(os.path.basename(word) in _PYTEST for word in process.argv)]
    if pytests:
        targets = {max(pytests, key=lambda process: process.depth).pid}
        for process in processes:  # Each process is listed after its parent.
            if process.parent in targets:
                targets.add(process.pid)
    else:
        targets = {process.pid for process in processes} - {process.parent for process in processes}
    for pid in targets:
        send(pid, signal.SIGINT)


def has_pager(session: int) -> bool:
    """Return whether a pager, such as `less`, is running in the session."""
    return any(os.path.basename(process.program) in _PAGERS for process in _processes_of(session))


def find_hidden_readers(pty: PseudoTerminal) -> None:
    """Make `pty.is_being_read` notice a process that waits for input in epoll, or was suspended for reading it."""
    session = pty.session()
    pids = [process.pid for process in _processes_of(session)]
    pty.is_polled = any(polls_for_input(pid, pty.path) for pid in pids)
    if session and any(map(is_stopped_by_terminal, pids)):
        send(session, RESUME_SUSPENDED)


def _processes_of(session: int) -> list[Running]:
    return descendants(lambda process: process.session != session)
