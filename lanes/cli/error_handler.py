"""Turns an exception from a `lanes` command into a message with secrets masked, and an exit code that is not 0.

The `lanes` program, the Nox sessions and the Invoke tasks all run their commands through this handler.
"""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from lanes.errors import EXIT_FAILED, LanesError, NothingFailed


class HelpShown(SystemExit):
    """`--help` or `--version` has printed its text. Only this and `NothingFailed` give exit code 0."""


def handle_errors(command: Callable[[], int]) -> int:
    """Call the command and return its exit code. If it raises, print what went wrong and return a failure."""
    try:
        return command()
    except HelpShown:
        raise
    except NothingFailed as answer:
        print(answer)
        return answer.exit_code
    except SystemExit as error:
        if error.code in range(1, 256):  # SIGTERM ends a command in this way.
            raise
        _print_error(error)  # A stray `sys.exit(0)` must not make an unfinished command look successful.
        return EXIT_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The program that read the output has exited, as `| head` does.
        _flush_stdout()
        return EXIT_FAILED
    except BaseException as error:
        _print_error(error)
        if isinstance(error, LanesError) and error.exit_code:
            return error.exit_code
        return EXIT_FAILED


def _print_error(error: BaseException) -> None:
    """Write the masked message for the error to stderr, after anything that the command has printed."""
    from lanes.engine.bug_report import describe_error
    from lanes.secrets.masker import Masker

    message = describe_error(error, Masker.for_process())
    if isinstance(error, OSError):
        message += "."
    _flush_stdout()
    if sys.stderr and message:
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"lanes: {message}\n".encode())


def _flush_stdout() -> None:
    """Write out what the command has printed, or discard it if that is impossible."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        # Python would flush again as it exits, and then replace the exit code with 120.
        # See https://docs.python.org/3/library/signal.html#note-on-sigpipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
