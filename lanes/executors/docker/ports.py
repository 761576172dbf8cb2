"""Ports, which are published on loopback at numbers that the daemon finds free."""

from collections.abc import Iterable, Mapping
from typing import Any

LOOPBACK = "127.0.0.1"


def bindings(ports: Iterable[int]) -> dict[int | str, list[dict[str, str]]]:
    return {f"{port}/tcp": [{"HostIp": LOOPBACK, "HostPort": ""}] for port in ports}


def published(container: Mapping[str, Any]) -> dict[int, int]:
    """From each port of an inspected container to its number on the daemon's machine."""
    found = container["NetworkSettings"]["Ports"] or {}
    return {int(port.removesuffix("/tcp")): int(bound[0]["HostPort"]) for port, bound in found.items() if bound}
