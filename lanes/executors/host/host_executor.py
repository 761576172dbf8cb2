"""The host as a place. It lives in a slot, so every descendant of this process is the job's, or a kept daemon."""

from __future__ import annotations

import errno
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.engine.job_context import JobContext
from lanes.engine.protocols import ExitStatus, Workspace
from lanes.engine.snapshots import Stamp
from lanes.errors import JobError
from lanes.executors.host import host_files
from lanes.system import processes
from lanes.system.spawn import spawn
from lanes.system.subprocesses import PYTHON_TOOLS, as_argv, which

if TYPE_CHECKING:
    from lanes.system.process_table import Running

_kept: set[tuple[int, float]] = set()  # daemons that this slot's earlier jobs left


class HostProcess:
    def __init__(self, pid: int, reap: Callable[[], None]) -> None:
        self.pid = pid
        self.exit: ExitStatus | None = None
        self._reap = reap

    def poll(self) -> ExitStatus | None:
        self._reap()
        return self.exit


class HostExecutor:
    python_tools: Sequence[str] = PYTHON_TOOLS
    works_on_copy = False
    sees_host_files = True
    supports_hold = False
    removes_leaked_containers = False

    def __init__(self, ctx: JobContext) -> None:
        self.env: dict[str, str] = {}
        self._ctx = ctx
        self._started: dict[int, HostProcess] = {}  # each leads a session of the same number
        self._cut_short: set[int] = set()  # sessions whose command did not end by itself
        self._spared: set[tuple[int, float]] = set()
        self._terminated: set[tuple[int, float]] = set()

    def begin(self) -> None:
        pass

    def open(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def reset(self, workspace: Workspace) -> None:
        self._spared = set()

    def path(self, host: Path) -> str:
        return str(host)

    def send(self, host: Path) -> None:
        pass

    def fetch(self, host: Path) -> None:
        pass

    def follow(self, host: Path) -> Callable[[], bytes]:
        return host_files.follow(host)

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return host_files.stamps(self._workspace.root, globs, self._workspace.top if confined else None)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return {name: self._workspace.root / name for name in names}

    def start(self, command: str | Sequence[str], env: dict[str, str], stdout: int, stderr: int) -> HostProcess:
        cwd = self._workspace.root / self._ctx.job.definition.cwd
        if not cwd.is_dir():
            raise JobError(f"its cwd, {self._ctx.job.definition.cwd}, is not a folder")
        argv = as_argv(command, env, cwd)
        program = which(argv[0], env, cwd)
        if program is None:
            raise JobError(_missing(argv[0], cwd))
        try:
            pid = spawn(program, argv, env | {"PWD": os.path.normpath(cwd)}, cwd, stdout, stderr)
        except OSError as error:
            raise JobError(f"{argv[0]!r} could not start: {_WHY.get(error.errno, error.strerror)}") from None
        except UnicodeEncodeError:
            raise JobError("this locale cannot spell its command or its variables. Set PYTHONUTF8=1") from None
        self._started[pid] = HostProcess(pid, self._reap)
        return self._started[pid]

    def keep_running(self) -> None:
        self._spared = {process.identity for process in self._running(self._is_kept)}

    def dump(self, folder: Path, timed_out: bool) -> None:
        from lanes.executors.host.stack_dumps import dump

        # Kept daemons too: the test that hangs may be running in one.
        dump(self._running(lambda _: False), folder, self._ctx.output.masker.clean, timed_out)

    def signal(self, number: int, everything: bool) -> bool:
        self._reap()
        self._cut_short |= {pid for pid, process in self._started.items() if process.exit is None}
        found = self._running(lambda each: self._is_kept(each) or (not everything and each.identity in self._spared))
        if number == signal.SIGABRT:
            return self._abort(found)
        for process in found if number else ():
            processes.send(process.pid, number)
            if number == signal.SIGTERM:
                self._terminated.add(process.identity)
                processes.send(process.pid, signal.SIGCONT)  # a stopped process would not see it
        self._reap()
        return bool(found)

    def collect(self) -> None:
        pass

    def close(self) -> None:
        left = self._running(lambda each: each.identity in _kept)
        _kept.update(process.identity for process in left)
        self._ctx.paths.keep_tmpdir = bool(left)

    def _abort(self, found: Sequence[Running]) -> bool:
        """One that handles SIGTERM gets that first. One that handles SIGURG has already written its stacks."""
        from lanes.executors.host.stack_dumps import is_python
        from lanes.system.process_table import abort, handles

        doomed = [
            process
            for process in found
            if is_python(process)
            and handles(process.pid, signal.SIGABRT) is not False
            and not handles(process.pid, signal.SIGURG)
            and (process.identity in self._terminated or not handles(process.pid, signal.SIGTERM))
        ]
        for process in doomed:
            abort(process.pid)
        return bool(doomed)

    def _is_kept(self, process: Running) -> bool:
        """A daemon's client has the same name, so nothing is kept from the session of a command that hung."""
        if process.identity in _kept:
            return True
        return process.session not in self._cut_short and process.matches(self._ctx.job.definition.keep_processes)

    def _running(self, prune: Callable[[Running], bool]) -> list[Running]:
        if not processes.may_have_descendants():
            return []
        from lanes.system.process_table import descendants

        return descendants(prune, self._started)

    def _reap(self) -> None:
        for pid, code in processes.reap_all():
            if (process := self._started.get(pid)) and process.exit is None:
                process.exit = ExitStatus(code)


_WHY: dict[int | None, str] = {
    errno.ENOEXEC: "it is no program. A script needs a first line such as #!/bin/sh",
    errno.ENOENT: "the interpreter on its #! line does not exist. Check that line, and that its line ends are LF",
    errno.E2BIG: "its arguments and environment are too long for this system",
}


def _missing(program: str, cwd: Path) -> str:
    if "/" in program and (cwd / program).is_file():
        return f"{program} is not executable. Run: chmod +x {program}"
    if " " in program:
        return f"there is no program {program!r}. A list is an argv: give each word an item, or write one string"
    return f"the program {program!r} was not found{'' if '/' in program else ' on the PATH'}"
