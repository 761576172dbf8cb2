"""Shortens the start and the exit of the Python process, which are most of the time that a small run takes.

Each function saves about a tenth of the time of a short command. Only the `lanes` program calls them, because they
affect the whole process.
"""

import atexit
import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from lanes.system.forked_tools import allow_forks


def start_quickly() -> None:
    """Make garbage collections rare, allow forks for Nox and Invoke, and import msgspec without typing_extensions."""
    allow_forks()
    gc.set_threshold(100_000)  # Start-up makes many objects and no garbage, so collections would be wasted.
    if "typing_extensions" in sys.modules:
        return
    # msgspec imports typing_extensions if it is installed, and that imports `inspect`, `ast` and `dis`. On Python 3.11
    # and later, Lanes needs none of them: https://github.com/msgspec/msgspec/blob/main/src/msgspec/_utils.py.
    sys.modules["typing_extensions"] = None  # type: ignore[assignment]  # None makes the import fail.
    try:
        import msgspec  # noqa: F401
    finally:
        del sys.modules["typing_extensions"]


def exit_quickly(code: int) -> NoReturn:
    """Run the exit handlers and end the process, without freeing each module and object first.

    mypy exits in the same way: https://github.com/python/mypy/blob/master/mypy/util.py (`hard_exit`).
    """
    from lanes.plugins import has_searched_for_plugins

    threading = sys.modules.get("threading")
    # A plugin may rely on a normal exit to flush a file that it left open, and a thread has to be waited for.
    if has_searched_for_plugins() or (threading and threading.active_count() > 1):
        sys.exit(code)
    atexit._run_exitfuncs()
    # `main` has already reported output that cannot be written. Either stream is None if it was closed at the start.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
