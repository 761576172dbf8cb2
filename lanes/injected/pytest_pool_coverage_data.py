"""Holds a worker's coverage data in memory, and defines the JSON form in which it is sent and stored.

That form is an object with these keys:

- `has_arcs` says whether branches were measured.
- `files` maps each absolute path to its contexts, and each context to a flat list of numbers. These are lines, or the
  two ends of each arc in turn. A negative end stands for entering or leaving the code that starts on that line.
- `plugins` maps a path to the name of the plugin of coverage.py that has traced it.
- `packages` maps each imported package of the setting `source` to its `__file__`.
- `subprocesses`, which only `--changed` needs, holds what the subprocesses of tests have written to data files of their
  own, in this same form. There, a file has no contexts if it was never imported.

Lanes itself may use this module too, so it imports neither pytest nor coverage.py.
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any


class DataInMemory:
    """Stands in for the `CoverageData` of a running measurement."""

    def __init__(self, has_arcs: bool, context: str | None = None) -> None:
        self._current_context = context
        self._has_arcs = has_arcs
        self._executed: dict[str, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
        self._plugins: dict[str, str] = {}
        self._news: dict[str, set[Any]] = {}
        self._root = sys.modules["coverage.files"].relative_directory()  # `relative_files` makes names relative to it.

    def set_context(self, context: str | None) -> str | None:
        previous, self._current_context = self._current_context, context
        return previous

    def add_lines(self, executed: Mapping[str, Iterable[Any]]) -> None:
        for name, items in executed.items():
            known = self._executed[name][self._current_context or ""]
            if new := set(items) - known:
                known.update(new)
                self._news.setdefault(name, set()).update(new)

    add_arcs = add_lines

    def add_file_tracers(self, plugins: Mapping[str, str]) -> None:
        self._plugins.update(plugins)

    def has_arcs(self) -> bool:
        return self._has_arcs

    def file_tracer(self, name: str) -> str:
        return self._plugins.get(name, "")

    def write(self) -> None:
        """Do nothing, where `Coverage.save` would finish the data file."""

    def __getattr__(self, name: str) -> Any:
        """Answer a query, as a test may make through pytest-cov's fixture `cov`, from a copy of the data."""
        copy = sys.modules["coverage"].CoverageData(no_disk=True)
        unpack(self._as_json({}), copy, str)
        return getattr(copy, name)

    def take(self, packages: dict[str, str]) -> dict[str, Any]:
        """Return the data in its JSON form, and forget it."""
        data = self._as_json(packages)
        self._executed.clear()
        self._news.clear()
        return data

    def take_news(self) -> dict[str, set[Any]]:
        """Return, for each file, the lines or arcs that are new since the last call."""
        news, self._news = self._news, {}
        return news

    def _as_json(self, packages: dict[str, str]) -> dict[str, Any]:
        files = {}
        for name, contexts in self._executed.items():
            numbers = {context: _flatten(items, self._has_arcs) for context, items in contexts.items() if items}
            files[os.path.join(self._root, name)] = numbers
        plugins = {os.path.join(self._root, name): plugin for name, plugin in self._plugins.items()}
        return {
            "has_arcs": self._has_arcs,
            "files": files,
            "plugins": plugins,
            "packages": packages,
            "subprocesses": None,
        }


def from_reports(entries: Iterable[Mapping[str, Any]], has_arcs: bool) -> dict[str, Any]:
    """Return the JSON form of what `coverage_measurements` has reported, less the data that cannot be combined."""
    data = DataInMemory(has_arcs)
    for entry in entries:
        if entry["has_arcs"] == has_arcs:
            data.set_context(entry["context"])
            for file in entry["files"].values():
                data.add_lines({file["path"]: map(tuple, file["executed"]) if has_arcs else file["executed"]})
                data.add_file_tracers({file["path"]: file["plugin"]} if file["plugin"] else {})
    return data.take({})


def _flatten(items: Iterable[Any], has_arcs: bool) -> list[int]:
    return list(chain.from_iterable(sorted(items))) if has_arcs else sorted(items)


def _arcs(numbers: list[int]) -> list[tuple[int, int]]:
    return list(zip(numbers[::2], numbers[1::2]))


def unpack(data: Mapping[str, Any], target: Any, name_of: Callable[[str], str]) -> None:
    """Add data in its JSON form to a `CoverageData`, in which a file has the name that `name_of` gives its path."""
    by_context: dict[str, dict[str, Any]] = {"": {}}  # Even an empty addition sets whether the target has arcs.
    for path, contexts in data["files"].items():
        name = name_of(path)
        for context, numbers in contexts.items():
            by_context.setdefault(context, {})[name] = _arcs(numbers) if data["has_arcs"] else numbers
    add = target.add_arcs if data["has_arcs"] else target.add_lines
    for context, executed in by_context.items():
        target.set_context(context)
        add(executed)
    for path, contexts in data["files"].items():
        if not contexts:
            target.touch_file(name_of(path))
    target.add_file_tracers({name_of(path): plugin for path, plugin in data["plugins"].items()})


def move_lines(data: Any, rename: Callable[[str], str], line_map_of: Callable[[str], Callable[[int], int]]) -> Any:
    """Return data in its JSON form with other file names and line numbers. `line_map_of` gets a file's old name."""
    if data is None:
        return None
    move = _move_arcs if data["has_arcs"] else _move_plain_lines
    files: dict[str, dict[str, list[int]]] = {}
    for name, contexts in data["files"].items():
        files[rename(name)] = {}
        if contexts:
            line_map = line_map_of(name)
            files[rename(name)] = {context: move(numbers, line_map) for context, numbers in contexts.items()}
    return {
        "has_arcs": data["has_arcs"],
        "files": files,
        "plugins": {rename(name): plugin for name, plugin in data["plugins"].items()},
        "packages": {package: rename(name) for package, name in data["packages"].items()},
        "subprocesses": move_lines(data["subprocesses"], rename, line_map_of),
    }


def _move_plain_lines(lines: list[int], line_map: Callable[[int], int]) -> list[int]:
    return sorted({line and line_map(line) for line in lines})  # An empty module executes line 0.


def _move_arcs(numbers: list[int], line_map: Callable[[int], int]) -> list[int]:
    def moved(end: int) -> set[int]:
        if end >= 0:
            return {end and line_map(end)}
        # -1 stands for the module, which always starts on line 1, but also for a function on that line, which may
        # move. The arc that is wrong cannot occur in the file, so no report counts it.
        return {-1, -line_map(1)} if end == -1 else {-line_map(-end)}

    arcs = {(start, end) for old in _arcs(numbers) for start in moved(old[0]) for end in moved(old[1])}
    return _flatten(arcs, has_arcs=True)
