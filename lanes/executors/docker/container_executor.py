"""Runs a job's commands in its container, on a copy of the workspace."""

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from lanes.config.model.job import Job
from lanes.engine.executor_protocol import ExitStatus, Process
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.snapshots import Stamp
from lanes.engine.workspace_protocol import Workspace
from lanes.executors.docker import container_logs, container_paths, lanes_source, loopback_urls
from lanes.executors.docker.client.endpoint import STANDARD_SOCKET
from lanes.executors.docker.container_process import ContainerProcess, prepare_shell
from lanes.executors.docker.container_process_table import ContainerProcessTable
from lanes.executors.docker.file_transfer import FileTransfer
from lanes.executors.docker.interactive import Console, interact
from lanes.executors.docker.job_container import JobContainer
from lanes.executors.docker.shell_protocol import Shell
from lanes.executors.docker.tar_archives import TarUpload, upload
from lanes.executors.process_tree import ProcessTree
from lanes.secrets.detect_credentials import credentials

_FETCHED = "fetched"  # The folder in the host's scratch folder for copies of the files that the job wrote.


class ContainerExecutor:
    """The `Executor` for a job with a `container`. The protocol describes its methods. `DockerExecutor` wraps it."""

    python_tools: Sequence[str] = ()  # The image is expected to have `nox` and `invoke` on its PATH.
    works_on_copy = True
    sees_host_files = False

    def __init__(
        self, job: Job, job_env: Mapping[str, str], container: JobContainer, paths: JobPaths, output: JobOutput
    ) -> None:
        self.env: dict[str, str] = {}
        self._job = job
        self._job_env = job_env
        self._container = container
        self._daemon = container.daemon
        self._paths = paths
        self._output = output
        self._is_open = False
        self._started: list[ContainerProcess] = []
        self._shells: list[Shell] = []
        self._next_shell: Shell | None = None
        self._memory_kills = 0
        self._restarts = 0
        self._resets = 0
        self._initial_scratch: list[Path] = []  # What the scratch folder held at first, such as `$LANES_NEEDS`.
        self._sent: dict[Path, None] = {}  # An ordered set of the paths that `send` was given.

    def open(self, workspace: Workspace) -> None:
        self._container.open(str(workspace.root.relative_to(workspace.top)))
        self._initial_scratch = list(self._paths.scratch.iterdir())
        self._copy_in(workspace)

    def reset(self, workspace: Workspace) -> None:
        """Start over in a new container, with a fresh copy of `workspace` and a fresh home.

        What the attempt left in `$LANES_JOB_DIR` goes to `attempts/<number>` first. The caller must already have
        fetched the artifacts and reports that it wants. Services and caches stay as they are.
        """
        self._resets += 1
        self._save_job_folder(self._paths.folder / "attempts" / str(self._resets))
        self._is_open = False
        self._close_shells()
        self._container.recreate()
        self._started = []
        self._memory_kills = 0
        self._copy_in(workspace)
        for host in list(self._sent):  # A runner may send a file, such as its plugin, only before the first attempt.
            if host.exists():
                self.send(host)

    def _copy_in(self, workspace: Workspace) -> None:
        """Copy the workspace and the scratch folder into a container that has just started."""
        self._workspace = workspace
        self._tree = ProcessTree(ContainerProcessTable(self._container.control))
        self._path_map = container_paths.PathMap(
            {
                workspace.top: self._container.workspace.top,
                self._paths.folder: container_paths.JOB_FOLDER,
                self._paths.scratch: self._container.workspace.scratch,
            }
        )
        self._next_shell = self._new_shell()  # The daemon starts the first command's shell while the files are copied.
        self.env = self._environment()
        self._output.progress("copying the project into the container")
        with self._uploading() as archive:
            for folder in (*self._container.workspace.lanes_folders, *self._container.cache_folders()):
                archive.add_folder(folder)
            for host in (*self._initial_scratch, workspace.top):
                archive.add(host, self.path(host))
            if lanes_source.is_needed(workspace.root):
                archive.add_bytes(container_paths.PACKAGE, lanes_source.zipped())
        self._is_open = True

    def _environment(self) -> dict[str, str]:
        """Return the variables that have to be added or changed because the job runs in a container."""
        env = self._proxy_variables() | {"HOME": self._container.home} | self._variables_with_loopback_urls()
        if self._container.config.docker_socket:
            env["DOCKER_HOST"] = f"unix://{STANDARD_SOCKET}"
        # The image's PYTHONPATH is repeated here, or a runner that adds to the variable would replace it.
        python_path = [self._job_env.get("PYTHONPATH", self._container.image_env.get("PYTHONPATH"))]
        if lanes_source.is_needed(self._workspace.root):
            python_path.append(container_paths.PACKAGE)
        if any(python_path):
            env["PYTHONPATH"] = ":".join(filter(None, python_path))
        return env

    def _proxy_variables(self) -> dict[str, str]:
        """Return the proxy variables from Docker's config that the job does not set. Their passwords become secrets."""
        proxies = self._daemon.api.proxy_variables() if self._container.config.has_network else {}
        env = {name: value for name, value in proxies.items() if name not in self._job_env}
        for password in credentials(env):
            self._output.masker.add(password, declared=False)
        return env

    def _variables_with_loopback_urls(self) -> dict[str, str]:
        """Return the inherited variables that hold a loopback URL, with its host changed to `host.docker.internal`.

        If the original value holds a secret, the rewritten value is registered as a secret too.
        """
        secret_names = {secret.name for secret in self._job.secrets}
        env = {}
        for name, value in loopback_urls.variables_to_rewrite(self._job, self._job_env).items():
            env[name] = loopback_urls.rewrite(value)
            if self._output.masker.holds(os.fsencode(value)):
                self._output.masker.add(env[name], declared=name in secret_names)
        return env

    def path(self, host: Path) -> str:
        return self._path_map.path(host)

    def send(self, host: Path) -> None:
        inside = self.path(host)
        self._sent[host] = None
        with self._uploading() as archive:
            # Docker would create missing parent folders as root. Those in the workspace exist already.
            for parent in reversed(host.parents):
                if self._path_map.find(parent) and not parent.is_relative_to(self._workspace.top):
                    archive.add_folder(self.path(parent))
            archive.add(host, inside)

    @contextmanager
    def _uploading(self) -> Iterator[TarUpload]:
        """Yield an archive to fill, which is unpacked in the container as the job's user when the block ends."""
        user = self._container.user
        with (
            self._daemon.trying("copy files into the container") as api,
            upload(api, self._container.name, user.uid, user.gid) as archive,
        ):
            yield archive

    @property
    def _cwd(self) -> str:
        """The folder in the container in which the job's commands start."""
        return posixpath.normpath(posixpath.join(self._container.workspace.root, self._job.cwd))

    @property
    def _files(self) -> FileTransfer:
        return FileTransfer(self._container.control, self._container.workspace)

    def fetch(self, host: Path) -> None:
        # The shell says that a file is missing much sooner than the daemon does.
        if not self._container.control.is_known_missing(self.path(host)):
            self._files.fetch(self.path(host), host)

    def follow(self, host: Path) -> Callable[[], bytes]:
        return self._files.follow(self.path(host))

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return self._files.stamps(globs, confined)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return self._files.copy_to_host(names, self._paths.scratch / _FETCHED)

    def start(self, command: str | Sequence[str], env: dict[str, str], stdout: int, stderr: int) -> Process:
        shell = self._next_shell or self._new_shell()
        self._next_shell = None
        with self._daemon.trying("start a command in the container") as api:
            prepare_shell(shell, command, env, self._cwd, api.timeout)
        process = ContainerProcess(self._daemon, shell, stdout, stderr, self._explain_failure)
        self._started.append(process)
        return process

    def interact(self, console: Console, env: dict[str, str]) -> int:
        """Run an interactive shell in the container for `lanes shell`, and return its exit code."""
        with self._daemon.trying("run a shell in the container") as api:
            return interact(api, self._container.name, console, env, self._cwd)

    def _new_shell(self) -> Shell:
        """Start a shell in the container for one command, and remember to close it."""
        with self._daemon.trying("start a shell in the container") as api:
            shell = Shell.start_in(api, self._container.name)
        self._shells.append(shell)
        return shell

    def _explain_failure(self, exit: ExitStatus) -> ExitStatus:
        """Return a failed command's exit status, with a cause if the container was stopped or ran out of memory.

        Only what has happened since the previous failed command counts.
        """
        control = self._container.control
        memory_kills = control.memory_kills()  # This restarts a container that has stopped, so it must come first.
        ran_out_of_memory = memory_kills > self._memory_kills
        was_stopped = control.restarts > self._restarts
        self._memory_kills = memory_kills
        self._restarts = control.restarts
        if was_stopped:
            return ExitStatus(exit.code, detail="its container was stopped from outside")
        if ran_out_of_memory:
            remedy = "Give Docker more, or run fewer jobs at once"
            if self._container.config.memory:
                remedy = "Raise 'memory'"
            return ExitStatus(exit.code, detail=f"out of memory (OOM). {remedy}")
        return exit

    def keep_running(self) -> None:
        self._tree.keep_running()

    def dump_stacks(self, folder: Path, timed_out: bool) -> None:
        if self._is_open:
            self._tree.dump_stacks(folder, self._output.masker.clean, timed_out)

    def abort_python_processes(self) -> bool:
        return self._is_open and self._tree.abort_python_processes()

    def has_processes(self, everything: bool) -> bool:
        return self._is_open and self._apply_to_processes(self._tree.has_processes, everything)

    def terminate(self, everything: bool) -> bool:
        return self._is_open and self._apply_to_processes(self._tree.terminate, everything)

    def kill(self, everything: bool) -> bool:
        return self._is_open and self._apply_to_processes(self._tree.kill, everything)

    def _apply_to_processes(self, action: Callable[[bool], bool], everything: bool) -> bool:
        """Call a method of the process tree, and return whether the job has processes.

        A command that has only just been handed to its shell counts too, although it is not in the process table yet.
        """
        has_unfinished_command = not all(process.ended.is_set() for process in self._started)
        return action(everything) or has_unfinished_command

    def save_container_evidence(self) -> None:
        if self._is_open:
            self._save_job_folder(self._paths.folder)
        self._container.close()  # The container then stops while the rest of the teardown goes on.

    def _save_job_folder(self, target: Path) -> None:
        """Copy the container's `$LANES_JOB_DIR` to `target` on the host, unless it is empty."""
        if not self._files.is_empty(container_paths.JOB_FOLDER):  # Downloading even an empty folder is slow.
            with self._daemon.trying("copy the job's folder out of the container") as api:
                container_logs.save_job_folder(api, self._container.name, target)

    def close(self) -> None:
        try:
            if self._is_open:
                self._container.control.close_and_wait()
            self._close_shells()
        finally:
            self._container.close()

    def _close_shells(self) -> None:
        while self._shells:
            self._shells.pop().close()
