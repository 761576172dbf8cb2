"""Runs an upload in a child process, which can be killed together with all that it has started.

A thread that waits for a server cannot be interrupted, and must not be alive when Lanes forks again. In a child process
it ends at once when the run is stopped or the time is up.
"""

import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from lanes.engine.cancellation import MAX_UPLOAD_SECONDS_AFTER_STOP, stop_time
from lanes.plugin_output import STDERR, STDOUT
from lanes.plugins import Plugin, PluginError, supervise_plugins
from lanes.publish.publisher import UPLOAD_ERRORS, PublishTarget
from lanes.secrets.masker import Masker
from lanes.system import processes
from lanes.system.parallel import drop_signal_handlers
from lanes.system.signals import signals_blocked

_POLL_MILLISECONDS = 100
_MAX_ERROR_BYTES = 2**12
_CRASHED = "ended its process before it had stored the files"


def upload_in_child(plugin: Plugin, target: PublishTarget, upload: Callable[[], None]) -> None:
    """Call `upload` in a child process, with its output masked. Raise `LanesError` if it fails or runs out of time.

    `plugin` is the publisher that `upload` uses. The child answers with a line: the error, or empty after a success.
    """
    masker = Masker.for_process()
    masker.add(target.token)
    was_stopping = stop_time() is not None  # If so, the caller has chosen the time limit with the stop in mind.
    with plugin.masked_output(masker), ExitStack() as cleanup:
        # With signals blocked, no stop can come between starting the child and arranging to end it.
        with signals_blocked(), ExitStack() as child_ends:
            answer_reader, answer_writer = os.pipe()
            cleanup.callback(os.close, answer_reader)
            child_ends.callback(os.close, answer_writer)
            lifeline_reader, lifeline_writer = os.pipe()
            cleanup.callback(os.close, lifeline_writer)
            child_ends.callback(os.close, lifeline_reader)
            serve = partial(_serve, plugin, upload, masker, answer_writer, lifeline_reader)
            pid = processes.fork(serve, close=[answer_reader, lifeline_writer])
            cleanup.callback(_end_child, pid)
        answer = _wait_for_answer(plugin, answer_reader, target.seconds, was_stopping)
    if not answer:
        raise plugin.error(_CRASHED)
    if error := answer.decode(errors="replace").strip():
        raise PluginError(error)


def _wait_for_answer(plugin: Plugin, pipe: int, seconds: float, was_stopping: bool) -> bytes:
    """Return what the child writes to the pipe, or b"" if it dies. A new stop of the run shortens the time limit."""
    deadline = time.monotonic() + seconds
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    while not poll.poll(_POLL_MILLISECONDS):
        if not was_stopping and stop_time() is not None:
            deadline = min(deadline, time.monotonic() + MAX_UPLOAD_SECONDS_AFTER_STOP)
        if time.monotonic() >= deadline:
            raise plugin.error("did not finish in the time that was left after the run was stopped")
    return os.read(pipe, _MAX_ERROR_BYTES)


def _end_child(pid: int) -> None:
    """Kill the child's descendants, its process group and the child itself, and reap it."""
    from lanes.system.process_table import kill_descendants_of

    with signals_blocked():
        processes.send(pid, signal.SIGSTOP)  # The child must start nothing new, but still adopt its orphans.
        kill_descendants_of(pid)
        processes.send(-pid, signal.SIGKILL)
        processes.send(pid, signal.SIGKILL)
        processes.wait_for(pid)


def _serve(plugin: Plugin, upload: Callable[[], None], masker: Masker, answer_pipe: int, lifeline: int) -> None:
    """Run the upload in a further process, and wait to be killed. This is the body of the child process.

    If the publisher crashes its own process, this one is still there to adopt what the publisher has started.
    """
    os.dup2(STDERR, STDOUT)  # The parent captures standard error, and `fork` has discarded standard output.
    processes.adopt_orphans()
    supervise_plugins(None)
    drop_signal_handlers()
    uploader = os.fork()
    if not uploader:
        _upload_and_answer(upload, masker, answer_pipe)
        threading.Event().wait()  # This process ends only by being killed, so any earlier end is a crash.
    watcher = threading.Thread(target=_die_with_parent, args=(lifeline,))
    watcher.start()
    processes.wait_for(uploader)
    os.write(answer_pipe, f"{plugin.error(_CRASHED)}\n".encode())
    watcher.join()


def _upload_and_answer(upload: Callable[[], None], masker: Masker, answer_pipe: int) -> None:
    error = ""
    try:
        upload()
    except UPLOAD_ERRORS as failure:
        # Mask before cutting the text short, which could leave a part of a secret that no mask fits.
        error = masker.clean(str(failure).strip() or type(failure).__name__)
    os.write(answer_pipe, f"{error}\n".encode()[:_MAX_ERROR_BYTES])


def _die_with_parent(lifeline: int) -> None:
    """Wait until the parent process has died, then kill this process and all that it has started."""
    with suppress(Exception):
        os.read(lifeline, 1)
        from lanes.system.process_table import kill_descendants_of

        kill_descendants_of(os.getpid())
    os.killpg(0, signal.SIGKILL)
