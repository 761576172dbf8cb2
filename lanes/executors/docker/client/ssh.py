"""Connects to an `ssh://` daemon in the way that the `docker` command does.

Each connection is an `ssh` process that runs `docker system dial-stdio` on the other machine, so `~/.ssh/config` and
the ssh agent apply. The SDK's own transport needs paramiko (https://github.com/docker/docker-py/issues/2289), and does
not give a real socket.
"""

import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from urllib.parse import unquote, urlsplit

from lanes.errors import JobError
from lanes.executors.docker.client.sockets import DaemonSocket
from lanes.text import without_full_stop

_MAX_STDERR_BYTES = 2000


class SshDialer:
    """Opens connections to a daemon through `ssh` processes, and ends those processes when it is closed."""

    def __init__(self, url: str) -> None:
        self._command = ssh_command(url)
        if not shutil.which("ssh"):
            raise JobError(f"The Docker daemon at {url} needs the `ssh` command. Install an OpenSSH client.")
        self._processes: list[subprocess.Popen[bytes]] = []
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115

    def connect(self, timeout: float | None) -> DaemonSocket:
        """Start an `ssh` process, and return a socket that is connected to the daemon through it."""
        local_end, ssh_end = socket.socketpair()
        with local_end, ssh_end:
            # The process gets its own session, so that Ctrl-C does not end the connection that the teardown needs.
            process = subprocess.Popen(
                self._command,
                stdin=ssh_end.fileno(),
                stdout=ssh_end.fileno(),
                stderr=self._stderr,
                start_new_session=True,
            )
            self._processes = [earlier for earlier in self._processes if earlier.poll() is None]
            self._processes.append(process)
            return DaemonSocket.take_over(local_end, timeout)

    def last_error(self) -> str:
        """Return the last line that `ssh` has printed, which says why a connection failed."""
        descriptor = self._stderr.fileno()
        start = max(0, os.fstat(descriptor).st_size - _MAX_STDERR_BYTES)
        text = os.pread(descriptor, _MAX_STDERR_BYTES, start).decode(errors="replace")
        return without_full_stop(text.strip().rpartition("\n")[2])

    def close(self) -> None:
        """Kill every `ssh` process that is still running."""
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()
        self._stderr.close()


def ssh_command(url: str) -> list[str]:
    """Return the command that connects its standard input and output to the daemon at `url`."""
    form = "Write it as ssh://[USER@]HOST[:PORT][/SOCKET]"
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise JobError(f"The Docker daemon's ssh:// address is not valid. {form}.") from None
    if parts.password is not None:
        raise JobError(f"The Docker daemon's ssh:// address holds a password. {form}, and use a key.")
    if not parts.hostname or parts.query or parts.fragment:
        raise JobError(f"The Docker daemon's address {url} is not valid. {form}.")
    command = ["ssh", "-T", "-o", "ConnectTimeout=30"]
    if parts.username:
        command += ["-l", unquote(parts.username)]
    if port:
        command += ["-p", str(port)]
    remote = ["docker", "system", "dial-stdio"]
    if parts.path.strip("/"):
        remote.insert(1, f"--host=unix://{unquote(parts.path)}")
    return [*command, "--", parts.hostname, shlex.join(remote)]
