"""The interface of an executor, which runs a job's processes and gives access to their files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from msgspec import Struct

from lanes.engine.snapshots import Stamp
from lanes.engine.termination import Terminable
from lanes.engine.workspace_protocol import Workspace


class ProcessSpec(Struct, frozen=True, kw_only=True):
    """One process to start. Paths in `command` and `env` are written as the job sees them."""

    command: str | Sequence[str]  # A shell script or an argv.
    env: dict[str, str] = {}  # These are added to the job's variables.
    unset: frozenset[str] = frozenset()  # The process does not get these variables.
    label: str = ""  # A prefix for the process's lines in the log, for when several processes run at once.
    stdout: Path | None = None  # A host file that receives the masked standard output instead of the log.
    stderr: Path | None = None  # The same for standard error.
    unmasked_stdout: Path | None = None  # A file in the scratch folder that receives an unmasked copy of `stdout`.
    may_use_terminal: bool = True  # If the job has the terminal, and no output is redirected, the process gets it.
    # This process gets SIGTERM a moment before the job's other processes, so that it can end them itself.
    ends_first: bool = False


class CommandWatch(Protocol):
    """Observes which files the commands of a job on the host use, for the result cache."""

    @property
    def pid(self) -> int:
        """The id of the observer's process, which is a child of the slot and no process of the job."""

    def before_command(self, cwd: Path) -> None:
        """Learn that a command is about to start in this folder."""

    def before_fork(self, import_path: Sequence[str]) -> None:
        """Learn that the command will be a fork of Lanes, which has imported its modules from these folders."""

    def enter(self) -> None:
        """Start to observe the calling process, which is about to execute a command."""

    def enter_fork(self) -> None:
        """Start to observe the calling process, which is a fork that takes the place of a command."""


class ExitStatus(Struct, frozen=True):
    """How a process ended."""

    code: int  # A negative code is minus the number of the signal that ended the process.
    timed_out: bool = False
    stopped: bool = False  # Lanes ended the process because the run was stopping.
    quit_debugger: bool = False  # The user quit a debugger, so the process did not run to its end.
    detail: str = ""  # A cause that only the executor can know, such as "out of memory".


class Process(Protocol):
    """A process that an executor has started."""

    def poll(self) -> ExitStatus | None:
        """Return the exit status, or None if the process still runs. Do not wait for it to end.

        Raise `JobError` if the executor has lost contact with the process.
        """


@runtime_checkable
class TerminableProcess(Process, Protocol):
    """A process that can be signalled alone, as `ProcessSpec.ends_first` needs. Only those on the host can."""

    def terminate(self) -> None:
        """Send SIGTERM to this process, if it still runs."""


class JobFiles(Protocol):
    """The files in a job's workspace, as the job sees them."""

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        """Return a `Stamp` for each file that matches the globs, by relative path. It changes when the file is written.

        If `confined`, no wildcard follows a link out of the workspace.
        """

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        """Return a host path for each of these files, after copying them to the host if necessary."""


class Executor(JobFiles, Terminable, Protocol):
    """Runs a job's processes, on the host or in a container.

    A parameter named `host` is a path on the host, below the job's folder, its scratch folder or its workspace.
    `Terminable` adds `terminate`, `kill` and `has_processes`.
    """

    @property
    def env(self) -> dict[str, str]:
        """The variables that the executor adds to the job's. They are complete once `open` has returned."""

    @property
    def python_tools(self) -> Sequence[str]:
        """The arguments to put before `nox` or `invoke` in order to start that tool."""

    @property
    def works_on_copy(self) -> bool:
        """Whether the job's processes change a copy of the workspace, and leave its files on the host as they are."""

    @property
    def sees_host_files(self) -> bool:
        """Whether the job's processes can use any path on the host: the checkout, the user's home, Lanes itself."""

    @property
    def supports_hold(self) -> bool:
        """Whether the job has a container or a service, which `--hold` can keep running for the user to inspect."""

    @property
    def removes_leaked_containers(self) -> bool:
        """Whether this executor itself removes the containers that the job's commands started and left behind.

        It does so in `save_container_evidence`. If it does not, the teardown removes them.
        """

    def begin_opening(self) -> None:
        """Start the part of `open` that can go on while the workspace is being prepared."""

    def open(self, workspace: Workspace) -> None:
        """Prepare to run commands in `workspace`, as by starting the job's containers and copying the files in."""

    def reset(self, workspace: Workspace) -> None:
        """Prepare for a retry, by replacing any copy that the job works on with a fresh one of `workspace`.

        The caller has already ended every process.
        """

    def path(self, host: Path) -> str:
        """Return the path that the job's processes must use for the file `host`. It differs in a container."""

    def send(self, host: Path) -> None:
        """Copy a file or folder from the host into the job's container, at `path(host)`. A host job needs no copy."""

    def fetch(self, host: Path) -> None:
        """Copy `path(host)`, if it exists, out of the job's container to `host`. A host job needs no copy."""

    def follow(self, host: Path) -> Callable[[], bytes]:
        """Return a function that returns the bytes which the job has appended to the file since the last call."""

    def start(self, command: str | Sequence[str], env: dict[str, str], stdout: int, stderr: int) -> Process:
        """Start a command in the job's `cwd`, with no standard input.

        If `stdout` is a terminal, which only a host job's can be, it is the command's standard input too.

        The caller closes the descriptors `stdout` and `stderr` as soon as this returns.
        """

    def keep_running(self) -> None:
        """Keep the processes that are running now, such as a server from `setup`, alive between attempts."""

    def dump_stacks(self, folder: Path, timed_out: bool) -> None:
        """Write the process list to `folder`, and ask processes for their stacks in ways that do not harm them.

        Slow dumps, such as a JVM's, are taken only if `timed_out`.
        """

    def abort_python_processes(self) -> bool:
        """Send SIGABRT to the Python processes that print their stacks only when aborted. Return whether any got it.

        Each prints its stacks to its standard error, and dies.
        """

    def save_container_evidence(self) -> None:
        """Copy the container's `$LANES_JOB_DIR` and the services' logs into the job's folder in the run folder.

        Do nothing for a job without a container or services. This is also called when `open` has failed.
        """

    def close(self) -> None:
        """Remove what `open` created. This is also called when `open` has failed halfway, or was never called."""
