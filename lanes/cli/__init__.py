"""The entry points of the `lanes` command."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from lanes.cli.error_handler import handle_errors
from lanes.cli.interpreter_tuning import exit_quickly, start_quickly
from lanes.errors import Terminated, UsageError


def console() -> NoReturn:
    """Run the `lanes` program and exit. Unlike `main`, this may change settings of the whole process."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        # In an ASCII locale, Python cannot pass an accented character to a job or use one in a path.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # The completion script sets this variable and passes no arguments. Checking both keeps an inherited variable from
    # turning `lanes run` into a command that runs nothing and exits with 0.
    if "_ARGCOMPLETE" in os.environ and len(sys.argv) == 1:
        from lanes.cli.tab_completion import complete_and_exit

        complete_and_exit()
    handled_signals = _exit_on_termination_signals()
    start_quickly()
    try:
        code = main()
    finally:
        # Nothing is left to clean up, and Python would print an exception in an exit handler as a crash.
        for number in handled_signals:
            signal.signal(number, signal.SIG_DFL)
    exit_quickly(code)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. The Nox sessions and the Invoke tasks call this too."""
    return handle_errors(lambda: _run_command(sys.argv[1:] if argv is None else argv))


def _exit_on_termination_signals() -> list[int]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, unless the parent process has set them to be ignored.

    The exception lets Lanes end a child process that it started during planning, such as a matrix's `from` command.
    Return the signals that are now handled.
    """
    handled = []
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if number is not None and signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, _raise_terminated)
            handled.append(number)
    return handled


def _raise_terminated(number: int, _frame: object) -> NoReturn:
    raise Terminated(128 + number)


def _run_command(argv: Sequence[str]) -> int:
    if os.name != "posix":
        raise UsageError("Lanes runs on Linux and macOS. On Windows, run it in WSL.")
    if sys.stdout is None:
        raise UsageError("Standard output is closed. To discard it, redirect it to /dev/null.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from lanes.cli.parser import dispatch
    from lanes.system.processes import reset_inherited_state

    reset_inherited_state()
    code = dispatch(argv)
    sys.stdout.flush()
    return code
