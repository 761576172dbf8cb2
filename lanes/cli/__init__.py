"""The `lanes` command, and the one place where an error becomes a message and an exit code."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from lanes.errors import EXIT_FAILED, EXIT_USAGE, LanesError


def console() -> NoReturn:
    """The `lanes` program, which has its process to itself."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:  # no accent could reach a job or a path
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.set_threshold(100_000)  # start-up makes many objects and no garbage
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            # As an exception, so that a command that planning has started is ended too.
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    code = main()
    gc.freeze()  # spares the collection at exit
    sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    if os.name != "posix":
        return _refuse("Lanes runs on Linux and macOS. On Windows, run it in WSL.", EXIT_USAGE)
    if sys.stdout is None:
        return _refuse("Standard output is closed. To discard it, redirect it to /dev/null.", EXIT_USAGE)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from lanes.cli.parser import dispatch
        from lanes.system.processes import reset_inherited_state

        reset_inherited_state()
        code = dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except LanesError as error:
        return _refuse(str(error), error.exit_code)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as with `| head`
        return _refuse("", EXIT_FAILED)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        return _refuse(f"{cause}.", EXIT_FAILED)
    return code


def _refuse(message: str, code: int) -> int:
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        # Python would try again as it exits, and then exit with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if sys.stderr and message:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"lanes: {message}\n".encode(errors="backslashreplace"))
    return code
