"""Starts a job's program, in the same way on every build of Python.

`os.posix_spawn` would be a little cheaper, but it refuses `setsid` where Python was built against a glibc older than
2.26, as conda-forge's is: https://docs.python.org/3/library/os.html#os.posix_spawn
"""

import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

# A shell's `&` and `nohup` ignore these, and a program that inherited that could not be stopped by them.
_STOP_SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


def spawn(path: str, argv: Sequence[str], env: Mapping[str, str], cwd: Path, stdout: int, stderr: int) -> int:
    """Start a program in a session of its own, and return its process id. The caller has to reap it.

    The program starts with no signal blocked, and with the default action for the stop signals, SIGPIPE and SIGXFSZ.
    """
    with _signals_for_a_child():
        process = subprocess.Popen(
            argv,
            executable=path,
            env=env,
            cwd=cwd,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            close_fds=False,  # `shed_inheritance` has left only the standard streams inheritable
        )
    # Without a return code, `subprocess` would reap the child behind the caller's back, and its exit code be lost.
    process.returncode = 0
    return process.pid


@contextmanager
def _signals_for_a_child() -> Iterator[None]:
    """Set up what a child inherits. A `preexec_fn` could do it in the child, but only at the price of a full fork.

    An ignored signal stays ignored across exec, while one with a handler gets its default action back.
    """
    ignored = [number for number in _STOP_SIGNALS if signal.getsignal(number) is signal.SIG_IGN]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    blocked = signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
