"""Creates and starts the container that a job's commands run in."""

import os
import posixpath
from collections.abc import Mapping
from contextlib import suppress
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lanes.config.model.field_types import Variable
from lanes.config.model.job import Job
from lanes.engine.job_output import JobOutput
from lanes.errors import JobError
from lanes.executors.docker import cache_volumes, container_paths, labels, loopback_urls, ports
from lanes.executors.docker.client.endpoint import STANDARD_SOCKET
from lanes.executors.docker.client.socket_client import PendingReply
from lanes.executors.docker.control_shell import ENTRYPOINT, ContainerUser, ControlShell
from lanes.executors.docker.images.provide import ImageProvider, name_of
from lanes.executors.docker.images.pull import InspectedImage, find_image
from lanes.executors.docker.resources import CONTAINER, DockerResources, remove
from lanes.executors.docker.session_info import SessionInfo
from lanes.executors.docker.shell_protocol import SH, Shell
from lanes.system.signals import signals_blocked
from lanes.system.working_tree import find_git_top

_START_REMEDY = f"A job's image needs {SH}, and its 'user' must be a number or a name that the image knows."


class LaunchSettings(Struct, frozen=True):
    """The caches' mount points and the Docker socket's group, which a container needs before it is created.

    They depend on the workspace, or on facts that show only inside the running container, such as its user's home. So
    they are guessed at first. After a wrong guess, the container is replaced by one with the right settings.
    """

    cache_mount_points: dict[str, str]  # By each cache's path as it is written in the config.
    socket_group: str | None  # The id of the group that may use the mounted Docker socket.


class JobContainer:
    """The container of one job. `name`, `user` and `image_env` are set by `open`."""

    name: str
    user: ContainerUser
    image_env: dict[str, str]
    _shell: Shell  # The container's main process, as it was at the launch.

    def __init__(
        self,
        job: Job,
        job_env: Mapping[str, str],
        resources: DockerResources,
        images: ImageProvider,
        session_info: SessionInfo,
        output: JobOutput,
    ) -> None:
        assert job.container
        self.config = job.container
        self.daemon = resources.daemon
        self.workspace = container_paths.workspace_for(job)
        self._job = job
        self._job_env = job_env
        self._resources = resources
        self._images = images
        self._session_info = session_info
        self._output = output
        self._control: ControlShell | None = None
        self._start_reply: PendingReply | None = None

    @property
    def control(self) -> ControlShell:
        """The shell in the running container through which Lanes lists files and processes, and sends signals."""
        assert self._control
        return self._control

    @property
    def home(self) -> str:
        """The value of `HOME` for the job's commands."""
        return self._choose_home(self.user.home)

    def begin_opening(self) -> None:
        """Let the daemon start the container while Lanes prepares the workspace, unless something has to come first.

        The services' network has to exist, and a container should not sit idle while its job waits for a lock. A build
        or a pull can take minutes, so a workspace that cannot be prepared should fail before it.
        """
        if self._job.locks or self._job.services or self.config.build:
            return
        if image := find_image(self.daemon, str(self.config.image)):
            self.workspace = replace(self.workspace, project=self._guess_project())
            self._begin_first_launch(image)

    def open(self, project: str) -> None:
        """Start the container, or wait for the start that `begin_opening` has requested.

        `project` is the path from the top of the copied repository to the folder of lanes.yaml.
        """
        self.workspace = replace(self.workspace, project=project)
        if self._control is None:
            self._begin_first_launch(self._images.get(self.config))
        self._finish_launch()
        actual = LaunchSettings(self._cache_mount_points(self.home), self._read_socket_group())
        if actual != self._settings:
            self._relaunch(actual)
        self._announce()

    def _begin_first_launch(self, image: InspectedImage) -> None:
        """Launch a container from the image, with guessed settings."""
        image_config = image["Config"] or {}
        self._image = name_of(image)
        self._user_name = self.config.user or image_config.get("User") or "0"
        self.image_env = {}
        for assignment in image_config.get("Env") or ():
            name, _, value = assignment.partition("=")
            self.image_env[name] = value
        self.name = self._resources.reserve(CONTAINER)
        self._control = ControlShell(self.daemon, self.name)
        self._begin_launch(LaunchSettings(self._cache_mount_points(self._guess_home()), self._guess_socket_group()))

    def recreate(self) -> None:
        """Replace the container with a new one of the same name, which has none of the old one's files."""
        self._relaunch(self._settings)
        if self.config.ports:  # The new container's ports are published at other numbers.
            self._announce()

    def close(self) -> None:
        """Close the control shell, which makes the container stop."""
        if self._start_reply:
            self._start_reply.close()
        if self._control:
            self._control.close()

    def cache_folders(self) -> list[str]:
        """Return the caches' mount points, and the folders between them and the home or the workspace.

        Docker creates these as root, so they have to be handed over to the job's user:
        https://github.com/docker/docs/issues/7143
        """
        folders = set()
        for mount_point in map(PurePosixPath, self._settings.cache_mount_points.values()):
            folders.add(str(mount_point))
            for folder in mount_point.parents:
                if folder.parent.is_relative_to(self.home) or folder.parent.is_relative_to(self.workspace.root):
                    folders.add(str(folder))
        return sorted(folders)

    def _relaunch(self, settings: LaunchSettings) -> None:
        """Remove the container, and start a new one with these settings."""
        self.close()
        remove(self.daemon, CONTAINER, self.name)
        self._begin_launch(settings)
        self._finish_launch()

    def _begin_launch(self, settings: LaunchSettings) -> None:
        """Create the container, and ask the daemon to start it."""
        self._settings = settings
        self._output.progress(f"starting a container from {self._image}")
        config = self._docker_config(settings)
        with signals_blocked(), self.daemon.trying_early(f"create a container from {self._image}") as api:
            api.create_container_from_config(config, self.name)
        with self.daemon.trying_early(f"start a container from {self._image}", _START_REMEDY) as api:
            self._shell = self.control.attach(api)
            self._start_reply = api.request_start(self.name)

    def _finish_launch(self) -> None:
        """Wait until the container has started, and find out which user its shell runs as."""
        with self.daemon.trying(f"start a container from {self._image}", _START_REMEDY) as api:  # It imports the SDK.
            if self._start_reply:
                self._start_reply.wait()
            try:
                self.user = ContainerUser.of(self._shell, api.timeout)
            except ConnectionError:
                code = api.wait(self.name, timeout=api.timeout)["StatusCode"]
                raise JobError(
                    f"{SH} exited with {code} as soon as a container from {self._image} had started. "
                    "Check that the image is made for this processor, and that 'memory' is not too low."
                ) from None

    def _docker_config(self, settings: LaunchSettings) -> dict[str, object]:
        """Return the body of the request that creates the container."""
        port_bindings = ports.bindings(self.config.published)
        return {
            "Image": self._image,
            "Entrypoint": ENTRYPOINT,
            "OpenStdin": True,
            "StdinOnce": True,  # The shell's input ends when Lanes disconnects, so the container stops if Lanes dies.
            "AttachStdin": True,
            "AttachStdout": True,
            "AttachStderr": True,
            "User": self.config.user,
            "Labels": self._resources.labels | {labels.WORK: msgspec.json.encode(self.workspace).decode()},
            "Healthcheck": {"Test": ["NONE"]},
            "ExposedPorts": {port: {} for port in port_bindings},
            "HostConfig": {
                "Mounts": self._mounts(settings),
                "GroupAdd": [settings.socket_group] if settings.socket_group else None,
                **self._network_settings(),
                "PortBindings": port_bindings,
                "Memory": self.config.memory,
                "MemorySwap": self.config.memory,
                # Docker must not store the control shell's output, which may quote the job's files unmasked.
                "LogConfig": {"Type": "none"},
            },
        }

    def _network_settings(self) -> dict[str, object]:
        """Return the part of the container's `HostConfig` that decides what it can reach."""
        if self.config.has_network:
            gateway = loopback_urls.gateway_address(self.daemon, self._job, self._job_env)
            hosts = [f"{loopback_urls.GATEWAY}:{gateway}"]
            return {"NetworkMode": self._resources.network or "default", "ExtraHosts": hosts}
        if self._resources.internal_network:
            # Without a name server of its own, Docker may pass the container's queries on from the host.
            return {"NetworkMode": self._resources.internal_network, "Dns": [ports.LOOPBACK]}
        return {"NetworkMode": "none"}

    def _mounts(self, settings: LaunchSettings) -> list[dict[str, str]]:
        """Return the container's mounts, and create the cache volumes among them that do not exist yet."""
        mounts = []
        for cache, mount_point in settings.cache_mount_points.items():
            volume = cache_volumes.ensure(self._resources, cache, self._user_name)
            mounts.append({"Type": "volume", "Source": volume, "Target": mount_point})
        if self.config.docker_socket:
            mounts.append({"Type": "bind", "Source": self._socket_source(), "Target": STANDARD_SOCKET})
        return mounts

    def _announce(self) -> None:
        """Write the container's name and published ports to `session-info.txt`, and show the ports to the user."""
        published = {}
        if self.config.ports:
            with self.daemon.trying("read the container's ports") as api:
                published = ports.published(api.inspect_container(self.name))
        self._session_info.announce("container", self.name, self.config.ports, published)

    def _choose_home(self, home_in_image: str) -> str:
        """Return the job's own `HOME` if it sets one, else the user's home in the image, else one that Lanes makes."""
        return self._job.env.get(Variable("HOME")) or home_in_image or self.workspace.spare_home

    def _guess_project(self) -> str:
        """Return the probable value of `project` for `open`, without running git."""
        folder = self._resources.project.resolve()
        top = find_git_top(folder)
        if top is None or self._job.workspace == "sandbox":
            return "."
        return str(folder.relative_to(top))

    def _guess_home(self) -> str:
        """Return the probable value of `home`, from the image's settings alone."""
        is_root = self._user_name.partition(":")[0] in ("0", "root")
        return self._choose_home(self.image_env.get("HOME", "/root" if is_root else ""))

    def _cache_mount_points(self, home: str) -> dict[str, str]:
        """Return the path in the container of each of the job's caches. `~/` stands for `home`."""
        mount_points = {}
        for cache in self._job.caches:
            if cache.startswith("~/"):
                path = home + cache.removeprefix("~")
            else:
                path = posixpath.join(self.workspace.root, cache)
            mount_points[cache] = posixpath.normpath(path)
        return mount_points

    def _socket_source(self) -> str:
        """Return the path of the Docker socket on the daemon's own machine."""
        path = self.daemon.endpoint.socket_path
        if not path or self.daemon.remote or self.daemon.in_virtual_machine:
            return STANDARD_SOCKET
        return path

    def _guess_socket_group(self) -> str | None:
        """Return the id of the Docker socket's group on the host, or None if the job needs none or it is unknown."""
        if self.config.docker_socket:
            with suppress(OSError):
                return str(os.stat(self._socket_source()).st_gid)
        return None

    def _read_socket_group(self) -> str | None:
        """Return the id of the group that the job's user must be in to use the Docker socket.

        If the user can already write to the socket, that is the group that the container was started with. With a
        rootless engine or a virtual machine, the socket's group inside the container differs from that on the host.
        """
        if not self.config.docker_socket:
            return None
        script = f"[ -w {STANDARD_SOCKET} ] || stat -c %g {STANDARD_SOCKET}"
        return self.control.ask("look at the Docker socket", script).decode().strip() or self._settings.socket_group
