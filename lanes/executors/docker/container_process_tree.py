"""The processes in a job's container."""

import posixpath
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from lanes.executors.docker.control_shell import Control, Running
from lanes.executors.docker.job_container import JobContainer
from lanes.executors.docker.resources import Resources
from lanes.executors.docker.shell_protocol import Shell

_JCMD = 'java=$(readlink /proc/{pid}/exe) && "${{java%/*}}/jcmd" {pid} Thread.print'
_JCMD_SECONDS = 15


class ProcessTable:
    def __init__(self, resources: Resources, container: JobContainer) -> None:
        self._ctx = resources.ctx
        self._daemon = resources.daemon
        self._container = container
        self._spared: set[tuple[int, int]] = set()
        self._terminated: set[tuple[int, int]] = set()

    @property
    def _control(self) -> Control:
        return self._container.control

    def keep_running(self) -> None:
        self._spared = {process.identity for process in self._control.processes()}

    def signal(self, number: int, everything: bool) -> bool:
        found = [process for _, process in _tree(self._control.processes(), set() if everything else self._spared)]
        if number == signal.SIGABRT:
            return self._abort(found)
        if number:
            self._control.kill(signal.Signals(number).name.removeprefix("SIG"), found)
        if number == signal.SIGTERM:
            self._terminated |= {process.identity for process in found}
            self._control.kill("CONT", found)  # a stopped process would not see it
        return bool(found)

    def dump(self, folder: Path, timed_out: bool) -> None:
        tree = list(_tree(self._control.processes(), set()))
        lines = [f"{'PID':>8} {'STATE':<10} COMMAND"]
        lines += [f"{each.pid:>8} {each.state:<10} {'  ' * depth}{self._command(each)}" for depth, each in tree]
        (folder / "processes.txt").write_text(self._ctx.output.masker.clean("\n".join([*lines, ""])), "utf-8")
        asked = [each for _, each in tree if each.handles("URG") and self._is_python(each)]
        self._control.kill("URG", asked)  # which the pytest plugin answers with its stacks
        for _, process in tree:
            if timed_out and process.name == "java":
                self._jvm_stacks(process, folder)
        time.sleep(0.2 if asked else 0)

    def _abort(self, found: Sequence[Running]) -> bool:
        """One that handles SIGTERM gets that first. One that handles SIGURG has already written its stacks."""
        doomed = [
            process
            for process in found
            if process.handles("ABRT")
            and not process.handles("URG")
            and (process.identity in self._terminated or not process.handles("TERM"))
            and self._is_python(process)
        ]
        for process in doomed:
            self._control.kill("ABRT", [process])
            time.sleep(0.05)  # so that two processes' stacks do not mix in one log
        return bool(doomed)

    def _command(self, process: Running) -> str:
        return self._control.command_line(process.pid) or process.name

    def _is_python(self, process: Running) -> bool:
        return posixpath.basename(self._command(process).partition(" ")[0]).startswith(("python", "pypy"))

    def _jvm_stacks(self, process: Running, folder: Path) -> None:
        stacks = b""
        with (
            self._daemon.trying("ask a JVM for its stacks") as api,
            closing(Shell.beside(api, self._container.name)) as shell,  # its own, because jcmd may hang
            suppress(TimeoutError),
        ):
            stacks = shell.ask(_JCMD.format(pid=process.pid), _JCMD_SECONDS)
        if b"Full thread dump" in stacks:
            (folder / f"jvm-{process.pid}.txt").write_bytes(self._ctx.output.masker.mask(stacks))
        else:
            self._control.kill("QUIT", [process])  # a runtime without jcmd prints them on its own output
            time.sleep(0.5)


def _tree(processes: Sequence[Running], pruned: set[tuple[int, int]]) -> Iterator[tuple[int, Running]]:
    """Each with its depth, parents first, less the pruned ones and all below them."""
    pids = {process.pid for process in processes}
    children: dict[int, list[Running]] = {}
    for process in sorted(processes, key=lambda each: -each.pid):
        children.setdefault(process.parent if process.parent in pids else 0, []).append(process)
    stack = [(0, process) for process in children.pop(0, [])]
    while stack:
        depth, process = stack.pop()
        if process.identity not in pruned:
            yield depth, process
            stack += [(depth + 1, child) for child in children.pop(process.pid, [])]
