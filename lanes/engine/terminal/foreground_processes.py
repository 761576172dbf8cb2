"""Finds the debugger and the pagers among the processes of a command that has a terminal."""

import os
import signal

from lanes.system.process_table import Running, descendants
from lanes.system.processes import send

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


def _processes_of(session: int) -> list[Running]:
    return descendants(lambda process: process.session != session)
