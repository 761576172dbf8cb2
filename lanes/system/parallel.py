"""Spreads many small pieces of work over the cores. Threads cannot: they would queue for the interpreter's lock."""

import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_A_FORK = 1000
MAX_PROCESSES = 4
_BATCHES = 128  # each is numbered by one byte


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item], worth_a_fork: int = WORTH_A_FORK
) -> list[Result]:
    """Like `map`, for a function whose results can be pickled, and that may be called again for an item.

    If it fails for several items, any one of the errors is raised.
    """
    processes = min(os.cpu_count() or 1, MAX_PROCESSES, len(items) // worth_a_fork)
    if processes < 2:
        return list(map(function, items))
    batches = [items[len(items) * n // _BATCHES : len(items) * (n + 1) // _BATCHES] for n in range(_BATCHES)]
    with _queue(_BATCHES) as numbers, ExitStack() as stack:

        def work() -> dict[int, list[Result]]:
            return {number: list(map(function, batches[number])) for number in numbers}

        answers = [stack.enter_context(_forked(work)) for _ in range(processes - 1)]
        done = work()
        for answer in answers:
            with suppress(EOFError, pickle.UnpicklingError):  # whatever went wrong there, it is raised below
                done |= pickle.loads(answer.read())
    return [result for number, batch in enumerate(batches) for result in done.get(number) or map(function, batch)]


@contextmanager
def compute_in_background(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start `work` in a forked process, and give a function that waits for its result.

    If it fails there, that function does the work again here, which raises the error.
    """
    with _forked(work) as answer:

        def result() -> Result:
            with suppress(EOFError, pickle.UnpicklingError):
                return cast(Result, pickle.loads(answer.read()))
            return work()

        yield result


@contextmanager
def _queue(count: int) -> Iterator[Iterator[int]]:
    """Each number goes to whichever process asks first, so that none waits for a slow core or a run of large files."""
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(bytes(range(count)))
    with open(reading, "rb", buffering=0) as numbers:
        yield map(ord, iter(lambda: numbers.read(1), b""))


@contextmanager
def _forked(work: Callable[[], object]) -> Iterator[BinaryIO]:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(work()))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            yield pipe
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
