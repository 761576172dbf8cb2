"""Records what Python's import system uses, more exactly than its file calls would show.

The import system lists whole folders, but depends only on the names that it looks for in them. It reads whole source
files, but a test depends only on the parts that run. So those calls are hidden from the observer, and recorded here.
If a private name that this module wraps is gone, the observer sees the call, which only makes more tests run.
"""

from __future__ import annotations

import importlib.metadata
import sys
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from functools import wraps
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import cache_from_source
from typing import Any, Protocol

from _pytest.assertion import rewrite

from .file_accesses import Stamp, drop_stale_bytecode, stamp
from .unpatched_os import os


class Pausable(Protocol):
    def paused(self) -> AbstractContextManager[None]:
        """Return a context in which the calling thread's accesses to files are not recorded."""


class ImportWatch:
    """Wraps the import system from its creation on. `forget` starts a new trace."""

    def __init__(self, observer: Pausable, is_project_file: Callable[[str], bool]) -> None:
        self._observer = observer
        self._is_project_file = is_project_file
        self.sources: dict[str, Stamp | None] = {}  # Each source file maps to its stamp from before it was read.
        self.forget()
        _wrap(FileFinder, "find_spec", self._find_spec)
        _wrap(FileFinder, "_fill_cache", self._call_unobserved)
        _wrap(SourceFileLoader, "get_code", self._get_code)
        _wrap(rewrite, "_read_pyc", self._read_rewritten_bytecode)
        _wrap(rewrite, "_rewrite_test", self._rewrite_assertions)
        _wrap(getattr(importlib.metadata, "FastPath", None), "children", self._list_distributions)

    def forget(self) -> None:
        self.loaded: set[str] = set()  # These source files belong to the current trace.
        self.inspected: set[str] = set()  # Of those, these count as a whole.
        self.blind_spot = ""
        # Each folder and module name that was looked for maps to the folder's entries at that time.
        self.lookups: dict[tuple[str, str], Collection[str]] = {}

    def _call_unobserved(self, original: Callable[..., Any], *arguments: Any) -> Any:
        with self._observer.paused():
            return original(*arguments)

    def _find_spec(
        self, original: Callable[..., Any], finder: FileFinder, name: str, *others: Any, **options: Any
    ) -> Any:
        spec = original(finder, name, *others, **options)
        folder = os.path.abspath(finder.path)
        self.lookups.setdefault((folder, name.rpartition(".")[2]), finder._path_cache)  # type: ignore[attr-defined]
        return spec

    def _get_code(self, original: Callable[..., Any], loader: SourceFileLoader, name: str) -> Any:
        # A subclass may get its code from any file, so all its calls stay observed.
        if type(loader) is not SourceFileLoader or not os.path.isabs(loader.path):
            return original(loader, name)
        if sys._getframe(2).f_code.co_name != "exec_module":  # The caller may use the code without running it.
            self.inspected.add(loader.path)
        with self._observer.paused():
            self._note_source(loader.path)
            if self._is_project_file(loader.path):
                with suppress(NotImplementedError):  # This Python keeps no bytecode.
                    self.blind_spot = drop_stale_bytecode(cache_from_source(loader.path)) or self.blind_spot
            return original(loader, name)

    def _read_rewritten_bytecode(self, original: Callable[..., Any], path: Any, bytecode: Any, *others: Any) -> Any:
        with self._observer.paused():
            self._note_source(str(path))
            self.blind_spot = drop_stale_bytecode(str(bytecode)) or self.blind_spot
            return original(path, bytecode, *others)

    def _rewrite_assertions(self, original: Callable[..., Any], path: Any, *others: Any) -> Any:
        with self._observer.paused():
            self._note_source(str(path))
            return original(path, *others)

    def _note_source(self, path: str) -> None:
        self.loaded.add(path)
        if path not in self.sources:
            self.sources[path] = stamp(path)

    def _list_distributions(self, original: Callable[..., Any], folder: Any) -> Any:
        """List a folder for `importlib.metadata`. A record's context has the distributions on the import path."""
        if folder.root in sys.path:
            return self._call_unobserved(original, folder)
        return original(folder)


def _wrap(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    """Make a function or method call `replacement` instead, with the original as the first argument."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return replacement(original, *arguments, **options)

    wrapper.lanes_wraps = original  # type: ignore[attr-defined]  # `executed_functions` looks for this mark.
    setattr(owner, name, wrapper)
