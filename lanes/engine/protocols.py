"""The parts that a job is made of. The engine calls them, in one slot process for each running job."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from lanes.outcome import AttemptReport, Finding
from lanes.results import RunResult

if TYPE_CHECKING:
    from lanes.engine.snapshots import Stamp
    from lanes.engine.supervisor import Supervisor


class ProcessSpec(Struct, frozen=True, kw_only=True):
    """One process to start. Paths in `command` and `env` are as the job sees them."""

    command: str | Sequence[str]  # a script or an argv
    env: dict[str, str] = {}  # on top of the job's
    label: str = ""  # starts each of its lines in the log, where several run at once
    stdout: Path | None = None  # a host file that takes its masked standard output, in place of the log
    stderr: Path | None = None
    unmasked_stdout: Path | None = None  # with `stdout`: a file in the scratch folder that takes it as it came


class ExitStatus(Struct, frozen=True):
    code: int  # below zero: the signal that ended it
    timed_out: bool = False
    stopped: bool = False  # with the run
    detail: str = ""  # a cause that the place knows, such as "out of memory"


class Runner(Protocol):
    """What a job does. One driver makes all of the job's attempts, so it can remember the earlier ones."""

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        """Leaves the job's tests, if it has any, in `junit.xml` in the job's folder."""


class JobSelector(Protocol):
    """Picks a run's jobs as it goes, in the main process."""

    @property
    def held(self) -> Collection[str]:
        """The jobs that start only when they are asked for."""

    def advance(self, run: RunResult) -> Collection[str]:
        """Called when nothing runs and nothing can start. The held jobs to start next; none ends the run."""


class Launcher(Protocol):
    """A job's `run` or `nox`, for the drivers that start it."""

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """`tests` fills `${{ tests }}`."""

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return what the exit alone says, or None for a success."""


class Workspace(Protocol):
    """The host folder that a job works in, or that its container gets a copy of."""

    root: Path  # stands for the folder of lanes.yaml
    top: Path  # `root`, or the top of the repository where a copy holds more than `root`
    env: dict[str, str]  # for the job, once open

    def open(self) -> None: ...

    def reset(self) -> None:
        """Put back the files that the job started with. Only a sandbox does anything."""

    def verify(self) -> None:
        """After each attempt. Raises `JobError` if it tested something other than this workspace."""

    def close(self) -> None:
        """Also called when `open` has failed halfway."""


class Process(Protocol):
    def poll(self) -> ExitStatus | None:
        """Never blocks. Raises `JobError` when the place has lost the process."""


class JobFiles(Protocol):
    """The files in a job's workspace, as the job sees them."""

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        """Return the version of each matching file. If `confined`, no wildcard follows a link out of the workspace."""

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        """Return a host path for each of these files."""


class JobTeardown(Protocol):
    """A job's teardown. Neither half raises: a step that fails is reported in the job's result."""

    def save_evidence(self) -> None:
        """End the job's processes, and complete its folder."""

    def close(self) -> None:
        """Publish the job's folder, and remove all else that was made for the job."""


class Executor(JobFiles, Protocol):
    """Where a job's processes run: the host, or a container.

    A "host" path is one below the job's folder, its scratch folder or its workspace.
    """

    env: dict[str, str]  # for the job, once open
    python_tools: Sequence[str]  # put before `nox` or `invoke` to start it

    @property
    def works_on_copy(self) -> bool:
        """Whether the job's processes change a copy of the workspace, and leave its files on the host as they are."""

    @property
    def sees_host_files(self) -> bool:
        """Whether the job's processes can use any path on the host: the checkout, the user's home, Lanes itself."""

    @property
    def supports_hold(self) -> bool:
        """Whether the job has something that `--hold` keeps alive for the user to inspect, such as a service."""

    @property
    def removes_leaked_containers(self) -> bool:
        """Whether `collect` removes the containers that the job's own commands have started and left behind."""

    def begin(self) -> None:
        """Sets off what can go on while the workspace is prepared."""

    def open(self, workspace: Workspace) -> None: ...

    def reset(self, workspace: Workspace) -> None:
        """Start afresh from the workspace, once every process has ended."""

    def path(self, host: Path) -> str:
        """The same file, as the job's processes name it."""

    def send(self, host: Path) -> None:
        """Makes a file or folder visible to the job, at `path(host)`."""

    def fetch(self, host: Path) -> None:
        """Brings back what the job has at `path(host)`, if anything."""

    def follow(self, host: Path) -> Callable[[], bytes]:
        """A function that returns what was added to the job's file since it was last called."""

    def start(self, command: str | Sequence[str], env: dict[str, str], stdout: int, stderr: int) -> Process:
        """Starts it in the job's `cwd`, with no stdin. The caller closes its descriptors right away."""

    def keep_running(self) -> None:
        """What runs now, such as a server from `setup`, is to outlive the attempts."""

    def dump(self, folder: Path, timed_out: bool) -> None:
        """Writes down what the processes are doing, and harms none. Quick, unless `timed_out`."""

    def signal(self, number: int, everything: bool) -> bool:
        """Signals the job's processes, the spared ones only with `everything`. Returns whether there were any.

        Signal 0 only asks. SIGABRT goes to those alone that answer it with a stack on their stderr.
        """

    def collect(self) -> None:
        """Brings back the job's folder and any other evidence. Also called when `open` has failed halfway."""

    def close(self) -> None:
        """Removes what `begin` and `open` made. Also called when one has failed halfway."""
