"""Makes a fork of this process behave like a new interpreter that runs a module. This works only on Linux."""

import atexit
import ctypes
import faulthandler
import gc
import io
import logging
import os
import runpy
import signal
import sys
import tempfile
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

from lanes.system.signals import signals_blocked

# Crash recovery finds a job's processes by these variables.
_MARKERS = ("LANES_RUN_ID", "LANES_JOB", "LANES_TRIAL")
_MAX_THREADS = 2  # A slot's second thread only waits on a pipe. Any other might hold a lock at the time of the fork.
_FLUSH_ERROR_CODE = 120  # Python exits with this code if it cannot flush its output.

_parent_streams: list[object] = []


def is_possible(env: Mapping[str, str]) -> bool:
    """Return whether this process can be forked safely, and can show the variables by which its job is known."""
    areas = _shown_areas()
    return threading.active_count() <= _MAX_THREADS and areas is not None and len(_markers(env)) < len(areas[1])


def start(
    module: str,
    arguments: Sequence[str],
    env: Mapping[str, str],
    cwd: os.PathLike[str],
    outputs: tuple[int, int],
    import_path: list[str],
    prepare: Callable[[], None],
) -> int:
    """Fork, call `prepare` and run `module` as the main program in the child, and return the child's id."""
    for text in (*arguments, *env, *env.values()):
        os.fsencode(text)  # The caller gets the same error as for a new program.
    with signals_blocked(), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if pid := os.fork():  # Python 3.12 and later warn about the second thread.
            return pid
        try:
            _reset_process(env, cwd, outputs)
            _show_in_process_table([module, *arguments], env)
            _reset_interpreter([module, *arguments], import_path)
        except BaseException:
            _exit_after_exception()
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        _shut_down(_run(module, prepare))
    except BaseException:  # Nothing may return into the parent's code.
        _exit_after_exception()


def _reset_process(env: Mapping[str, str], cwd: os.PathLike[str], outputs: tuple[int, int]) -> None:
    """Do what starting a program would: set its session, descriptors, signals, folder and variables."""
    gc.freeze()  # Collecting one of the parent's files would close a descriptor whose number has been given out again.
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    stdout, stderr = outputs
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            with suppress(OSError):  # The descriptor that `listdir` used is in the list, but is closed by now.
                os.close(descriptor)
    if os.isatty(1):
        from lanes.system.foreground import enter_foreground

        enter_foreground(1)
    os.chdir(cwd)
    variables = dict(env)
    os.environ.clear()
    os.environ.update(variables)
    time.tzset()


def _show_in_process_table(argv: list[str], env: Mapping[str, str]) -> None:
    """Replace the parent's command line and variables, which `ps` and `/proc` would show, as far as there is room."""
    areas = _shown_areas()
    assert areas
    for area, content in zip(areas, (os.fsencode("\0".join(argv)), _markers(env)), strict=True):
        ctypes.memmove(area.start, content[: len(area) - 1].ljust(len(area), b"\0"), len(area))


@cache
def _shown_areas() -> tuple[range, range] | None:
    """Return the addresses at which the kernel reads the command line and the variables, or None if it does not tell.

    They are the fields 48 to 51 in https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html
    """
    try:
        with open("/proc/self/stat", "rb") as file:
            fields_from_third = file.read().rpartition(b")")[2].split()
        arguments_start, arguments_end, env_start, env_end = map(int, fields_from_third[45:49])
    except (OSError, ValueError):
        return None
    if not 0 < arguments_start < arguments_end <= env_start < env_end:
        return None
    return range(arguments_start, arguments_end), range(env_start, env_end)


def _markers(env: Mapping[str, str]) -> bytes:
    return os.fsencode("".join(f"{name}={env[name]}\0" for name in _MARKERS if name in env))


def _reset_interpreter(argv: list[str], import_path: list[str]) -> None:
    """Replace the parent's standard streams, import path, exit handlers and cached settings."""
    sys.argv = argv
    sys.path[:] = import_path
    _open_stream("stdin", 0)
    _open_stream("stdout", 1)
    _open_stream("stderr", 2)
    faulthandler.disable()
    if os.environ.get("PYTHONFAULTHANDLER"):
        faulthandler.enable()
    tempfile.tempdir = None
    logging.root.handlers.clear()
    atexit._clear()
    atexit.register(logging.shutdown)
    finalize: Any = weakref.finalize
    finalize._registry.clear()
    finalize._registered_with_atexit = False
    # A new import of multiprocessing knows none of the parent's children, and registers its exit handler again.
    for name in list(sys.modules):
        if name.partition(".")[0] == "multiprocessing":
            del sys.modules[name]


def _open_stream(name: str, descriptor: int) -> None:
    """Set a standard stream of `sys` up as the interpreter does at its start."""
    is_unbuffered = bool(os.environ.get("PYTHONUNBUFFERED"))
    buffering = 0 if is_unbuffered and descriptor else -1
    binary = open(descriptor, "wb" if descriptor else "rb", buffering, closefd=False)  # noqa: SIM115
    template = sys.__stdin__  # Lanes changes the error handler of its own output.
    stream = io.TextIOWrapper(
        binary,
        encoding=template.encoding if template else None,
        errors="backslashreplace" if descriptor == 2 else template and template.errors,  # type: ignore[arg-type]
        newline="\n",
        line_buffering=not is_unbuffered and (descriptor == 2 or binary.isatty()),
        write_through=is_unbuffered,
    )
    stream.mode = "w" if descriptor else "r"  # type: ignore[misc]
    # The parent's stream must never be finalized, which would write what it has buffered to the new descriptor.
    _parent_streams.append(getattr(sys, name))
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def _run(module: str, prepare: Callable[[], None]) -> int:
    """Run the module, and return the exit code that Python would have. A negative one stands for a signal."""
    try:
        prepare()
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as exit:
        if exit.code is None or isinstance(exit.code, int):
            return (exit.code or 0) & 0xFF
        print(exit.code, file=sys.stderr)
        return 1
    except BaseException as error:
        _print_exception(error)
        return -signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _shut_down(code: int) -> NoReturn:
    """Do what Python does at its exit: wait for threads, run the exit handlers, and write what files have buffered."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    try:
        for stream in (sys.stdout, sys.stderr):
            if stream and not stream.closed:
                stream.flush()
    except OSError:
        code = _FLUSH_ERROR_CODE
    # The parent's objects are frozen, so they are not listed. A file that wraps another is younger, so it comes first.
    for value in reversed(gc.get_objects()):
        if issubclass(type(value), io.IOBase):
            with suppress(Exception):
                value.flush()
    if code < 0:
        signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


def _print_exception(error: BaseException) -> None:
    sys.excepthook(type(error), error, error.__traceback__)


def _exit_after_exception() -> NoReturn:
    try:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)
