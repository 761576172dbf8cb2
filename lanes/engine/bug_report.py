"""Turns an exception into a message for the user. An unexpected exception is reported as a bug in Lanes.

The command line, the slots, the guardian and the reporters all use this wording.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanes import __version__
from lanes.errors import EXIT_FAILED, LanesError
from lanes.secrets.masker import Masker

_STDERR = 2


def save_to_temp_file(traceback: str) -> str:
    """Write a traceback to a new file that only this user can read, and return the file's path."""
    import tempfile

    descriptor, path = tempfile.mkstemp(prefix="lanes-bug-", suffix=".log")
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(traceback)
    return path


def describe_error(error: BaseException, masker: Masker, save: Callable[[str], str] = save_to_temp_file) -> str:
    """Return the masked message for any exception.

    A `LanesError` or an `OSError` is shown with its own text. Anything else is a bug in Lanes, because the exceptions
    of a plugin arrive as a `LanesError` that names the plugin. For a bug, `save` gets the masked traceback, and returns
    the place where the user can find it.
    """
    if isinstance(error, OSError) and error.strerror:
        return masker.clean(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    if isinstance(error, LanesError | OSError):
        return masker.clean(str(error))
    return describe_bug(error, masker, save)


def describe_bug(error: BaseException, masker: Masker, save: Callable[[str], str] = save_to_temp_file) -> str:
    """Save a bug's masked traceback, and return a message with Lanes' version, the error and the traceback's place."""
    from traceback import format_exception

    traceback = masker.clean("".join(format_exception(error)))
    summary = f"a bug in Lanes {__version__}: " + masker.clean(f"{type(error).__name__}: {error}")
    try:
        location = save(traceback)
    except OSError:
        return f"{summary}. Please report it, with this traceback:\n{traceback}"
    return f"{summary}. Please report it, with the traceback in {location}"


@contextmanager
def exit_on_error(process_name: str, masker: Masker) -> Iterator[None]:
    """Print any exception from the block to standard error, with secrets masked, and exit the process with a failure.

    This wraps the main code of a slot or the guardian, where Python's own traceback would reach the console unmasked.
    """
    try:
        yield
    except BaseException as error:
        try:
            os.write(_STDERR, f"lanes: {process_name} has crashed: {describe_error(error, masker)}\n".encode())
        finally:
            os._exit(EXIT_FAILED)
