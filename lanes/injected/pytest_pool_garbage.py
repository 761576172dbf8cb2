"""Spares a pool most of the garbage collector's work, without letting the tests see that.

Nearly all that pytest creates during its collection stays alive, so the collector would walk through it in vain. In a
forked worker, it would also make a copy of each page of memory that the workers share.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import pytest

_IS_TUNABLE = hasattr(gc, "freeze")  # PyPy has another collector.


def _precede(patch: pytest.MonkeyPatch, name: str, first: Callable[[], object]) -> None:
    """Make a function of the module `gc` call `first` before it does its work."""
    function = getattr(gc, name)

    @wraps(function)
    def preceded(*arguments: Any, **keywords: Any) -> Any:
        first()
        return function(*arguments, **keywords)

    patch.setattr(gc, name, preceded)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Return a context without automatic collections. They resume as soon as any code uses their thresholds."""
    if not _IS_TUNABLE:
        yield
        return
    set_threshold = gc.set_threshold
    saved = [gc.get_threshold()[0]]

    def resume() -> None:
        if saved:
            set_threshold(saved.pop())

    set_threshold(0)  # Unlike `gc.disable()`, this leaves `gc.isenabled()` to the tests.
    with pytest.MonkeyPatch.context() as patch:
        _precede(patch, "get_threshold", resume)
        _precede(patch, "set_threshold", resume)
        try:
            yield
        finally:
            resume()


def thaw_for_searches() -> None:
    """End any freeze once a test could see it, by searching the heap or by waiting for a weak reference to die."""
    if not _IS_TUNABLE:
        return
    collect = gc.collect
    has_collected = False

    def before_collection() -> None:
        nonlocal has_collected
        has_collected = True
        caller = sys._getframe(2)
        names = {*caller.f_globals, *caller.f_code.co_names}
        if any("weak" in name.lower() for name in names) or names & {"ref", "finalize"}:
            gc.unfreeze()

    def before_search() -> None:
        if gc.get_freeze_count():
            gc.unfreeze()
            if has_collected:  # That collection has left the frozen garbage, which the search must not find.
                collect()

    _precede(pytest.MonkeyPatch(), "collect", before_collection)
    _precede(pytest.MonkeyPatch(), "get_objects", before_search)
    _precede(pytest.MonkeyPatch(), "get_referrers", before_search)


def freeze(collects_first: bool = False) -> None:
    """Hide all objects that exist now from the collector.

    One process has to collect first, because pytest can fail a run for a file that an import has left unclosed.
    """
    if _IS_TUNABLE:
        if collects_first:
            gc.unfreeze()
            gc.collect()
        gc.freeze()
