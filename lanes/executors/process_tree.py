"""Saves the stacks of a job's processes and signals them to end, in the same way on the host and in a container.

The host executor, the container executor, crash recovery and MCP checks all use `ProcessTree`. Each supplies a
`ProcessTable`, which only lists and signals processes. `lanes.engine.termination` has the order of the steps.
"""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, Protocol, TypeVar

if TYPE_CHECKING:
    from lanes.system.process_table import Running

# Signals go by name, because a container's numbers differ from those of a macOS host.
SignalName = Literal["ABRT", "CONT", "KILL", "QUIT", "TERM", "URG"]

Mask = Callable[[str], str]  # Returns the text with its secrets masked.

JCMD_SECONDS = 15
_SECONDS_FOR_PYTEST_STACKS = 0.2
_SECONDS_FOR_JVM_STACKS = 0.5


class ListedProcess(Protocol):
    """One row of a process table."""

    @property
    def pid(self) -> int: ...

    @property
    def state(self) -> str: ...

    @property
    def depth(self) -> int:
        """The number of ancestors that the process has among the job's processes."""

    @property
    def identity(self) -> Hashable:
        """A value that distinguishes the process from a later one that gets the same id."""


P = TypeVar("P", bound=ListedProcess)


class ProcessTable(Protocol[P]):
    """Lists and signals the processes of one job."""

    def processes(self, prune: Callable[[P], bool]) -> list[P]:
        """Return the running processes. A process for which `prune` is true is left out, and so is its subtree."""

    def send(self, name: SignalName, processes: Sequence[P]) -> None:
        """Send a signal to each process. A process that has ended meanwhile is no error."""

    def abort(self, process: P) -> None:
        """Send SIGABRT, and wait a moment, so that the stacks of two processes do not mix in one log."""

    def handles(self, process: P, name: SignalName) -> bool | None:
        """Return whether the process has a handler for the signal, or None if the system does not tell."""

    def argv(self, process: P) -> Sequence[str]:
        """Return the process's command line, or only its name if the command line cannot be read."""

    def program_name(self, process: P) -> str:
        """Return the file name of the process's executable."""

    def jvm_thread_dump(self, process: P) -> str | None:
        """Run the `jcmd` beside a JVM's executable, and return the thread dump, or None if that fails."""


class ProcessTree(Generic[P]):
    """Saves the stacks of one job's processes, and ends them.

    A process for which `is_exempt` is true is never ended or aborted, but `dump_stacks` still includes it.
    """

    def __init__(self, table: ProcessTable[P], is_exempt: Callable[[P], bool] = lambda _: False) -> None:
        self._table = table
        self._is_exempt = is_exempt
        self._from_setup: set[Hashable] = set()
        self._terminated: set[Hashable] = set()

    def keep_running(self) -> None:
        """Keep the processes that are running now, such as a server from `setup`, alive between attempts.

        From now on, they and their descendants are ended only by a call in which `everything` is true.
        """
        self._from_setup = {process.identity for process in self.to_end(everything=True)}

    def to_end(self, everything: bool) -> list[P]:
        """Return the processes that `terminate` and `kill` would signal.

        Exempt processes are never among them. Those from `keep_running` are among them only if `everything` is true.
        """

        def is_left_alone(process: P) -> bool:
            return self._is_exempt(process) or (not everything and process.identity in self._from_setup)

        return self._table.processes(is_left_alone)

    def has_processes(self, everything: bool) -> bool:
        """Return whether any process is left to end."""
        return bool(self.to_end(everything))

    def terminate(self, everything: bool) -> bool:
        """Send SIGTERM to the processes of `to_end`, without waiting. Return whether there were any."""
        processes = self.to_end(everything)
        self._table.send("TERM", processes)
        self._table.send("CONT", processes)  # A suspended process does not act on SIGTERM until it continues.
        self._terminated.update(process.identity for process in processes)
        return bool(processes)

    def kill(self, everything: bool) -> bool:
        """Send SIGKILL to the processes of `to_end`, without waiting. Return whether there were any."""
        processes = self.to_end(everything)
        self._table.send("KILL", processes)
        return bool(processes)

    def dump_stacks(self, folder: Path, mask: Mask, timed_out: bool) -> None:
        """Write `processes.txt` to `folder`, and ask pytest for its stacks. If `timed_out`, dump each JVM too.

        Exempt processes are included, because the test that hangs may be running inside a build daemon.
        """
        processes = self._table.processes(lambda _: False)
        self._write_process_list(processes, folder / "processes.txt", mask)
        # Lanes's pytest plugin answers SIGURG with its stacks. A process without a handler ignores the signal.
        python_processes = [process for process in processes if self._may_answer_with_stacks(process, "URG")]
        self._table.send("URG", python_processes)
        for process in processes:
            if timed_out and self._table.program_name(process) == "java":
                self._dump_jvm(process, folder, mask)
        if python_processes:
            time.sleep(_SECONDS_FOR_PYTEST_STACKS)

    def abort_python_processes(self) -> bool:
        """Send SIGABRT to Python processes, so that `faulthandler` prints their stacks. Return whether any got it."""
        processes = [process for process in self.to_end(everything=False) if self._should_abort(process)]
        for process in processes:
            self._table.abort(process)
        return bool(processes)

    def _should_abort(self, process: P) -> bool:
        """Return whether SIGABRT is the only way to get this process's stacks, and will skip none of its clean-up."""
        if self._table.handles(process, "URG"):
            return False  # It has already written its stacks, in `dump_stacks`.
        if self._table.handles(process, "TERM") and process.identity not in self._terminated:
            return False  # SIGABRT would skip its clean-up, so it gets SIGTERM and the grace period first.
        return self._may_answer_with_stacks(process, "ABRT")

    def _may_answer_with_stacks(self, process: P, name: SignalName) -> bool:
        """Return whether this is a Python process that has, or may have, a handler for the signal."""
        if self._table.handles(process, name) is False:
            return False
        return self._table.program_name(process).lower().startswith(("python", "pypy"))

    def _write_process_list(self, processes: Sequence[P], path: Path, mask: Mask) -> None:
        """Write a table of the processes to `path`, with each command indented below its parent's."""
        lines = [f"{'PID':>8} {'STATE':<10} COMMAND\n"]
        for process in processes:
            # Each argument is masked before it is quoted, because quoting can change how a secret is spelled.
            command = shlex.join(map(mask, self._table.argv(process)))
            indent = "  " * process.depth
            lines.append(f"{process.pid:>8} {process.state:<10} {indent}{command}\n")
        path.write_text(mask("".join(lines)), "utf-8")

    def _dump_jvm(self, process: P, folder: Path, mask: Mask) -> None:
        """Save a JVM's threads to `jvm-<pid>.txt` in `folder`, or else have the JVM print them."""
        if threads := self._table.jvm_thread_dump(process):
            (folder / f"jvm-{process.pid}.txt").write_text(mask(threads), "utf-8")
            return
        # A runtime without `jcmd` answers SIGQUIT by printing its threads, which then reach the job's log.
        self._table.send("QUIT", [process])
        time.sleep(_SECONDS_FOR_JVM_STACKS)


class KeptProcesses:
    """Decides which processes on the host outlive a job, such as the build daemons that `keep_processes` names."""

    def __init__(self, patterns: Sequence[str], already_running: Collection[Hashable] = ()) -> None:
        """Keep the processes that match `patterns`, and those whose identities are in `already_running`."""
        self._patterns = patterns
        self._already_running = already_running
        self._interrupted_sessions: set[int] = set()

    def exclude_session(self, session: int) -> None:
        """Ensure that the processes in this POSIX session are ended, even if they match `keep_processes`.

        Call this for a command that did not end by itself. A daemon's client often has the same name as the daemon, and
        a client that hangs must not be left running.
        """
        self._interrupted_sessions.add(session)

    def includes(self, process: Running) -> bool:
        """Return whether the process is to be left running."""
        if process.identity in self._already_running:
            return True
        return process.session not in self._interrupted_sessions and process.matches(self._patterns)
