"""Starts a job's program, in the same way on every build of Python.

`os.posix_spawn` would be a little cheaper, but it refuses `setsid` where Python was built against a glibc older than
2.26, as conda-forge's is: https://docs.python.org/3/library/os.html#os.posix_spawn
"""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

# A shell's `&`, or `nohup`, starts Lanes with some of these signals ignored. A job that inherited this setting could
# not be stopped by them.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


def stop_ignoring_signals() -> None:
    """Give each of SIGINT, SIGQUIT, SIGTERM and SIGHUP that is ignored a handler that does nothing.

    The programs that this process starts can then be stopped by those signals.

    An ignored signal stays ignored across exec, while one with a handler gets its default action back. A `preexec_fn`
    could reset them in each child, but only at the price of a full fork.
    """
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def spawn(
    path: str,
    argv: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    stdout: int,
    stderr: int,
    before_exec: Callable[[], None] | None = None,
) -> int:
    """Start a program in a session of its own, and return its process id. The caller has to reap it.

    The program has the default action for SIGPIPE and SIGXFSZ. It inherits which other signals are ignored or blocked,
    so call this from a slot process, which has reset both.

    If `stdout` is a terminal, it also becomes the program's standard input and its controlling terminal.

    The new process calls `before_exec` just before it becomes the program.
    """
    steps: list[Callable[[], None]] = []
    if os.isatty(stdout):
        from lanes.system.foreground import enter_foreground

        steps.append(partial(enter_foreground, stdout))
    if before_exec:
        steps.append(before_exec)

    def prepare() -> None:
        for step in steps:
            step()

    process = subprocess.Popen(
        argv,
        executable=path,
        env=env,
        cwd=cwd,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        preexec_fn=prepare if steps else None,
        close_fds=False,  # After `reset_inherited_state`, only the standard streams are inheritable.
    )
    # Without a return code, `subprocess` would reap the child behind the caller's back, and its exit code be lost.
    process.returncode = 0
    return process.pid
