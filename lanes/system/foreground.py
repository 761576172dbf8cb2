"""Makes a new process the foreground job of a pseudo-terminal, as an interactive shell does for its commands."""

import fcntl
import os
import resource
import signal
import termios
from contextlib import suppress
from typing import NoReturn

# This signal asks a session's leader to give the foreground to a process that the terminal has suspended.
RESUME_SUSPENDED = signal.SIGUSR2


def enter_foreground(terminal: int) -> None:
    """Make `terminal` the standard input and the controlling terminal. Call this in a child, just after `setsid`.

    The call forks, and returns in the new process. The calling process stays as the leader of the session, and later
    ends with the same status. If the command itself were the leader, its exit would send SIGHUP to the processes that
    it started in the background, which does not happen to a command without a terminal.
    """
    os.dup2(terminal, 0)
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # This also blocks SIGTTOU, which would suspend a background process that calls `tcsetpgrp`.
    earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    if command := os.fork():
        try:
            _lead_session(command)
        finally:
            os._exit(1)
    os.setpgid(0, 0)
    os.tcsetpgrp(0, os.getpid())
    signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)


def _lead_session(command: int) -> NoReturn:
    """Wait for the command, take the foreground back, and end as the command did."""
    # `subprocess` waits until its pipe for start-up errors is closed, and the slot's own pipes must not stay open.
    os.closerange(1, os.sysconf("SC_OPEN_MAX"))
    status = _wait_for(command)
    with suppress(OSError):  # The terminal may have been closed.
        os.tcsetpgrp(0, os.getpid())
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file of this process would hold the run's secrets.
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
    os._exit(os.WEXITSTATUS(status))


def _wait_for(command: int) -> int:
    """Return the command's wait status once it has ended. Until then, resume what job control suspends."""
    signal.signal(signal.SIGCHLD, lambda *_: None)  # Some systems discard a blocked signal that has no handler.
    while True:
        pid, status = os.waitpid(command, os.WUNTRACED | os.WNOHANG)
        if not pid:
            if signal.sigwait([signal.SIGCHLD, RESUME_SUSPENDED]) == RESUME_SUSPENDED:
                _resume_suspended_process()
        elif not os.WIFSTOPPED(status):
            return status
        elif os.WSTOPSIG(status) != signal.SIGSTOP:  # A line editor suspends itself on Ctrl-Z.
            _resume_in_foreground(command)


def _resume_suspended_process() -> None:
    """Resume a process that was suspended for using the terminal, as happens to the command of `timeout`."""
    from lanes.system.process_table import descendants
    from lanes.system.terminal_waiters import is_stopped_by_terminal

    for process in descendants(lambda process: process.session != os.getpid()):
        if is_stopped_by_terminal(process.pid):
            _resume_in_foreground(process.pid)
            return


def _resume_in_foreground(pid: int) -> None:
    with suppress(OSError):
        group = os.getpgid(pid)
        os.tcsetpgrp(0, group)
        os.killpg(group, signal.SIGCONT)
