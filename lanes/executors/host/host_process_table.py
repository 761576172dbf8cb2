"""Lists and signals processes on this machine, for `lanes.executors.process_tree`."""

import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from lanes.executors.process_tree import JCMD_SECONDS, SignalName
from lanes.system import process_table
from lanes.system.process_table import Running
from lanes.system.processes import send
from lanes.system.subprocesses import CommandFailed, capture

Prune = Callable[[Running], bool]


class HostProcessTable:
    """The `ProcessTable` of a group of processes on the host. `list_processes` says which processes those are."""

    def __init__(self, list_processes: Callable[[Prune], list[Running]]) -> None:
        self._list_processes = list_processes

    def processes(self, prune: Prune) -> list[Running]:
        return self._list_processes(prune)

    def send(self, name: SignalName, processes: Sequence[Running]) -> None:
        for process in processes:
            send(process.pid, _signal_number(name))

    def abort(self, process: Running) -> None:
        process_table.abort(process.pid)

    def handles(self, process: Running, name: SignalName) -> bool | None:
        return process_table.handles(process.pid, _signal_number(name))

    def argv(self, process: Running) -> Sequence[str]:
        return process.argv or [process.name]

    def program_name(self, process: Running) -> str:
        return os.path.basename(process.program)

    def jvm_thread_dump(self, process: Running) -> str | None:
        jcmd = Path(process.program).with_name("jcmd")
        try:
            return capture([str(jcmd), str(process.pid), "Thread.print"], jcmd.parent, {}, JCMD_SECONDS)
        except CommandFailed:
            return None


def _signal_number(name: SignalName) -> int:
    return signal.Signals[f"SIG{name}"]
