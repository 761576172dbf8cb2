"""Spreads many small pieces of work over the cores. Threads cannot: they would queue for the interpreter's lock."""

import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_A_FORK = 1000
MOST_PROCESSES = 4


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item], worth_a_fork: int = WORTH_A_FORK
) -> list[Result]:
    """Like `map`, for a function whose results can be pickled, and that may be called again for an item."""
    processes = max(1, min(os.cpu_count() or 1, MOST_PROCESSES, len(items) // worth_a_fork))
    own, *others = (items[len(items) * n // processes : len(items) * (n + 1) // processes] for n in range(processes))
    with ExitStack() as stack:
        answers = [stack.enter_context(_forked(function, share)) for share in others]
        results = list(map(function, own))
        for share, answer in zip(others, answers, strict=True):
            try:
                results += pickle.loads(answer.read())
            except (EOFError, pickle.UnpicklingError):  # whatever went wrong there, it is raised here
                results += map(function, share)
    return results


@contextmanager
def _forked(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[BinaryIO]:
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(reading)
            with open(writing, "wb") as pipe:
                pipe.write(pickle.dumps(list(map(function, items))))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            yield pipe
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
