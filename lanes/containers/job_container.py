"""Creates and starts the container that a job works in."""

import os
import posixpath
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

import msgspec
from docker.types import LogConfig, Mount
from msgspec import Struct

from lanes.config.model.container import Container
from lanes.config.model.values import Variable
from lanes.containers import labels, layout, loopback, ports, volumes
from lanes.containers.control import MAIN, Control, Identity
from lanes.containers.endpoint import STANDARD_SOCKET
from lanes.containers.images import Images, name_of
from lanes.containers.resources import CONTAINER, Resources, remove
from lanes.containers.session_info import announce
from lanes.containers.shells import SH
from lanes.errors import JobError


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

    def __init__(self, resources: Resources, wanted: Container, work: layout.Work) -> None:
        self._resources = resources
        self._ctx = resources.ctx
        self._daemon = resources.daemon
        self._wanted = wanted
        self._work = work

    @property
    def home(self) -> str:
        return self._home(self.identity.home)

    def _home(self, in_image: str) -> str:
        return self._ctx.job.definition.env.get(Variable("HOME")) or in_image or layout.HOME

    def open(self) -> None:
        self._image = Images(self._ctx, self._daemon).get(self._wanted)
        config = self._image["Config"] or {}
        self._user = self._wanted.user or config.get("User") or "0"
        self.image_env = dict(pair.partition("=")[::2] for pair in config.get("Env") or ())
        self.name = self._resources.reserve(CONTAINER)
        self._ctx.progress(f"starting a container from {name_of(self._image)}")
        is_root = self._user.partition(":")[0] in ("0", "root")
        home = self._home(self.image_env.get("HOME", "/root" if is_root else ""))
        self._launch(Fit(self._mount_points(home), self._guess_socket_group()))
        fit = Fit(self._mount_points(self.home), self._socket_group())
        if fit != self.fit:
            self.close()
            remove(self._daemon, CONTAINER, self.name)
            self._launch(fit)
        with self._daemon.trying("read the container's ports") as api:
            published = ports.published(api.inspect_container(self.name)) if self._wanted.ports else {}
        announce(self._ctx, self._daemon, "container", self.name, self._wanted.ports, published)

    def close(self) -> None:
        if "control" in vars(self):
            self.control.close()

    def _launch(self, fit: Fit) -> None:
        self.fit = fit
        self._daemon.begin(partial(self._create, fit)).result()
        image = name_of(self._image)
        remedy = f"A job's image needs {SH}, and its 'user' must be a number or a name that the image knows."
        with self._daemon.trying(f"start a container from {image}", remedy) as api:
            self.control = Control(self._daemon, self.name)
            try:
                self.identity = Identity.of(self.control.start(), api.timeout)
            except ConnectionError:
                code = api.wait(self.name, timeout=api.timeout)["StatusCode"]
                raise JobError(
                    f"{SH} exited with {code} as soon as a container from {image} had started. "
                    "Check that the image is made for this processor, and that 'memory' is not too low."
                ) from None

    def _create(self, fit: Fit) -> None:
        ctx, daemon, wanted = self._ctx, self._daemon, self._wanted
        mounts = [Mount(point, volumes.ensure(ctx, daemon, cache, self._user)) for cache, point in fit.caches.items()]
        if wanted.docker_socket:
            mounts.append(Mount(STANDARD_SOCKET, self._socket_source(), "bind"))
        with daemon.trying(f"create a container from {name_of(self._image)}") as api:
            api.create_container(
                name_of(self._image),
                name=self.name,
                entrypoint=MAIN,
                stdin_open=True,
                user=wanted.user,
                labels=self._resources.labels | {labels.WORK: msgspec.json.encode(self._work).decode()},
                healthcheck={"test": ["NONE"]},
                ports=[*wanted.published],
                host_config=api.create_host_config(
                    mounts=mounts,
                    group_add=[fit.socket_group] if fit.socket_group else None,
                    network_mode=self._resources.network or None,
                    extra_hosts={loopback.GATEWAY: loopback.gateway_address(daemon, ctx.job.definition, ctx.env)},
                    port_bindings=ports.bindings(wanted.published),
                    mem_limit=wanted.memory,
                    memswap_limit=wanted.memory,
                    log_config=LogConfig(type="none"),  # its output is Lanes's own talk, which may quote a job's files
                ),
            )

    def _mount_points(self, home: str) -> dict[str, str]:
        return {
            cache: posixpath.normpath(
                home + cache[1:] if cache.startswith("~/") else posixpath.join(self._work.root, cache)
            )
            for cache in self._ctx.job.definition.caches
        }

    def own_folders(self) -> list[str]:
        """What Docker has made for the caches, as root, and the job's user has to own."""
        folders = set()
        for point in map(PurePosixPath, self.fit.caches.values()):
            ours = (self.home, self._work.root)
            between = (parent for parent in point.parents if any(map(parent.parent.is_relative_to, ours)))
            folders |= {point, *between}
        return sorted(map(str, folders))

    def _socket_source(self) -> str:
        """The socket's path on the daemon's own machine."""
        path = self._daemon.endpoint.socket_path
        return path if path and not (self._daemon.remote or self._daemon.in_virtual_machine) else STANDARD_SOCKET

    def _guess_socket_group(self) -> str | None:
        if self._wanted.docker_socket:
            with suppress(OSError):
                return str(os.stat(self._socket_source()).st_gid)
        return None

    def _socket_group(self) -> str | None:
        """Inside, a rootless engine or a virtual machine shows another group than this machine does."""
        if not self._wanted.docker_socket:
            return None
        script = f"[ -w {STANDARD_SOCKET} ] || stat -c %g {STANDARD_SOCKET}"
        return self.control.ask("look at the Docker socket", script).decode().strip() or self.fit.socket_group
