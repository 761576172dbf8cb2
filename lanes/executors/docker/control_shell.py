"""Runs short scripts in a container's main process, which is a shell, to inspect and control the container.

The scripts use the shell's built-in commands wherever they can, so that they work in a minimal image.
"""

from __future__ import annotations

import os
import posixpath
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from lanes.executors.docker.client.api_errors import Refused, ShellEnded
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.shell_protocol import SH, Shell

if TYPE_CHECKING:
    from docker import APIClient

    from lanes.executors.docker.client.socket_client import SocketClient

# Process 1 reaps orphans while it waits, and starts a new shell if a job kills the shell with HUP, INT, KILL or TERM.
# Any other exit ends process 1 too. So the container stops when Lanes is killed, which closes the shell's input, and a
# shell that cannot run is not restarted forever.
ENTRYPOINT = [SH, "-c", f"while :; do {SH}; case $? in 129|130|137|143) ;; *) exit;; esac; done"]

_PRINT_USER = """
while read -r key value _; do case $key in Uid:|Gid:) printf '%s\\0' "$value";; esac; done </proc/$$/status
[ "$HOME" != / ] && [ -d "$HOME" ] && [ -w "$HOME" ] && printf %s "$HOME"
"""
_PRINT_MEMORY_KILLS = """
for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    while read -r key value; do [ "$key" = oom_kill ] && echo "$value"; done <$file
done
"""
_SECONDS_TO_STOP = 1


class ContainerUser(Struct, frozen=True):
    """The user that a container's processes run as."""

    uid: int
    gid: int
    home: str  # This is empty unless the user has a home folder and can write to it.

    @classmethod
    def of(cls, shell: Shell, seconds: float) -> ContainerUser:
        """Ask a shell which user it runs as."""
        uid, gid, home = os.fsdecode(shell.ask(_PRINT_USER, seconds)).split("\0")
        return cls(int(uid), int(gid), home)


class ControlShell:
    """The connection to the shell that is a container's main process."""

    def __init__(self, daemon: Daemon, container: str) -> None:
        self.daemon = daemon
        self.container = container
        self.restarts = 0
        self._shell: Shell | None = None

    def attach(self, api: APIClient | SocketClient) -> Shell:
        """Connect to the container's shell. Call this before each start of the container.

        The container stops when this connection ends. Connecting first ensures that it stops even if Lanes is killed
        just after the start.
        """
        self._shell = Shell.attach(api, self.container)
        return self._shell

    def restart(self) -> Shell:
        """Wait until the container has stopped, and start it again. Its files are still there."""
        api = self.daemon.api
        self.restarts += 1
        self.close()
        api.wait(self.container, timeout=api.timeout)
        shell = self.attach(api)
        try:
            api.start(self.container)
        except Refused:
            self.close()  # Otherwise the next script would wait for a shell that has never run.
            raise
        return shell

    def kill_and_restart(self) -> bool:
        """Kill the container and start it again, with its files intact. Return whether its shell then answers."""
        api = self.daemon.api
        with suppress(Refused):  # It has already stopped, as it does when Lanes is killed.
            api.kill(self.container)
        try:
            self.restart().ask(":", api.timeout)
        except (Refused, ShellEnded):
            return False
        return True

    def ask(self, purpose: str, script: str, seconds: float = 0) -> bytes:
        """Run a script, and return its standard output. `purpose` follows "could not" in an error message.

        A container that has stopped is started again, because its files may be evidence.
        """
        with self.daemon.trying(purpose, "Was the job's container removed?") as api:
            if self._shell and self._shell.is_busy:  # A stop of the run has interrupted the last script.
                self.kill_and_restart()
            if self._shell:
                with suppress(ConnectionError):
                    return self._shell.ask(script, seconds or api.timeout)
            return self.restart().ask(script, seconds or api.timeout)

    def memory_kills(self) -> int:
        """Return how many of the container's processes the kernel has killed for lack of memory."""
        counts = self.ask("read the container's memory events", _PRINT_MEMORY_KILLS).split()
        return max(map(int, counts), default=0)

    def is_known_missing(self, path: str) -> bool:
        """Return True if `path` certainly does not exist, and False if it exists or its folder cannot be searched."""
        folder = shlex.quote(posixpath.dirname(path))
        return bool(self.ask(f"look for {path}", f"[ -x {folder} ] && [ ! -e {shlex.quote(path)} ] && echo yes"))

    def tail(self, path: str, offset: int) -> bytes | None:
        """Return a file's bytes from `offset` on, or None if the image has no `tail` program."""
        # The "+" distinguishes an empty result from a missing `tail`.
        script = f"command -v tail >/dev/null && printf + && tail -c +{offset + 1} {shlex.quote(path)}"
        answer = self.ask(f"read {path}", script)
        return answer[1:] if answer else None

    def close_and_wait(self) -> None:
        """Close the shell, and wait a moment for the container to stop.

        A container that has stopped by itself is quicker to remove than one that has to be killed.
        """
        self.close()
        with suppress(Refused, OSError):
            self.daemon.api.wait(self.container, timeout=_SECONDS_TO_STOP)

    def close(self) -> None:
        """Close the shell's input, which makes the container stop."""
        if self._shell:
            self._shell.close()
            self._shell = None
