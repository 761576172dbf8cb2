"""Puts the commands of one job under the observer of system calls, and ends the observer's process afterwards."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import invalidate_caches
from pathlib import Path

from lanes.executors.host.host_executor import end_new_daemons
from lanes.injected.file_accesses import LIST, LOOK, READ, Observation
from lanes.injected.syscall_observer import Observer, Unobservable, lend_memory_access
from lanes.system import processes


class CommandObserver:
    """The `CommandWatch` of a job on Linux. The constructor raises `Unobservable` if this system cannot observe.

    The observer's process becomes a child of the slot, which adopts orphans.
    """

    def __init__(self, folder: Path, top: Path) -> None:
        lend_memory_access()
        self._observer = Observer.start(str(folder))
        self.pid = self._observer.pid
        self.cpu_seconds = 0.0  # The observer has delayed the job by about this much. `finish` sets it.
        self.ended_daemons: list[str] = []  # `finish` has ended these processes, which were meant to outlive the job.
        self._top = f"{top}/"
        self._used_by_lanes = Observation()

    def before_command(self, cwd: Path) -> None:
        self._used_by_lanes.add(str(cwd), LOOK)

    def before_fork(self, import_path: Sequence[str]) -> None:
        """Count what the fork gets from the repository without reading it: the modules that Lanes has imported."""
        for module in list(sys.modules.values()):
            path = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(path, str) and self._is_in_repository(path):
                self._used_by_lanes.add(os.path.abspath(path), READ)
        for folder in filter(self._is_in_repository, import_path):  # A new module there could hide an imported one.
            self._used_by_lanes.add(os.path.abspath(folder), LIST)

    def enter(self) -> None:
        with suppress(Unobservable):  # The command then runs unobserved, which `finish` reports as a blind spot.
            self._observer.observe_this_process()

    def enter_fork(self) -> None:
        self.enter()
        invalidate_caches()  # Otherwise an import would consult the listings that Lanes has read.

    def finish(self) -> Observation:
        """Return what the job has used. Call this once, after the job's processes have ended.

        A daemon that the job has left is ended too, because it could not open a file once the observer is gone.
        """
        self.ended_daemons = end_new_daemons(self.pid)
        self.cpu_seconds = _cpu_seconds(self.pid)
        try:
            observation = self._observer.finish()
        except Unobservable as error:  # Without the observer, the job's calls on files have failed.
            observation = Observation()
            observation.add_blind_spot(str(error))
            observation.add_interference(str(error))
        for path, access in self._used_by_lanes.accesses.items():
            observation.accesses.setdefault(path, access).kinds |= access.kinds
        return observation

    def close(self) -> None:
        """End the observer's process and reap it, so that the slot's next job does not take it for its own."""
        with suppress(ChildProcessError):  # It has ended already, and the executor has reaped it.
            if not os.waitpid(self.pid, os.WNOHANG)[0]:
                processes.send(self.pid, signal.SIGKILL)
                processes.wait_for(self.pid)

    def _is_in_repository(self, path: str) -> bool:
        return "-packages" not in path and f"{os.path.abspath(path)}/".startswith(self._top)


def _cpu_seconds(pid: int) -> float:
    """Return a process's user and system time: fields 14 and 15 in the manual page proc_pid_stat(5)."""
    try:
        fields_from_third = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return 0.0
    return sum(map(int, fields_from_third[11:13])) / os.sysconf("SC_CLK_TCK")
