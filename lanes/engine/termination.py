"""Ends a group of processes: asks them to terminate, allows a grace period, and then kills them.

This is only the order of the steps. `lanes.executors.process_tree` decides which processes each step applies to.
"""

import time
from collections.abc import Callable
from typing import Protocol

from lanes.errors import JobError

GRACE = 2.0  # Seconds between terminating and killing. A stopped run has 5 seconds in all.
_KILL_SECONDS = 10
_POLL_SECONDS = 0.02

Condition = Callable[[], bool]


class Terminable(Protocol):
    """A group of processes that can be ended.

    Each method leaves out the processes that are meant to survive an attempt, such as a server that `setup` started,
    unless `everything` is true.
    """

    def has_processes(self, everything: bool) -> bool:
        """Return whether any process is still running."""

    def terminate(self, everything: bool) -> bool:
        """Ask each process to end, without waiting. Return whether there were any."""

    def kill(self, everything: bool) -> bool:
        """End each process by force, without waiting. Return whether there were any."""


def _sleep_until(done: Condition, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def terminate_then_kill(
    processes: Terminable,
    *,
    everything: bool = True,
    grace: float = GRACE,
    cut_grace_short: Condition = lambda: False,
    before_kill: Callable[[], None] | None = None,
    wait_until: Callable[[Condition, float], bool] = _sleep_until,
) -> None:
    """End the processes, and raise `JobError` if some survive being killed.

    `before_kill` is called if processes are left after the grace period. `wait_until(condition, seconds)` does all the
    waiting, and returns whether the condition came true in time.
    """
    if not processes.terminate(everything):
        return
    wait_until(lambda: not processes.has_processes(everything) or cut_grace_short(), grace)
    if before_kill and processes.has_processes(everything):
        before_kill()
    # The kill is repeated until no process is left, because a dying process may still fork.
    if not wait_until(lambda: not processes.kill(everything), _KILL_SECONDS):
        raise JobError("some of its processes outlived SIGKILL. They may belong to another user.")
