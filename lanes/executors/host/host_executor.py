"""Runs a job's processes on this machine.

The executor lives in a slot process, which runs one job at a time. So every descendant of the current process belongs
to the job, apart from the daemons that earlier jobs were allowed to leave running, and from the process that observes
a cached job.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.config.model.job import Job
from lanes.engine.executor_protocol import CommandWatch, ExitStatus
from lanes.engine.job_paths import JobPaths
from lanes.engine.snapshots import Stamp
from lanes.engine.workspace_protocol import Workspace
from lanes.errors import JobError
from lanes.executors.host import host_files
from lanes.executors.host.programs import explain_start_error, find_program
from lanes.secrets.masker import Masker
from lanes.system import forked_tools, processes
from lanes.system.spawn import spawn
from lanes.system.subprocesses import PYTHON_TOOLS

if TYPE_CHECKING:
    from lanes.executors.process_tree import KeptProcesses, ProcessTree
    from lanes.system.process_table import Running

_SECONDS_FOR_OBSERVERS = 1.0

# The identities of the processes that earlier jobs in this slot were allowed to leave running.
_daemons_of_earlier_jobs: set[tuple[int, float]] = set()


class HostProcess:
    """A command that runs on the host. `reap` collects the exit statuses of all ended children, this one's included."""

    def __init__(self, pid: int, reap: Callable[[], None]) -> None:
        self.exit: ExitStatus | None = None
        self._pid = pid
        self._reap = reap

    def poll(self) -> ExitStatus | None:
        self._reap()
        return self.exit

    def terminate(self) -> None:
        if self.poll() is None:  # Until the process is reaped, no other can have its id.
            processes.send(self._pid, signal.SIGTERM)


class HostExecutor:
    """The `Executor` for a job without a container. The protocol describes its methods."""

    python_tools: Sequence[str] = PYTHON_TOOLS
    works_on_copy = False
    sees_host_files = True
    supports_hold = False
    removes_leaked_containers = False

    def __init__(self, job: Job, paths: JobPaths, masker: Masker, watch: CommandWatch | None = None) -> None:
        self.env: dict[str, str] = {}
        self._job = job
        self._paths = paths
        self._masker = masker
        self._watch = watch
        self._observer_pid = watch.pid if watch else None
        self._started: dict[int, HostProcess] = {}  # By process id, which is also the id of the command's session.

    def begin_opening(self) -> None:
        """Do nothing: the host is ready."""

    def open(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def reset(self, workspace: Workspace) -> None:
        pass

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
        program, argv = find_program(command, env, self._workspace.root, self._job.cwd)
        cwd = self._workspace.root / self._job.cwd
        env = env | {"PWD": os.path.normpath(cwd)}
        try:
            pid = self._fork_or_spawn(program, argv, env, cwd, stdout, stderr)
        except OSError as error:
            raise JobError(explain_start_error(argv[0], error)) from None
        except UnicodeEncodeError:
            raise JobError("this locale cannot spell its command or its variables. Set PYTHONUTF8=1") from None
        self._started[pid] = HostProcess(pid, self._reap)
        return self._started[pid]

    def keep_running(self) -> None:
        if processes.may_have_descendants(self._observer_pid):
            self._tree.keep_running()

    def dump_stacks(self, folder: Path, timed_out: bool) -> None:
        self._tree.dump_stacks(folder, self._masker.clean, timed_out)

    def abort_python_processes(self) -> bool:
        return self._prepare_to_end() and self._tree.abort_python_processes()

    def has_processes(self, everything: bool) -> bool:
        return self._prepare_to_end() and self._tree.has_processes(everything)

    def terminate(self, everything: bool) -> bool:
        return self._prepare_to_end() and self._tree.terminate(everything)

    def kill(self, everything: bool) -> bool:
        return self._prepare_to_end() and self._tree.kill(everything)

    def save_container_evidence(self) -> None:
        pass

    def close(self) -> None:
        """Remember the daemons that the job leaves running, so that the slot's later jobs do not end them."""
        daemons = self._descendants(lambda process: process.identity in _daemons_of_earlier_jobs)
        if not any(self._kept.includes(process) for process in daemons):
            daemons = []  # These are Lanes' own, such as a call of git that a stop has cut short.
        _daemons_of_earlier_jobs.update(process.identity for process in daemons)
        self._paths.keep_tmpdir = bool(daemons)
        if not _daemons_of_earlier_jobs:
            self._wait_for_observers()

    def _wait_for_observers(self) -> None:
        """Wait until an observer that the job has started is gone. It ends by itself, just after what it observes."""
        deadline = time.monotonic() + _SECONDS_FOR_OBSERVERS
        while sys.platform == "linux" and processes.may_have_descendants(self._observer_pid):
            if time.monotonic() > deadline:
                return
            time.sleep(0.005)
            self._reap()

    def _fork_or_spawn(
        self, program: str, argv: Sequence[str], env: dict[str, str], cwd: Path, stdout: int, stderr: int
    ) -> int:
        watch = self._watch
        if watch:
            watch.before_command(cwd)
        if not forked_tools.can_fork(argv, env, self._unimportant_variables()):
            return spawn(program, argv, env, cwd, stdout, stderr, watch.enter if watch else None)
        if watch:
            watch.before_fork(forked_tools.import_path_of_fork(env))
        return forked_tools.fork(argv, env, cwd, stdout, stderr, watch.enter_fork if watch else None)

    def _unimportant_variables(self) -> tuple[str, ...]:
        """Return the variables that are meant for the commands of a Nox session, and not for Nox's own interpreter.

        Unless the job sets a hash seed, Lanes sets one so that its workers agree. Forks of one process agree anyway.
        """
        return () if "PYTHONHASHSEED" in self._job.env else ("PYTHONHASHSEED",)

    def _prepare_to_end(self) -> bool:
        """Return whether this slot may have child processes left, without scanning the process table.

        If so, also make sure that a command which is still running gets ended even if it matches `keep_processes`. Most
        jobs leave no process. For them, this check avoids the import of psutil.
        """
        self._reap()
        if not processes.may_have_descendants(self._observer_pid):
            return False
        for pid, process in self._started.items():
            if process.exit is None:
                self._kept.exclude_session(pid)
        return True

    @cached_property
    def _kept(self) -> KeptProcesses:
        from lanes.executors.process_tree import KeptProcesses

        return KeptProcesses(self._job.keep_processes, _daemons_of_earlier_jobs)

    @cached_property
    def _tree(self) -> ProcessTree[Running]:
        from lanes.executors.host.host_process_table import HostProcessTable
        from lanes.executors.process_tree import ProcessTree

        return ProcessTree(HostProcessTable(self._descendants), is_exempt=self._kept.includes)

    def _descendants(self, prune: Callable[[Running], bool]) -> list[Running]:
        """Return this slot's descendants. A process for which `prune` is true is left out, and so is its subtree."""
        if not processes.may_have_descendants(self._observer_pid):
            return []
        from lanes.system.process_table import descendants

        running = descendants(lambda process: process.is_observer or prune(process), sessions=self._started)
        self._reap()  # A child that ended during the scan is not in `running`, and must not stay a zombie.
        return running

    def _reap(self) -> None:
        """Reap every child that has ended, and store the exit statuses of the commands among them."""
        for pid, code in processes.reap_all():
            process = self._started.get(pid)
            if process and process.exit is None:
                process.exit = ExitStatus(code)


def end_new_daemons(observer_pid: int) -> list[str]:
    """End the processes that `keep_processes` has let the slot's current job leave running, and return their names."""
    if not processes.may_have_descendants(observer_pid):
        return []
    from lanes.engine.termination import terminate_then_kill
    from lanes.executors.host.host_process_table import HostProcessTable
    from lanes.executors.process_tree import ProcessTree
    from lanes.system.process_table import descendants

    tree = ProcessTree(
        HostProcessTable(descendants),
        is_exempt=lambda process: process.is_observer or process.identity in _daemons_of_earlier_jobs,
    )
    names = [process.name for process in tree.to_end(everything=True)]
    terminate_then_kill(tree)
    list(processes.reap_all())
    return names
