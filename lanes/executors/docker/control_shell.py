"""Questions to a container's main process, which is a shell. They need nothing but the shell's own commands."""

from __future__ import annotations

import os
import posixpath
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from lanes.executors.docker.client.api_errors import Refused, ShellEnded
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.shell_protocol import SH, Shell

if TYPE_CHECKING:
    from lanes.executors.docker.client.sdk import Client
    from lanes.executors.docker.client.socket_client import LocalClient

# Process 1 reaps orphans while it waits, and replaces the shell if a job kills it. Both end with their standard
# input, so the container stops by itself when Lanes is killed. A shell that cannot run must not be tried forever.
MAIN = [SH, "-c", f"while :; do {SH}; case $? in 129|130|137|143) ;; *) exit;; esac; done"]

_IDENTITY = """
while read -r key value _; do case $key in Uid:|Gid:) printf '%s\\0' "$value";; esac; done </proc/$$/status
[ "$HOME" != / ] && [ -d "$HOME" ] && [ -w "$HOME" ] && printf %s "$HOME"
"""
_PROCESSES = """
for stat in /proc/[0-9]*/stat; do
    [ "$stat" != /proc/$$/stat ] && read -r line <"$stat" && printf '%s\\n' "$line"
done
"""
_OUT_OF_MEMORY = """
for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    while read -r key value; do [ "$key" = oom_kill ] && echo "$value"; done <$file
done
"""
_ENDING = 1
_LINUX_SIGNALS = {"ABRT": 6, "TERM": 15, "URG": 23}


class Identity(Struct, frozen=True):
    uid: int
    gid: int
    home: str  # empty unless the user can write to it

    @classmethod
    def of(cls, shell: Shell, seconds: float) -> Identity:
        uid, gid, home = os.fsdecode(shell.ask(_IDENTITY, seconds)).split("\0")
        return cls(int(uid), int(gid), home)


class Running(Struct, frozen=True):
    pid: int
    parent: int  # 0 for one that the daemon started
    name: str
    state: str
    started: int
    caught: int  # a bit for each signal that it handles

    @property
    def identity(self) -> tuple[int, int]:
        return self.pid, self.started

    def handles(self, signal_name: str) -> bool:
        return bool(self.caught >> (_LINUX_SIGNALS[signal_name] - 1) & 1)

    @classmethod
    def parse(cls, stat: str) -> Running:
        pid, _, rest = stat.partition(" (")
        name, _, rest = rest.rpartition(") ")
        fields = rest.split()
        return cls(int(pid), int(fields[1]), name, fields[0], int(fields[19]), int(fields[31]))


class Control:
    def __init__(self, daemon: Daemon, container: str) -> None:
        self.daemon = daemon
        self.container = container
        self.restarts = 0
        self._shell: Shell | None = None

    def attach(self, api: Client | LocalClient) -> Shell:
        """Before each start, so that the container never runs without a standard input whose end would stop it."""
        self._shell = Shell.attach(api, self.container)
        return self._shell

    def restart(self) -> Shell:
        """Once it has stopped. The files of its earlier life are still there."""
        api = self.daemon.api
        self.restarts += 1
        self.close()
        api.wait(self.container, timeout=api.timeout)
        shell = self.attach(api)
        try:
            api.start(self.container)
        except Refused:
            self.close()  # or the next question would wait for a shell that has never run
            raise
        return shell

    def revive(self) -> bool:
        """End whatever runs in the container, and start it again. Return whether its shell then answers."""
        api = self.daemon.api
        with suppress(Refused):  # it has stopped by itself, as it does when Lanes is killed
            api.kill(self.container)
        try:
            self.restart().ask(":", api.timeout)
        except (Refused, ShellEnded):
            return False
        return True

    def ask(self, purpose: str, script: str, seconds: float = 0) -> bytes:
        """Also of a container that has been stopped, whose files may be evidence."""
        with self.daemon.trying(purpose, "Was the job's container removed?") as api:
            if self._shell and self._shell.owes_answer:  # a stop has cut the last question short
                self.revive()
            if self._shell:
                with suppress(ConnectionError):
                    return self._shell.ask(script, seconds or api.timeout)
            return self.restart().ask(script, seconds or api.timeout)

    def processes(self) -> list[Running]:
        """The job's own: not the shells that Lanes talks to."""
        lines = self.ask("list the job's processes", _PROCESSES).decode(errors="replace").split("\n")
        found = (Running.parse(line) for line in lines if ") " in line)
        return [process for process in found if process.parent and process.state != "Z"]

    def command_line(self, pid: int) -> str:
        """Empty in an image without `cat`."""
        words = self.ask("read a command line", f"cat /proc/{pid}/cmdline").decode(errors="replace")
        return words.replace("\0", " ").strip()

    def kill(self, name: str, processes: Sequence[Running]) -> None:
        """By the signal's name, because its number may differ between this machine and the container."""
        if processes:
            self.ask("signal the job's processes", f"kill -s {name} {' '.join(str(each.pid) for each in processes)}")

    def memory_kills(self) -> int:
        return max(map(int, self.ask("read the container's memory events", _OUT_OF_MEMORY).split()), default=0)

    def surely_lacks(self, path: str) -> bool:
        folder, name = map(shlex.quote, (posixpath.dirname(path), path))
        return bool(self.ask(f"look for {path}", f"[ -x {folder} ] && [ ! -e {name} ] && echo yes"))

    def tail(self, path: str, offset: int) -> bytes | None:
        """None in an image without `tail`."""
        script = f"command -v tail >/dev/null && printf + && tail -c +{offset + 1} {shlex.quote(path)}"
        answer = self.ask(f"read {path}", script)
        return answer[1:] if answer else None

    def let_end(self) -> None:
        """A container that has ended by itself is quicker to remove than one that has to be killed."""
        self.close()
        with suppress(Refused, OSError):
            self.daemon.api.wait(self.container, timeout=_ENDING)

    def close(self) -> None:
        if self._shell:
            self._shell.close()
            self._shell = None
