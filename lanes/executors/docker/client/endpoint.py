"""Finds the address of the Docker daemon, from the environment, the Docker context, or the usual sockets."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from lanes.errors import JobError

STANDARD_SOCKET = "/var/run/docker.sock"


class Endpoint(Struct, frozen=True):
    """The address of a Docker daemon, and the TLS settings for it."""

    url: str
    certificates: Path | None = None  # The folder with ca.pem, cert.pem and key.pem.
    verify: bool = True
    context: str = ""  # The Docker context that the address comes from, if any.

    @property
    def socket_path(self) -> str | None:
        """The path of the daemon's Unix socket, or None if the daemon has another kind of address."""
        return self.url.removeprefix("unix://") if self.url.startswith("unix://") else None

    @property
    def is_ssh(self) -> bool:
        return self.url.startswith("ssh://")

    @property
    def remote(self) -> bool:
        """Whether the address is that of another machine."""
        if self.is_ssh:  # An ssh address on loopback is usually the forwarded port of a virtual machine.
            return True
        return not self.socket_path and not is_loopback(urlsplit(self.url).hostname or "localhost")


def is_loopback(host: str) -> bool:
    """Return whether a host name or an IP address stands for this machine's loopback interface."""
    from ipaddress import ip_address

    try:
        return ip_address(host.strip("[]").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def find() -> Endpoint:
    """Return the daemon's address from the first of these sources that is set or exists.

    1. $DOCKER_HOST.
    2. The Docker context in $DOCKER_CONTEXT or in Docker's `config.json`.
    3. The first writable socket among the standard one, a rootless engine's and Docker Desktop's.
    4. The standard socket, whether or not it exists.
    """
    config_folder = _config_folder()
    if url := os.environ.get("DOCKER_HOST"):
        return _from_docker_host(url, config_folder)
    context = os.environ.get("DOCKER_CONTEXT") or _read_json_value(config_folder / "config.json", "currentContext")
    if context and context != "default":
        return _from_context(context, config_folder)
    sockets = [STANDARD_SOCKET]
    if runtime_folder := os.environ.get("XDG_RUNTIME_DIR"):
        sockets.append(f"{runtime_folder}/docker.sock")
    sockets.append(f"{config_folder}/run/docker.sock")
    for path in sockets:
        if os.access(path, os.W_OK):
            return Endpoint(f"unix://{path}")
    return Endpoint(f"unix://{STANDARD_SOCKET}")


def has_custom_headers() -> bool:
    """Return whether Docker's `config.json` sets headers for each request, as a proxy for the daemon may require."""
    return bool(_read_json_value(_config_folder() / "config.json", "HttpHeaders"))


def _config_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"))


def _from_docker_host(url: str, config_folder: Path) -> Endpoint:
    """Return the endpoint for $DOCKER_HOST, with the TLS settings of $DOCKER_TLS_VERIFY and $DOCKER_CERT_PATH."""
    if "://" not in url:
        url = f"tcp://{url}"
    verify = bool(os.environ.get("DOCKER_TLS_VERIFY"))
    certificates = None
    if cert_path := os.environ.get("DOCKER_CERT_PATH"):
        certificates = Path(cert_path)
    elif verify:
        certificates = config_folder
    return Endpoint(url, certificates, verify)


def _from_context(name: str, config_folder: Path) -> Endpoint:
    """Return the endpoint of the Docker context `name`. Raise `JobError` if there is no such context."""
    for meta in config_folder.glob("contexts/meta/*/meta.json"):
        if _read_json_value(meta, "Name") == name:
            url = _read_json_value(meta, "Endpoints", "docker", "Host")
            verify = _read_json_value(meta, "Endpoints", "docker", "SkipTLSVerify") != "True"
            certificates = config_folder / "contexts/tls" / meta.parent.name / "docker"
            return Endpoint(url, certificates if certificates.is_dir() else None, verify, name)
    raise JobError(f"The Docker context {name!r} does not exist. Choose one that `docker context ls` shows.")


def _read_json_value(path: Path, *keys: str) -> str:
    """Return the value under these nested keys of a JSON file as text, or "" if it cannot be read."""
    try:
        value = msgspec.json.decode(path.read_text("utf-8-sig"))
        for key in keys:
            value = value[key]
    except (OSError, ValueError, msgspec.DecodeError, LookupError, TypeError):
        return ""
    return str(value)
