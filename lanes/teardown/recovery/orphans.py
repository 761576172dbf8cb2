"""Finds the processes of a job whose slot was killed, saves their stacks, and ends them.

With the slot gone, the processes have no common ancestor. They are recognised by their environment variables instead.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from lanes.engine.termination import terminate_then_kill
from lanes.executors.host.host_process_table import HostProcessTable
from lanes.executors.process_tree import KeptProcesses, ProcessTree
from lanes.secrets.masker import Masker
from lanes.system.process_table import Running, describe


class Orphans:
    """The processes that have a job's `LANES_RUN_ID` and `LANES_JOB`, and their descendants.

    With a `trial`, they must also have that `LANES_TRIAL`, because the job's other trials may still be running.
    """

    def __init__(self, run_id: str, job: str, keep_processes: Sequence[str], trial: int = 0) -> None:
        self._variables = {"LANES_RUN_ID": run_id, "LANES_JOB": job}
        if trial:
            self._variables["LANES_TRIAL"] = str(trial)
        # A child without the variables is known only through its parent, so it is remembered in case that ends first.
        self._seen: set[tuple[int, float]] = set()
        self._tree = ProcessTree(HostProcessTable(self._list), is_exempt=KeptProcesses(keep_processes).includes)

    def running(self) -> list[Running]:
        """Return the job's processes, apart from those that `keep_processes` leaves running."""
        return self._tree.to_end(everything=True)

    def dump(self, folder: Path, masker: Masker) -> None:
        """Write the list of the processes to `folder`, and ask pytest for its stacks."""
        self._tree.dump_stacks(folder, masker.clean, timed_out=False)

    def end(self) -> None:
        """End the processes, and raise `JobError` if some survive being killed."""
        terminate_then_kill(self._tree)

    def _list(self, prune: Callable[[Running], bool]) -> list[Running]:
        """Return the job's processes. A process for which `prune` is true is left out, and so is its subtree."""
        recognised, children = self._scan()
        by_pid: dict[int, Running] = {}
        for pid in recognised:
            by_pid.update(_with_descendants(pid, children))
        left_out = {os.getpid()}
        for process in by_pid.values():
            if process.is_sandbox_init:
                left_out.add(process.pid)
            elif prune(process):
                left_out.update(_with_descendants(process.pid, children))
        running = [by_pid[pid] for pid in sorted(by_pid.keys() - left_out)]
        self._seen.update(process.identity for process in running)
        return running

    def _scan(self) -> tuple[list[int], dict[int, list[int]]]:
        """Return the ids of the processes that are recognised as the job's, and the children of every process.

        The current process and its ancestors are never recognised, although they may have inherited the variables.
        """
        current = psutil.Process()
        callers = {process.pid for process in (current, *current.parents())}
        recognised = []
        children: dict[int, list[int]] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                children.setdefault(process.ppid(), []).append(process.pid)
                if process.pid in callers:
                    continue
                was_seen = (process.pid, process.create_time()) in self._seen
                if was_seen or self._variables.items() <= process.environ().items():
                    recognised.append(process.pid)
        return recognised, children


def _with_descendants(pid: int, children: dict[int, list[int]]) -> dict[int, Running]:
    """Return the process and its descendants by their ids, or nothing if the process has ended."""
    process = describe(pid, depth=0)
    if process is None:
        return {}
    family = {pid: process}
    for child in children.get(pid, ()):
        family.update(_with_descendants(child, children))
    return family
