"""Tells the connections in which an installer asks a remote package index from all other blind spots of the observer.

A connection matters to the files in a key because its peer may read them for the job, as a build daemon or Docker does.
An index on another machine cannot, so the key of the whole repository would say no more about it than a narrow one.
"""

import os
import re
import socket

from lanes.cache.command_inputs import PYTHON_NAME
from lanes.injected.file_accesses import Connection, Observation

_PIP_SCRIPT = re.compile(r"pip[\d.]*|__pip-runner__\.py")
_INSTALLERS = ("uv", "uvx", "npm", "npx", "cargo", "go")  # They run the project's own code only in other processes.
_DNS_PORT = 53
_NAME_SERVICES = ("/nscd/socket", "/io.systemd.Resolve")


def blind_spots_beside_index(observation: Observation) -> list[str]:
    """Return the observation's blind spots, except those that are only an installer's requests to a remote index."""
    clauses = {connection.clause for connection in observation.connections}
    unexplained = {connection.clause for connection in observation.connections if not _asks_index(connection)}
    return [clause for clause in observation.blind_spots if clause in unexplained or clause not in clauses]


def _asks_index(connection: Connection) -> bool:
    if not _is_installer(connection.argv):
        return False
    if connection.host.startswith(("/", "@")):
        return connection.host.endswith(_NAME_SERVICES)
    # An index on this machine may serve the repository's own files.
    return connection.port == _DNS_PORT or not _is_own_address(connection.host)


def _is_installer(argv: list[str]) -> bool:
    program, *arguments = [os.path.basename(word) for word in argv]
    if not PYTHON_NAME.fullmatch(program):
        return argv[0].startswith("npm ") or program in _INSTALLERS  # npm shows its command as one word.
    if "-m" in arguments[:2]:
        arguments = arguments[arguments.index("-m") + 1 :]
    return bool(arguments and _PIP_SCRIPT.fullmatch(arguments[0]))


def _is_own_address(host: str) -> bool:
    """Return whether an IP address is one of this machine's, which are those that a socket can be bound to."""
    if host.startswith("127.") or host in ("::1", "::"):
        return True
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind((host, 0))
    except OSError:
        return False
    return True
