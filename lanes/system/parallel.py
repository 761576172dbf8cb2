"""Runs Python functions in parallel in forked processes, because the GIL keeps threads from doing so.

This module uses `multiprocessing.Process` and not one of the standard pools. A pool runs threads in the calling
process, which forks again later. It also cannot kill a worker in the middle of a task without risking a hang, and a
cancelled job must stop at once. Finally, a pool takes twice as long to import and start.

Where there is no `fork`, as on Windows, the calling process does all the work.
"""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import BinaryIO, TypeVar, cast

from lanes.system.signals import signals_blocked

Item = TypeVar("Item")
Result = TypeVar("Result")

MIN_ITEMS_PER_PROCESS = 1000  # For fewer cheap items, starting a process costs more than it saves.
MAX_PROCESSES = 4
_BATCHES_PER_PROCESS = 32


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item], min_items_per_process: int = MIN_ITEMS_PER_PROCESS
) -> list[Result]:
    """Return `list(map(function, items))`, computed by several processes if there are enough items.

    Each process gets at least `min_items_per_process` items. The results must be picklable. `function` must be safe to
    call twice for an item, because the work of a process that fails is repeated. If it raises for several items, any
    one of the errors is raised.
    """
    processes = min(os.cpu_count() or 1, MAX_PROCESSES, len(items) // min_items_per_process)
    if processes < 2:
        return list(map(function, items))

    # The processes take the batches in turn, so that a stretch of slow items is shared among them.
    batch_size = max(1, len(items) // (processes * _BATCHES_PER_PROCESS))
    batches = [items[start : start + batch_size] for start in range(0, len(items), batch_size)]

    def compute_share(process: int) -> list[list[Result]]:
        return [list(map(function, batch)) for batch in batches[process::processes]]

    with ExitStack() as stack:
        waiters = []
        for process in range(1, processes):
            waiters.append(stack.enter_context(compute_in_background(partial(compute_share, process))))
        shares = [compute_share(0)]
        shares += [wait_for_share() for wait_for_share in waiters]
    results = []
    for number in range(len(batches)):
        turn, process = divmod(number, processes)
        results += shares[process][turn]
    return results


@contextmanager
def compute_in_background(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start `work` in a forked process, and yield a function that waits for its result.

    If the process fails, that function repeats the work in this process, so any error is raised here. The process is
    killed when the block ends, and exits by itself if this process dies.
    """
    if not hasattr(os, "fork"):
        yield work
        return
    from multiprocessing import get_context

    # A plain pipe is used, because importing `multiprocessing.connection` would add 4 ms to a cache hit.
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as reader, open(write_end, "wb") as writer, ExitStack() as cleanup:

        def wait_for_result() -> Result:
            with suppress(EOFError, pickle.UnpicklingError):
                return cast(Result, pickle.load(reader))
            return work()

        worker = get_context("fork").Process(target=_send_result, args=(work, writer))
        # With signals blocked, no stop can come between starting the worker and arranging to kill it.
        with signals_blocked():
            worker.start()
            cleanup.callback(worker.join)
            cleanup.callback(worker.kill)
        writer.close()
        yield wait_for_result


def _send_result(work: Callable[[], object], pipe: BinaryIO) -> None:
    """Write the pickled result of `work` to the pipe, or nothing if it fails. This is the body of a worker."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    drop_signal_handlers()
    with suppress(Exception), pipe:
        pipe.write(pickle.dumps(work()))


def drop_signal_handlers() -> None:
    """Give each signal that the parent handles its default action, and unblock all signals."""
    signal.set_wakeup_fd(-1)
    for number in signal.Signals:
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _exit_with_parent() -> None:
    """Wait until the parent process has died, then end this worker."""
    from multiprocessing import parent_process

    parent = parent_process()
    assert parent
    os.read(parent.sentinel, 1)  # The sentinel is a pipe that reaches its end when the parent dies.
    os._exit(1)
