"""Stores several files at a time, in threads that have all ended when the call returns."""

import threading
from collections.abc import Callable, Iterable, Mapping

from lanes.errors import LanesError
from lanes.publish.publisher import UPLOAD_ERRORS
from lanes.publish.staging import Content
from lanes.system.signals import signals_blocked

Put = Callable[[str, Content], None]
Batch = Mapping[str, Content]


def put_batches(put: Put, batches: Iterable[Batch], parallel: int) -> None:
    """Call `put` for each file, for up to `parallel` files at a time. A batch starts when the one before is stored.

    After a failure, no further file is started. The files that are under way are finished, so that a refused image does
    not cost the job's zip. Then `LanesError` is raised, with the name of a file that failed.
    """
    for batch in batches:
        if parallel > 1 and len(batch) > 1:
            _put_in_threads(put, batch, parallel)
        else:
            for name, content in batch.items():
                _put_one(put, name, content)


def _put_in_threads(put: Put, batch: Batch, threads: int) -> None:
    from concurrent.futures import ThreadPoolExecutor

    # The calling thread takes the first file itself. That is a job's zip, whose writing a stop can then interrupt.
    first, *others = batch
    waiting = iter(others)
    waiting_lock = threading.Lock()
    has_failed = threading.Event()

    def put_waiting_files() -> None:
        try:
            while not has_failed.is_set():
                with waiting_lock:
                    name = next(waiting, None)
                if name is None:
                    return
                _put_one(put, name, batch[name])
        except BaseException:
            has_failed.set()
            raise

    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            with signals_blocked():  # The threads inherit this mask, so that signals keep going to the calling thread.
                helpers = [pool.submit(put_waiting_files) for _ in others[: threads - 1]]
            _put_one(put, first, batch[first])
            put_waiting_files()
            for helper in helpers:
                helper.result()
        except BaseException:
            has_failed.set()
            raise


def _put_one(put: Put, name: str, content: Content) -> None:
    try:
        put(name, content)
    except UPLOAD_ERRORS as error:
        raise LanesError(f"{name}: {error}") from None
