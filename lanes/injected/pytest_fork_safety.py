"""Decides whether pytest can fork its workers, or whether that could change a result.

A forked worker shares whatever the imports have made, and lacks their threads. `pytest_fork_resources` looks at what
the process holds, and `pytest_fork_values` watches the imports for values that each worker must make for itself.
"""

from __future__ import annotations

import logging
import os
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pytest

from .pytest_fork_resources import file_key, held_resources, lost_in_fork
from .pytest_fork_values import ValueWatch


class ForkHazards:
    """Watches pytest's process, from before the first conftest.py is imported until it wants to fork."""

    def __init__(self, config: pytest.Config, has_several_workers: bool) -> None:
        self._config = config
        self._reason: str | None = None
        self._random_state: Any = None
        self._watch: ValueWatch | None = None
        # The system frameworks of macOS crash in a forked child, and even `urllib` uses them. Python's
        # `multiprocessing` does not fork there either: https://github.com/python/cpython/issues/77906
        if sys.platform != "linux" or not os.path.isdir("/proc/self/task"):
            self._reason = "Lanes can tell that forking is safe only on Linux"
            return
        self._harmless = held_resources()
        self._watch = ValueWatch(str(config.rootpath))
        if has_several_workers:  # A single worker has the controller's number, and none of xdist's names.
            self._watch.watch_worker_number(type(config))
        self._watch.note_unwatched(config.pluginmanager.get_plugins())
        config.add_cleanup(self._watch.stop)

    def reason(self) -> str | None:
        """Stop watching, and return a clause that says why forking could change a result, or None if it cannot."""
        if self._watch is not None:
            watch, self._watch = self._watch, None
            watch.stop()
            if watch.is_random_seeded:
                self._random_state = random.getstate()
            self._reason = watch.finding() or self._shared_resource() or lost_in_fork(self._idle_threads())
        return self._reason

    def restore_in_worker(self) -> None:
        """Undo, in a forked worker, Python's reseeding of the module `random`, if an import has chosen the seed."""
        if self._random_state is not None:
            random.setstate(self._random_state)

    def _shared_resource(self) -> str | None:
        harmless = set(self._harmless)
        for file in self._files_of_pytest():
            with suppress(AttributeError, OSError, ValueError):  # It is closed, or is no real file.
                harmless.add(file_key(file if isinstance(file, int) else file.fileno()))
        for key, description in held_resources().items():
            if key not in harmless:
                return f"{description} at import"
        return None

    def _idle_threads(self) -> list[threading.Thread]:
        """Return the thread with which pytest-rerunfailures waits for the nodes of xdist, even when there are none."""
        server = getattr(getattr(self._config, "failures_db", None), "run_server", None)
        return [thread for thread in threading.enumerate() if server and getattr(thread, "_target", None) == server]

    def _files_of_pytest(self) -> Iterator[Any]:
        """Yield the files and descriptors that capture output, and those of logs, which processes can share."""
        yield getattr(getattr(self._config, "failures_db", None), "sock", None)  # See `_idle_threads`.
        manager = self._config.pluginmanager.get_plugin("capturemanager")
        captures = getattr(manager, "_global_capturing", None)
        for name in ("in_", "out", "err"):
            capture = getattr(captures, name, None)
            yield getattr(capture, "tmpfile", None)
            yield getattr(capture, "targetfd_save", None)
        for reference in getattr(logging, "_handlerList", ()):
            if isinstance(handler := reference(), logging.FileHandler):
                yield handler.stream
