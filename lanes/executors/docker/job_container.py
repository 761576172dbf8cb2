"""Creates and starts the container that a job works in."""

import os
import posixpath
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lanes.config.model.container import Container
from lanes.config.model.field_types import Variable
from lanes.errors import JobError
from lanes.executors.docker import cache_volumes, container_paths, labels, loopback_urls, ports
from lanes.executors.docker.client.endpoint import STANDARD_SOCKET
from lanes.executors.docker.control_shell import MAIN, Control, Identity
from lanes.executors.docker.images.provide import Images, Inspected, name_of
from lanes.executors.docker.resources import CONTAINER, Resources, remove
from lanes.executors.docker.session_info import announce
from lanes.executors.docker.shell_protocol import SH
from lanes.system.signals import signals_blocked

_REMEDY = f"A job's image needs {SH}, and its 'user' must be a number or a name that the image knows."


class Fit(Struct, frozen=True):
    """Launch settings that depend on what is inside. They are guessed, and after a wrong guess it starts over."""

    caches: dict[str, str]  # from each as it was typed to its mount point
    socket_group: str | None


class JobContainer:
    name: str
    control: Control
    identity: Identity
    fit: Fit
    image_env: dict[str, str]

    def __init__(self, resources: Resources, wanted: Container) -> None:
        self._resources = resources
        self._ctx = resources.ctx
        self._daemon = resources.daemon
        self.wanted = wanted
        job = self._ctx.job.definition
        top = container_paths.SANDBOX if job.workspace == "sandbox" else container_paths.WORK
        self.work = container_paths.Work(top, job.artifacts.paths, job.junit)
        self._await_start: Callable[[], object] | None = None

    @property
    def home(self) -> str:
        return self._home(self.identity.home)

    def _home(self, in_image: str) -> str:
        return self._ctx.job.definition.env.get(Variable("HOME")) or in_image or container_paths.HOME

    def begin(self) -> None:
        """Sets off its start, unless something has to come first.

        Services need their network, and caches the project's path. A file that is patched after the container's
        creation would look like the job's own work to a late teardown.
        """
        job = self._ctx.job.definition
        if not self.wanted.image or job.services or job.caches or job.patches:
            return
        if image := Images(self._ctx, self._daemon).present(self.wanted.image):
            self._launch_from(image)

    def open(self, project: str) -> None:
        self.work = replace(self.work, project=project)
        if not self._await_start:
            self._launch_from(Images(self._ctx, self._daemon).get(self.wanted))
        self._wait()
        fit = Fit(self._mount_points(self.home), self._socket_group())
        if fit != self.fit:
            self._relaunch(fit)
        self._announce()

    def recreate(self) -> None:
        """Replace the container with a new one of the same name, which has none of the old one's files."""
        self._relaunch(self.fit)
        if self.wanted.ports:  # the new container has other port numbers
            self._announce()

    def _relaunch(self, fit: Fit) -> None:
        self.close()
        remove(self._daemon, CONTAINER, self.name)
        self._launch(fit)
        self._wait()

    def _announce(self) -> None:
        with self._daemon.trying("read the container's ports") as api:
            published = ports.published(api.inspect_container(self.name)) if self.wanted.ports else {}
        announce(self._ctx, self._daemon, "container", self.name, self.wanted.ports, published)

    def close(self) -> None:
        if "control" in vars(self):
            self.control.close()

    def _launch_from(self, image: Inspected) -> None:
        self._image = name_of(image)
        config = image["Config"] or {}
        self._user = self.wanted.user or config.get("User") or "0"
        self.image_env = dict(pair.partition("=")[::2] for pair in config.get("Env") or ())
        self.name = self._resources.reserve(CONTAINER)
        self.control = Control(self._daemon, self.name)
        is_root = self._user.partition(":")[0] in ("0", "root")
        home = self._home(self.image_env.get("HOME", "/root" if is_root else ""))
        self._launch(Fit(self._mount_points(home), self._guess_socket_group()))

    def _launch(self, fit: Fit) -> None:
        self.fit = fit
        self._ctx.output.progress(f"starting a container from {self._image}")
        self._create(fit)
        with self._daemon.launching(f"start a container from {self._image}", _REMEDY) as api:
            self._shell = self.control.attach(api)
            self._await_start = api.begin_start(self.name)

    def _wait(self) -> None:
        assert self._await_start
        with self._daemon.trying(f"start a container from {self._image}", _REMEDY) as api:
            self._await_start()
            try:
                self.identity = Identity.of(self._shell, api.timeout)
            except ConnectionError:
                code = api.wait(self.name, timeout=api.timeout)["StatusCode"]
                raise JobError(
                    f"{SH} exited with {code} as soon as a container from {self._image} had started. "
                    "Check that the image is made for this processor, and that 'memory' is not too low."
                ) from None

    def _create(self, fit: Fit) -> None:
        ctx, daemon, wanted = self._ctx, self._daemon, self.wanted
        mounts = [
            {"Type": "volume", "Source": cache_volumes.ensure(ctx, daemon, cache, self._user), "Target": point}
            for cache, point in fit.caches.items()
        ]
        if wanted.docker_socket:
            mounts.append({"Type": "bind", "Source": self._socket_source(), "Target": STANDARD_SOCKET})
        bindings = ports.bindings(wanted.published)
        gateway = loopback_urls.gateway_address(daemon, ctx.job.definition, ctx.env)
        settings: dict[str, object] = {
            "Image": self._image,
            "Entrypoint": MAIN,
            **dict.fromkeys(["OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"], True),
            "User": wanted.user,
            "Labels": self._resources.labels | {labels.WORK: msgspec.json.encode(self.work).decode()},
            "Healthcheck": {"Test": ["NONE"]},
            "ExposedPorts": {port: {} for port in bindings},
            "HostConfig": {
                "Mounts": mounts,
                "GroupAdd": [fit.socket_group] if fit.socket_group else None,
                "NetworkMode": self._resources.network or "default",
                "ExtraHosts": [f"{loopback_urls.GATEWAY}:{gateway}"],
                "PortBindings": bindings,
                "Memory": wanted.memory,
                "MemorySwap": wanted.memory,
                "LogConfig": {"Type": "none"},  # its output is Lanes's own talk, which may quote a job's files
            },
        }
        with signals_blocked(), daemon.launching(f"create a container from {self._image}") as api:
            api.create_container_from_config(settings, self.name)

    def _mount_points(self, home: str) -> dict[str, str]:
        return {
            cache: posixpath.normpath(
                home + cache[1:] if cache.startswith("~/") else posixpath.join(self.work.root, cache)
            )
            for cache in self._ctx.job.definition.caches
        }

    def own_folders(self) -> list[str]:
        """What Docker has made for the caches, as root, and the job's user has to own."""
        folders = set()
        for point in map(PurePosixPath, self.fit.caches.values()):
            ours = (self.home, self.work.root)
            between = (parent for parent in point.parents if any(map(parent.parent.is_relative_to, ours)))
            folders |= {point, *between}
        return sorted(map(str, folders))

    def _socket_source(self) -> str:
        """The socket's path on the daemon's own machine."""
        path = self._daemon.endpoint.socket_path
        return path if path and not (self._daemon.remote or self._daemon.in_virtual_machine) else STANDARD_SOCKET

    def _guess_socket_group(self) -> str | None:
        if self.wanted.docker_socket:
            with suppress(OSError):
                return str(os.stat(self._socket_source()).st_gid)
        return None

    def _socket_group(self) -> str | None:
        """Inside, a rootless engine or a virtual machine shows another group than this machine does."""
        if not self.wanted.docker_socket:
            return None
        script = f"[ -w {STANDARD_SOCKET} ] || stat -c %g {STANDARD_SOCKET}"
        return self.control.ask("look at the Docker socket", script).decode().strip() or self.fit.socket_group
