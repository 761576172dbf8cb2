"""Lists and signals the processes in a job's container, for `lanes.executors.process_tree`."""

from __future__ import annotations

import posixpath
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from lanes.executors.docker.control_shell import ControlShell
from lanes.executors.docker.shell_protocol import Shell
from lanes.executors.process_tree import JCMD_SECONDS, SignalName

_LINUX_SIGNALS = {"ABRT": 6, "CONT": 18, "KILL": 9, "QUIT": 3, "TERM": 15, "URG": 23}
_SECONDS_BETWEEN_ABORTS = 0.05

# This script prints the `stat` line of every process but the shell that runs it.
_LIST_PROCESSES = """
for stat in /proc/[0-9]*/stat; do
    [ "$stat" != /proc/$$/stat ] && read -r line <"$stat" && printf '%s\\n' "$line"
done
"""
# This script prints a JVM's thread dump, or nothing if `jcmd` is missing or fails.
_JCMD = 'java=$(readlink /proc/{pid}/exe) && dump=$("${{java%/*}}/jcmd" {pid} Thread.print) && printf "%s\\n" "$dump"'


class ProcessStat(NamedTuple):
    """What `/proc/<pid>/stat` says about a process in a container."""

    pid: int
    parent: int  # This is 0 for a process that the Docker daemon started.
    name: str
    state: str
    started: int  # In clock ticks since boot.
    caught_signals: int  # A bit mask of the signals that the process has a handler for.
    depth: int = 0

    @classmethod
    def parse(cls, line: str) -> ProcessStat:
        """Parse a `stat` line. The process's name is in parentheses, and may itself hold parentheses and spaces."""
        pid, _, rest = line.partition(" (")
        name, _, rest = rest.rpartition(") ")
        fields = rest.split()
        return cls(int(pid), int(fields[1]), name, fields[0], started=int(fields[19]), caught_signals=int(fields[31]))

    @property
    def identity(self) -> tuple[int, int]:
        return self.pid, self.started

    def handles(self, name: SignalName) -> bool:
        """Return whether the process has a handler for the signal."""
        return bool(self.caught_signals >> (_LINUX_SIGNALS[name] - 1) & 1)


class ContainerProcessTable:
    """The `ProcessTable` of a job's container. It leaves out the shells through which Lanes runs commands."""

    def __init__(self, control: ControlShell) -> None:
        self._control = control

    def processes(self, prune: Callable[[ProcessStat], bool]) -> list[ProcessStat]:
        running = []
        for line in self._ask("list the job's processes", _LIST_PROCESSES).split("\n"):
            if ") " not in line:
                continue
            process = ProcessStat.parse(line)
            is_shell_of_lanes = process.parent == 0
            if not is_shell_of_lanes and process.state != "Z":
                running.append(process)
        return _in_tree_order(running, prune)

    def send(self, name: SignalName, processes: Sequence[ProcessStat]) -> None:
        if processes:
            pids = " ".join(str(process.pid) for process in processes)
            self._ask("signal the job's processes", f"kill -s {name} {pids}")

    def abort(self, process: ProcessStat) -> None:
        self.send("ABRT", [process])
        time.sleep(_SECONDS_BETWEEN_ABORTS)

    def handles(self, process: ProcessStat, name: SignalName) -> bool:
        return process.handles(name)

    def argv(self, process: ProcessStat) -> Sequence[str]:
        arguments = self._ask("read a command line", f"cat /proc/{process.pid}/cmdline").rstrip("\0")
        if not arguments:  # The image has no `cat`, or the process has ended.
            return [process.name]
        return arguments.split("\0")

    def program_name(self, process: ProcessStat) -> str:
        executable = self._ask("look up a process's program", f"readlink /proc/{process.pid}/exe").rstrip("\n")
        return posixpath.basename(executable or self.argv(process)[0])

    def jvm_thread_dump(self, process: ProcessStat) -> str | None:
        # `jcmd` gets a shell of its own, because it may hang, and the control shell must stay usable.
        with (
            self._control.daemon.trying("ask a JVM for its stacks") as api,
            closing(Shell.start_in(api, self._control.container)) as shell,
            suppress(TimeoutError),
        ):
            return shell.ask(_JCMD.format(pid=process.pid), JCMD_SECONDS).decode(errors="replace") or None
        return None

    def _ask(self, purpose: str, script: str) -> str:
        return self._control.ask(purpose, script).decode(errors="replace")


def _in_tree_order(processes: Sequence[ProcessStat], prune: Callable[[ProcessStat], bool]) -> list[ProcessStat]:
    """Return the processes with their depths, each before its children, without pruned ones and their descendants."""
    pids = {process.pid for process in processes}
    children: dict[int, list[ProcessStat]] = {}
    pending = []
    for process in sorted(processes, key=lambda each: each.pid, reverse=True):
        if process.parent in pids:
            children.setdefault(process.parent, []).append(process)
        else:
            pending.append(process)
    ordered = []
    while pending:
        process = pending.pop()
        if prune(process):
            continue
        ordered.append(process)
        for child in children.pop(process.pid, []):
            pending.append(child._replace(depth=process.depth + 1))
    return ordered
