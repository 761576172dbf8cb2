"""Postpones Python's full garbage collections until pytest has collected its tests.

Nearly all that pytest creates for its tests stays alive, so those passes free next to nothing. In a large suite they
take a fifth of pytest's collection, which is about as much time as Lanes' plugin adds to the whole run.
"""

from __future__ import annotations

import gc
from collections.abc import Generator

import pytest

_NEVER = 2**30


class PostponedFullCollections:
    """A pytest plugin that raises the threshold of the oldest generation. Young garbage is still freed as usual."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Generator[None, None, None]:
        if not hasattr(gc, "get_threshold"):  # PyPy has another collector.
            yield
            return
        young, middle, old = gc.get_threshold()
        gc.set_threshold(young, middle, _NEVER)
        yield
        young, middle, current = gc.get_threshold()
        if current == _NEVER:  # Otherwise a test module has chosen its own value.
            gc.set_threshold(young, middle, old)
