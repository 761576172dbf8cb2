"""Runs one command in a container.

Each command is started by a shell of its own. That shell stays after the command has ended, so that the output of
background children still reaches the log.
"""

import os
import shlex
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from lanes.engine.executor_protocol import ExitStatus
from lanes.errors import JobError
from lanes.executors.docker.client.daemon import Daemon
from lanes.executors.docker.shell_protocol import SH, STDERR, STDOUT, Shell, write_all

# The redirections keep the shell's own message about a killed child, such as "Killed", out of the log.
_RUN = 'exec 3>&2; { (exec "$@" 2>&3 3>&-); } 2>/dev/null'
# The daemon reads a process's two pipes in no fixed order, so output keeps its order only if it shares one pipe.
# https://github.com/docker/docker-py/issues/3253
_RUN_INTO_ONE_PIPE = '{ (exec "$@" 2>&1); } 2>/dev/null'
# These are the exit statuses of the preparation script.
_NO_FOLDER = 1
_NO_PROGRAM = 2
# A shell reports death by signal N as 128 + N. Only these two are translated, because other statuses above 128 are
# just as often a program's own exit code.
_EXIT_CODE_BY_SHELL_STATUS = {128 + number: -number for number in (signal.SIGKILL, signal.SIGTERM)}


def is_shell_name(name: str) -> bool:
    """Return whether a shell can export a variable of this name. It cannot export `app.mode`, for example."""
    return name.isascii() and name.isidentifier()


def preparation_script(command: str | Sequence[str], env: Mapping[str, str], cwd: str) -> str:
    """Return a script that exports `env`, changes to `cwd`, and stores the command's argv in "$@"."""
    words = [command] if isinstance(command, str) else command
    if any("\0" in text for text in (*words, *env.values())):
        raise JobError("its command or its environment holds a NUL character, which no process can be given.")
    if isinstance(command, str):
        script = shlex.quote(command)
        argv = f"if command -v bash >/dev/null; then set -- bash -e -o pipefail; else set -- {SH} -e; fi\n"
        argv += f'set -- "$@" -c {script}'
    else:
        argv = f"set -- {shlex.join(command)}"
    exports = []
    unexportable = []  # The shell cannot export these variables, so the `env` program sets them.
    for name, value in env.items():
        if is_shell_name(name):
            exports.append(f"command export {name}={shlex.quote(value)}")
        else:
            unexportable.append(f"{name}={value}")
    wrap_in_env = ""
    if unexportable:
        wrap_in_env = f'else set -- env -- {shlex.join(unexportable)} "$@"'
    return "\n".join(
        [
            "trap : INT TERM HUP",  # This shell must survive a script's `kill 0`, to report its status.
            "ulimit -S -c 0",  # A core file would hold the job's secrets.
            *exports,
            argv,
            f"if ! cd {shlex.quote(cwd)} 2>/dev/null; then (exit {_NO_FOLDER})",
            f'elif ! command -v -- "$1" >/dev/null; then (exit {_NO_PROGRAM})',
            wrap_in_env,
            "fi",
        ]
    )


def prepare_shell(shell: Shell, command: str | Sequence[str], env: Mapping[str, str], cwd: str, seconds: float) -> None:
    """Get a shell ready to run the command. Raise `JobError` if its folder or its program does not exist."""
    shell.stream.socket.settimeout(seconds)
    status = shell.run(preparation_script(command, env, cwd), lambda *_: None)
    shell.stream.socket.settimeout(None)
    if status == _NO_FOLDER:
        raise JobError(f"its folder {cwd} does not exist in the container. Check 'cwd'; git must not ignore it.")
    if status == _NO_PROGRAM:
        raise JobError(
            f"the program {command[0]!r} was not found in the container. Add it to the image, or check PATH."
        )


class ContainerProcess:
    """A command that runs in a container. A thread copies its output to the descriptors on the host."""

    def __init__(
        self, daemon: Daemon, shell: Shell, stdout: int, stderr: int, explain: Callable[[ExitStatus], ExitStatus]
    ) -> None:
        """Start the command in a shell that `prepare_shell` has prepared. `explain` adds the cause to a failure."""
        self._daemon = daemon
        self._shell = shell
        self._explain = explain
        self._descriptors = {STDOUT: os.dup(stdout), STDERR: os.dup(stderr)}
        self._script = _RUN_INTO_ONE_PIPE if stdout == stderr else _RUN
        self._status = 128 + signal.SIGKILL  # This status stands if the shell dies before it reports one.
        self._exit: ExitStatus | None = None
        self.ended = threading.Event()
        shell.stream.socket.may_be_silent = True
        threading.Thread(target=self._run_and_copy_output, daemon=True).start()

    def poll(self) -> ExitStatus | None:
        """Return the command's exit status, or None while it runs. Raise `JobError` if the daemon has gone silent."""
        if not self.ended.is_set():
            self._daemon.ping_if_due()
        elif self._exit is None:
            exit = ExitStatus(_EXIT_CODE_BY_SHELL_STATUS.get(self._status, self._status))
            self._exit = self._explain(exit) if exit.code else exit
        return self._exit

    def _run_and_copy_output(self) -> None:
        """Run the command, and go on copying the output of its background children until the shell is closed."""
        try:
            with suppress(OSError, ValueError):
                self._status = self._shell.run(self._script, self._write)
                self.ended.set()
                signal.raise_signal(signal.SIGCHLD)  # This wakes the supervisor, as the end of a real child would.
                for channel, data in self._shell.stream.frames():
                    self._write(channel, data)
        finally:
            self.ended.set()
            for descriptor in self._descriptors.values():
                os.close(descriptor)

    def _write(self, channel: int, data: bytes) -> None:
        write_all(self._descriptors[channel], data)
