"""The place of a job that has a `container`."""

import os
import posixpath
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lanes.engine.protocols import ExitStatus, Process, Workspace
from lanes.engine.snapshots import Stamp
from lanes.executors.docker import container_logs, container_paths, lanes_source, loopback_urls
from lanes.executors.docker.client.endpoint import STANDARD_SOCKET
from lanes.executors.docker.container_process import ContainerProcess, prepare
from lanes.executors.docker.container_process_tree import ProcessTable
from lanes.executors.docker.file_transfer import Files
from lanes.executors.docker.interactive import Console, interact
from lanes.executors.docker.job_container import JobContainer
from lanes.executors.docker.resources import Resources
from lanes.executors.docker.shell_protocol import Shell
from lanes.executors.docker.tar_archives import TarUpload, upload
from lanes.secrets.detect_credentials import credentials

_FETCHED = "fetched"  # in the scratch folder on the host: copies of the files that the job wrote


class ContainerExecutor:
    python_tools: Sequence[str] = ()  # the image has `nox` and `invoke` on its PATH

    def __init__(self, resources: Resources, container: JobContainer) -> None:
        self._resources = resources
        self._ctx = resources.ctx
        self._daemon = resources.daemon
        self._container = container
        self._wanted = container.wanted
        self._table = ProcessTable(resources, self._container)
        self._started: list[ContainerProcess] = []
        self._shells: list[Shell] = []
        self._next_shell: Shell | None = None
        self._memory_kills = self._restarts = 0
        self._is_open = False
        self._resets = 0
        self._from_scratch: list[Path] = []  # what the scratch folder held at first, such as `$LANES_NEEDS`
        self._sent: dict[Path, None] = {}
        self.env: dict[str, str] = {}

    def open(self, workspace: Workspace) -> None:
        self._container.open(str(workspace.root.relative_to(workspace.top)))
        self._from_scratch = list(self._ctx.paths.scratch.iterdir())
        self._fill(workspace)

    def reset(self, workspace: Workspace) -> None:
        """Start over in a new container, with a fresh copy of `workspace` and a fresh home.

        What the attempt left in `$LANES_JOB_DIR` goes to `attempts/<number>` first. The caller must already have
        fetched the watched files that it wants. Services and caches stay as they are.
        """
        self._resets += 1
        self._save_job_folder(self._ctx.paths.folder / "attempts" / str(self._resets))
        self._is_open = False
        self._close_shells()
        self._container.recreate()
        self._table = ProcessTable(self._resources, self._container)
        self._started = []
        self._memory_kills = 0
        self._fill(workspace)
        for host in list(filter(Path.exists, self._sent)):  # a driver may send its plugin only once
            self.send(host)

    def _fill(self, workspace: Workspace) -> None:
        """Copy the workspace and the scratch folder into a container that has just started."""
        self._workspace = workspace
        own = {self._ctx.paths.folder: container_paths.JOB_FOLDER, self._ctx.paths.scratch: container_paths.SCRATCH}
        self._layout = container_paths.Layout({workspace.top: self._container.work.top, **own})
        self._next_shell = self._new_shell()  # the daemon starts it while the files go in
        self.env = self._environment()
        self._ctx.output.progress("copying the project into the container")
        with self._sending() as parcel:
            for folder in (
                container_paths.TOP,
                container_paths.JOB_FOLDER,
                container_paths.SCRATCH,
                container_paths.HOME,
                *self._container.own_folders(),
            ):
                parcel.add_folder(folder)
            for tree in (*self._from_scratch, workspace.top):
                parcel.add(tree, self.path(tree))
            if lanes_source.is_needed(workspace.root):
                parcel.add_bytes(container_paths.PACKAGE, lanes_source.zipped())
        self._is_open = True

    def _environment(self) -> dict[str, str]:
        ctx, job = self._ctx, self._ctx.job.definition
        env = {name: value for name, value in self._daemon.api.proxy_variables().items() if name not in ctx.env}
        for password in credentials(env):
            ctx.output.masker.add(password, declared=False)
        env["HOME"] = self._container.home
        for name, value in loopback_urls.inherited(job, ctx.env).items():
            env[name] = loopback_urls.rewrite(value)
            if ctx.output.masker.holds(os.fsencode(value)):
                ctx.output.masker.add(env[name], declared=name in {secret.name for secret in job.secrets})
        if self._wanted.docker_socket:
            env["DOCKER_HOST"] = f"unix://{STANDARD_SOCKET}"
        # The image's value is spelled out, because a driver that adds to the variable would otherwise replace it.
        search = [ctx.env.get("PYTHONPATH", self._container.image_env.get("PYTHONPATH"))]
        search += [container_paths.PACKAGE] if lanes_source.is_needed(self._workspace.root) else []
        if any(search):
            env["PYTHONPATH"] = ":".join(filter(None, search))
        return env

    def path(self, host: Path) -> str:
        return self._layout.path(host)

    def send(self, host: Path) -> None:
        inside = self.path(host)
        self._sent[host] = None
        with self._sending() as parcel:
            for parent in reversed(host.parents):
                if self._layout.find(parent) and not parent.is_relative_to(self._workspace.top):
                    parcel.add_folder(self.path(parent))
            parcel.add(host, inside)

    @contextmanager
    def _sending(self) -> Iterator[TarUpload]:
        owner = self._container.identity
        with (
            self._daemon.trying("copy files into the container") as api,
            upload(api, self._container.name, owner.uid, owner.gid) as parcel,
        ):
            yield parcel

    @property
    def _cwd(self) -> str:
        return posixpath.normpath(posixpath.join(self._container.work.root, self._ctx.job.definition.cwd))

    @property
    def _files(self) -> Files:
        return Files(self._container.control, self._container.work)

    def fetch(self, host: Path) -> None:
        if not self._container.control.surely_lacks(self.path(host)):  # the daemon takes longer to say so
            self._files.fetch(self.path(host), host)

    def follow(self, host: Path) -> Callable[[], bytes]:
        return self._files.follow(self.path(host))

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return self._files.stamps(globs, confined)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return self._files.bring(names, self._ctx.paths.scratch / _FETCHED)

    def start(self, command: str | Sequence[str], env: dict[str, str], stdout: int, stderr: int) -> Process:
        shell, self._next_shell = self._next_shell or self._new_shell(), None
        with self._daemon.trying("start a command in the container") as api:
            prepare(shell, command, env, self._cwd, api.timeout)
        self._started.append(ContainerProcess(self._daemon, shell, stdout, stderr, self._explain))
        return self._started[-1]

    def interact(self, console: Console, env: dict[str, str]) -> int:
        with self._daemon.trying("run a shell in the container") as api:
            return interact(api, self._container.name, console, env, self._cwd)

    def _new_shell(self) -> Shell:
        with self._daemon.trying("start a shell in the container") as api:
            shell = Shell.beside(api, self._container.name)
        self._shells.append(shell)
        return shell

    def _explain(self, exit: ExitStatus) -> ExitStatus:
        control = self._container.control
        memory_kills, self._memory_kills = self._memory_kills, control.memory_kills()
        restarts, self._restarts = self._restarts, control.restarts
        if self._restarts > restarts:
            return ExitStatus(exit.code, detail="its container was stopped from outside")
        if self._memory_kills > memory_kills:
            remedy = "Raise 'memory'" if self._wanted.memory else "Give Docker more, or run fewer jobs at once"
            return ExitStatus(exit.code, detail=f"out of memory (OOM). {remedy}")
        return exit

    def keep_running(self) -> None:
        self._table.keep_running()

    def dump(self, folder: Path, timed_out: bool) -> None:
        if self._is_open:
            self._table.dump(folder, timed_out)

    def signal(self, number: int, everything: bool) -> bool:
        if not self._is_open:
            return False
        # A command that has only just been handed to its shell is not in the table yet.
        starting = number != signal.SIGABRT and not all(process.ended.is_set() for process in self._started)
        return self._table.signal(number, everything) or starting

    def collect(self) -> None:
        if self._is_open:
            self._save_job_folder(self._ctx.paths.folder)
        self._container.close()  # it stops during the rest of the teardown

    def _save_job_folder(self, target: Path) -> None:
        if not self._files.is_empty(container_paths.JOB_FOLDER):  # an empty archive is slow too
            with self._daemon.trying("copy the job's folder out of the container") as api:
                container_logs.save_job_folder(api, self._container.name, target)

    def close(self) -> None:
        if self._is_open:
            self._container.control.let_end()
        self._close_shells()

    def _close_shells(self) -> None:
        while self._shells:
            self._shells.pop().close()
