"""Publishes a container's ports on the loopback address, at free port numbers that the daemon picks."""

from collections.abc import Iterable, Mapping
from typing import Any

LOOPBACK = "127.0.0.1"


def bindings(ports: Iterable[int]) -> dict[int | str, list[dict[str, str]]]:
    """Return Docker's `PortBindings` setting for these container ports."""
    return {f"{port}/tcp": [{"HostIp": LOOPBACK, "HostPort": ""}] for port in ports}


def published(container: Mapping[str, Any]) -> dict[int, int]:
    """Map each published port of an inspected container to its number on the daemon's machine."""
    numbers = {}
    for port, host_addresses in (container["NetworkSettings"]["Ports"] or {}).items():
        if host_addresses:
            numbers[int(port.removesuffix("/tcp"))] = int(host_addresses[0]["HostPort"])
    return numbers
