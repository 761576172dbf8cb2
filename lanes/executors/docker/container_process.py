"""One command in a container. A shell of its own starts it, and stays for the children that it leaves behind."""

import os
import shlex
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from lanes.engine.protocols import ExitStatus
from lanes.errors import JobError
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.shell_protocol import SH, STDERR, STDOUT, Shell, write_all

# The shell's own remark about a killed child is kept out of the log.
_RUN = 'exec 3>&2; { (exec "$@" 2>&3 3>&-); } 2>/dev/null'
# The daemon reads a process's two pipes in no fixed order, so output keeps its order only if it shares one pipe.
# https://github.com/docker/docker-py/issues/3253
_RUN_INTO_ONE_PIPE = '{ (exec "$@" 2>&1); } 2>/dev/null'
_NO_FOLDER, _NO_PROGRAM = 1, 2
# A shell gives 128 + N for a signal. Other numbers above 128 are as often a program's own.
_SIGNALLED = {128 + number: -number for number in (signal.SIGKILL, signal.SIGTERM)}


def is_shell_name(name: str) -> bool:
    """A shell cannot export any other, such as `app.mode`."""
    return name.isascii() and name.isidentifier()


def preparation(command: str | Sequence[str], env: Mapping[str, str], cwd: str) -> str:
    """A script that leaves the shell with the environment, in the folder, and with the argv in "$@"."""
    words = [command] if isinstance(command, str) else command
    if any("\0" in text for text in (*words, *env.values())):
        raise JobError("its command or its environment holds a NUL character, which no process can be given.")
    if isinstance(command, str):
        script = shlex.quote(command)
        argv = f"if command -v bash >/dev/null; then set -- bash -e -o pipefail; else set -- {SH} -e; fi\n"
        argv += f'set -- "$@" -c {script}'
    else:
        argv = f"set -- {shlex.join(command)}"
    exports = (f"command export {name}={shlex.quote(env[name])}" for name in env if is_shell_name(name))
    others = [f"{name}={env[name]}" for name in env if not is_shell_name(name)]
    with_others = f'else set -- env -- {shlex.join(others)} "$@"' if others else ""
    return "\n".join(
        [
            "trap : INT TERM HUP",  # a script's `kill 0` is not meant for this shell
            "ulimit -S -c 0",  # a core file would hold the job's secrets
            *exports,
            argv,
            f"if ! cd {shlex.quote(cwd)} 2>/dev/null; then (exit {_NO_FOLDER})",
            f'elif ! command -v -- "$1" >/dev/null; then (exit {_NO_PROGRAM})',
            with_others,
            "fi",
        ]
    )


def prepare(shell: Shell, command: str | Sequence[str], env: Mapping[str, str], cwd: str, seconds: float) -> None:
    shell.stream.socket.settimeout(seconds)
    status = shell.run(preparation(command, env, cwd), lambda *_: None)
    shell.stream.socket.settimeout(None)
    if status == _NO_FOLDER:
        raise JobError(f"its folder {cwd} does not exist in the container. Check 'cwd'; git must not ignore it.")
    if status == _NO_PROGRAM:
        raise JobError(
            f"the program {command[0]!r} was not found in the container. Add it to the image, or check PATH."
        )


class ContainerProcess:
    def __init__(
        self, daemon: Daemon, shell: Shell, stdout: int, stderr: int, explain: Callable[[ExitStatus], ExitStatus]
    ) -> None:
        """The shell has been prepared. `explain` adds a cause to a failure."""
        self._daemon = daemon
        self._shell = shell
        self._explain = explain
        self._descriptors = {STDOUT: os.dup(stdout), STDERR: os.dup(stderr)}
        self._script = _RUN_INTO_ONE_PIPE if stdout == stderr else _RUN
        self._status = 128 + signal.SIGKILL  # unless the shell lives to report another
        self._exit: ExitStatus | None = None
        self.ended = threading.Event()
        shell.stream.socket.may_be_silent = True
        threading.Thread(target=self._pump, daemon=True).start()

    def poll(self) -> ExitStatus | None:
        if not self.ended.is_set():
            self._daemon.check_pulse()
        elif self._exit is None:
            self._exit = (
                self._explain(ExitStatus(_SIGNALLED.get(self._status, self._status))) if self._status else ExitStatus(0)
            )
        return self._exit

    def _pump(self) -> None:
        try:
            with suppress(OSError, ValueError):
                self._status = self._shell.run(self._script, self._write)
                self.ended.set()
                signal.raise_signal(signal.SIGCHLD)  # wakes the supervisor, as a child of its own would
                for channel, data in self._shell.stream.frames():
                    self._write(channel, data)
        finally:
            self.ended.set()
            for descriptor in self._descriptors.values():
                os.close(descriptor)

    def _write(self, channel: int, data: bytes) -> None:
        write_all(self._descriptors[channel], data)
