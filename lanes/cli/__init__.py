"""The entry points of the `lanes` command."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from lanes.cli.error_handler import handle_errors
from lanes.errors import UsageError


def console() -> NoReturn:
    """Run the `lanes` program and exit. Unlike `main`, this may change settings of the whole process."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        # In this locale, no accented character could reach a job or a path.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.set_threshold(100_000)  # Start-up makes many objects and no garbage, so collections would be wasted.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            # The signal becomes an exception, so that a command that planning has started is ended too.
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    code = main()
    gc.freeze()  # This skips the garbage collection at exit.
    sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code. The Nox sessions and the Invoke tasks call this too."""
    return handle_errors(lambda: _run_command(sys.argv[1:] if argv is None else argv))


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
