"""Turns a trace into the dependencies that a record stores, and later finds the first of them that has changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import NamedTuple

from .reuse_file_states import ABSENT, EditedDuringRun, FileStates, apart_from_content, state_of_listing
from .reuse_places import REPOSITORY, Places, shown
from .value_digests import quick_digest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .reuse_trace import Trace

# These are the kinds of `Fact`.
FILE = "file"
OUTPUT = "output"  # A test has written this file, or pytest is going to.
LISTING = "listing"
MODULE = "module"  # The path is a folder, followed by the name that an import has looked for in it.
WHOLE_REPOSITORY = "repository"  # In place of a path, this kind has a clause that says why every file counts.
LOCATION = "location"  # The repository is at the same place. The path is that of a file beside it.


class Fact(NamedTuple):
    """The state that one thing was in when a test used it."""

    kind: str
    path: str  # This path is portable.
    state: str


class SourceUse(NamedTuple):
    """The parts of one source file that a process has run. Its code that runs at import always counts."""

    file: Fact
    functions: Sequence[int]  # These are indices into the file's `Outline`.
    positioned: Sequence[int]  # For these functions, the line numbers count too.


class Dependencies(NamedTuple):
    """All that a start-up, or one unit after it, depends on."""

    facts: Sequence[Fact]
    sources: Sequence[SourceUse]


class Unrecordable(Exception):
    """Lanes cannot tell what a unit depends on. The message is a clause that says why."""


class DependencyReader:
    """Reads dependencies from traces, and compares recorded ones with the files as they are now."""

    def __init__(self, places: Places, states: FileStates, repository_state: str) -> None:
        self._places = places
        self._states = states
        self._repository_state = repository_state
        self._location = quick_digest(places.absolute(REPOSITORY))
        self._line_maps: dict[Fact, Callable[[int], int]] = {}
        self.current_states: dict[tuple[str, str], str] = {}

    def from_trace(self, trace: Trace) -> Dependencies:
        """Return the dependencies that a trace shows, or raise `Unrecordable`."""
        if trace.problem:
            raise Unrecordable(trace.problem)
        try:
            facts = self._facts_of(trace)
            return Dependencies(facts, self._sources_of(trace, facts))
        except EditedDuringRun as edit:
            raise Unrecordable(f"{shown(str(edit))} changed while it ran") from None

    def _facts_of(self, trace: Trace) -> list[Fact]:
        portable = self._places.portable
        facts = [Fact(FILE, portable(path), self._states.as_seen(path, seen)) for path, seen in trace.files.items()]
        for path, seen in trace.outputs.items():
            with suppress(EditedDuringRun):
                facts.append(Fact(OUTPUT, portable(path), self._states.as_seen(path, seen)))
        for folder, names in trace.listings.items():
            facts.append(Fact(LISTING, portable(folder), state_of_listing(names)))
        for folder, name, entries in trace.lookups:
            facts.append(Fact(MODULE, f"{portable(folder)}/{name}", " ".join(entries)))
        for path in (*trace.files, *trace.sources):
            if trace.files.get(path, True) and self._places.is_beside_the_repository(path):
                facts.append(Fact(LOCATION, portable(path), self._location))
                break
        if trace.unseen:
            facts.append(Fact(WHOLE_REPOSITORY, trace.unseen, self._repository_state))
        return facts

    def _sources_of(self, trace: Trace, facts: list[Fact]) -> list[SourceUse]:
        """Return the uses of source files. A file that has no outline is added to `facts`, and so counts as a whole."""
        sources = []
        for path, (seen, functions, positioned) in trace.sources.items():
            file = Fact(FILE, self._places.portable(path), self._states.as_seen(path, seen))
            outline = self._states.outline(path, file.state)
            if outline is None:
                facts.append(file)
                continue
            ran = outline.functions_of([(line, name) for line, name in functions])
            on_stack = outline.functions_of([(line, name) for line, name in positioned])
            sources.append(SourceUse(file, sorted(ran), sorted(on_stack)))
        return sources

    def without_replaced_outputs(self, dependencies: Dependencies) -> Dependencies:
        """Leave out the outputs that something else has written since, as a hook at the end of the session may."""
        facts = [fact for fact in dependencies.facts if fact.kind != OUTPUT or self._read_state(fact) == fact.state]
        return dependencies._replace(facts=facts)

    def first_change(self, dependencies: Dependencies, just_made: Container[str] = ()) -> str | None:
        """Return a clause that names one dependency that has changed, or None if all are as they were.

        The portable paths in `just_made` count as absent, which they were until this run made them.
        """
        for source in dependencies.sources:
            if change := self._change_in_source(source):
                return change
        for fact in dependencies.facts:
            state = ABSENT if fact.kind == FILE and fact.path in just_made else self._current_state(fact)
            if state != fact.state or (fact.kind == WHOLE_REPOSITORY and not state):
                return _describe_change(fact, state)
        return None

    def _change_in_source(self, source: SourceUse) -> str | None:
        state = self._current_state(source.file)
        if state == source.file.state:
            return None
        path = self._places.absolute(source.file.path)
        old = self._states.outline(path, source.file.state)
        new = self._states.outline(path, state) if state else None
        if old is None or new is None or apart_from_content(state) != apart_from_content(source.file.state):
            return _describe_change(source.file, state)
        part = old.difference(new, source.functions, source.positioned)
        return part and f"{part} in {shown(source.file.path)} changed"

    def _current_state(self, fact: Fact) -> str:
        key = (fact.kind, fact.path)
        if key not in self.current_states:
            self.current_states[key] = self._read_state(fact)
        return self.current_states[key]

    def _read_state(self, fact: Fact) -> str:
        if fact.kind == WHOLE_REPOSITORY:
            return self._repository_state
        if fact.kind == LOCATION:
            return self._location
        path = self._places.absolute(fact.path)
        if fact.kind == MODULE:
            return self._states.of_module(*os.path.split(path))
        return self._states.of_listing(path) if fact.kind == LISTING else self._states.of_file(path)

    def line_map(self, recorded: Fact | None) -> Callable[[int], int]:
        """Return a function that gives the number that a line of a recorded source file has now.

        `recorded` is None for a file that counts as a whole, and so has not changed.
        """
        if recorded is None or self._current_state(recorded) == recorded.state:
            return same_line
        if recorded not in self._line_maps:
            path = self._places.absolute(recorded.path)
            old, new = (self._states.outline(path, state) for state in (recorded.state, self._current_state(recorded)))
            self._line_maps[recorded] = old.line_map(new) if old and new else same_line
        return self._line_maps[recorded]


def same_line(number: int) -> int:
    return number


def _describe_change(fact: Fact, state: str) -> str:
    name = shown(fact.path)
    if fact.kind == WHOLE_REPOSITORY:
        return f"it {fact.path}, so every file of the repository counts"
    if fact.kind == LOCATION:
        return f"it uses {name}, and the repository has moved"
    if fact.kind == LISTING:
        return f"the folder {name} has other entries"
    if fact.kind == MODULE:
        name = f"the module {name}"
    if fact.state == ABSENT:
        return f"{name} is new"
    return f"{name} is gone" if state == ABSENT else f"{name} changed"
