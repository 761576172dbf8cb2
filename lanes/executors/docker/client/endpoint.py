"""Where the Docker daemon is."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from lanes.errors import JobError

STANDARD_SOCKET = "/var/run/docker.sock"


class Endpoint(Struct, frozen=True):
    url: str
    certificates: Path | None = None  # the folder with ca.pem, cert.pem and key.pem
    verify: bool = True
    context: str = ""  # the Docker context that names it, if any

    @property
    def socket_path(self) -> str | None:
        return self.url.removeprefix("unix://") if self.url.startswith("unix://") else None

    @property
    def is_ssh(self) -> bool:
        return self.url.startswith("ssh://")

    @property
    def remote(self) -> bool:
        if self.is_ssh:  # even on loopback, where it is usually the forwarded port of a virtual machine
            return True
        return not self.socket_path and not is_loopback(urlsplit(self.url).hostname or "localhost")


def is_loopback(host: str) -> bool:
    from ipaddress import ip_address

    try:
        return ip_address(host.strip("[]").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def find() -> Endpoint:
    """As the `docker` command does, and then where rootless engines and Docker Desktop keep their sockets."""
    config = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))
    if url := os.environ.get("DOCKER_HOST"):
        verify, folder = bool(os.environ.get("DOCKER_TLS_VERIFY")), os.environ.get("DOCKER_CERT_PATH")
        return Endpoint(
            url if "://" in url else f"tcp://{url}", Path(folder or config) if verify or folder else None, verify
        )
    context = os.environ.get("DOCKER_CONTEXT") or _read(config / "config.json", "currentContext")
    if context and context != "default":
        return _of_context(config, context)
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    sockets = [STANDARD_SOCKET, *([f"{runtime}/docker.sock"] if runtime else []), f"{config}/run/docker.sock"]
    return Endpoint("unix://" + next((path for path in sockets if os.access(path, os.W_OK)), STANDARD_SOCKET))


def _of_context(config: Path, name: str) -> Endpoint:
    for meta in config.glob("contexts/meta/*/meta.json"):
        if _read(meta, "Name") == name:
            url, skip = (_read(meta, "Endpoints", "docker", key) for key in ("Host", "SkipTLSVerify"))
            certificates = config / "contexts/tls" / meta.parent.name / "docker"
            return Endpoint(url, certificates if certificates.is_dir() else None, skip != "True", name)
    raise JobError(f"The Docker context {name!r} does not exist. Choose one that `docker context ls` shows.")


def _read(path: Path, *keys: str) -> str:
    try:
        value = msgspec.json.decode(path.read_text("utf-8-sig"))
        for key in keys:
            value = value[key]
    except (OSError, ValueError, msgspec.DecodeError, LookupError, TypeError):
        return ""
    return str(value)
