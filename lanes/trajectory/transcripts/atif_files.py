"""Streams the steps of an ATIF trajectory together with those of its sub-agents and its continuations."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import Json, Object, as_object, as_text, dig, objects, to_text
from lanes.trajectory.transcripts.json_document import read_document
from lanes.trajectory.transcripts.json_lines import Noise
from lanes.trajectory.transcripts.model import ARGUMENTS_IN_MEMORY
from lanes.trajectory.transcripts.subagents import HIDDEN_SUBAGENT

VERSION_PATH = {".schema_version": "schema_version"}

_STEP_PATHS = {".steps[]": "step"}
_OTHER_PATHS = VERSION_PATH | {
    ".agent.name": "agent_name",
    ".final_metrics": "final_metrics",
    ".continued_trajectory_ref": "continuation",
    ".subagent_trajectories[]": "embedded",
}

Events = Iterator[Object | Noise]
Embedded = dict[str, Callable[[], Object]]  # A function that loads each embedded trajectory, by its id.


def step_results(step: Json) -> list[Object]:
    """Return the results in a step's observation."""
    return objects(dig(step, "observation", "results"))


class AtifFiles:
    """Follows the references in one trajectory. A reference that cannot be followed yields `Noise` with the damage.

    Each step is yielded as `{"step": ..., "depth": ..., "is_first_file": ...}`, where the main agent's depth is 0. A
    sub-agent's steps follow the step that refers to it.
    """

    def __init__(self, original: Path) -> None:
        self._folder = Path(os.path.realpath(original.parent))
        self._seen_files = {Path(os.path.realpath(original))}

    def events(self, file: IO[bytes]) -> Events:
        """Yield the events of the trajectory in `file`."""
        return self._file_events(file, depth=0, is_first_file=True)

    def _file_events(self, file: IO[bytes], depth: int, is_first_file: bool) -> Events:
        """Read a file twice, because its embedded trajectories may come after the steps that refer to them."""
        fields: Object = {}
        embedded: Embedded = {}
        with SpooledTemporaryFile(ARGUMENTS_IN_MEMORY) as store:
            file.seek(0)
            for event in read_document(file, _OTHER_PATHS):
                if isinstance(event, dict) and "embedded" in event:
                    _add_embedded(embedded, event["embedded"], _store(store, event["embedded"]))
                elif isinstance(event, dict):
                    fields |= event
            if not as_text(fields.get("schema_version")).startswith("ATIF"):
                yield Noise("", "it refers to a file that is not an ATIF trajectory", cut_off=depth == 0)
                return
            if depth == 0:
                yield {"agent_name": fields.get("agent_name"), "final_metrics": fields.get("final_metrics")}
            file.seek(0)
            yield from self._step_events(read_document(file, _STEP_PATHS), embedded, depth, is_first_file)
        if fields.get("continuation"):
            yield from self._referenced_file_events(fields["continuation"], depth, is_continuation=True)

    def _step_events(
        self, events: Iterable[Object | Noise], embedded: Embedded, depth: int, is_first_file: bool
    ) -> Events:
        used: set[str] = set()
        last_id = 0
        for event in events:
            if isinstance(event, Noise) or "step" not in event:
                yield event
                continue
            step = as_object(event["step"])
            if not step:
                yield Noise("", "a trajectory has a step that is empty or not an object")
                continue
            step_id = step.get("step_id")
            if isinstance(step_id, int) and step_id > last_id + 1:
                yield Noise("", f"step {last_id + 1} of a trajectory is missing")
            last_id = max(step_id, 1) if isinstance(step_id, int) else last_id + 1
            yield {"step": step, "depth": depth, "is_first_file": is_first_file}
            for result in [] if step.get("is_copied_context") else step_results(step):
                references = result.get("subagent_trajectory_ref") or []
                for reference in references if isinstance(references, list) else [references]:
                    yield from self._subagent_events(as_object(reference), embedded, used, depth + 1)
        if not last_id:
            yield Noise("", "a trajectory has no steps")
        for id in [id for id in embedded if id not in used]:
            yield Noise("", "no step refers to one of its sub-agents, so the order of the calls is not known")
            yield from self._embedded_events(embedded[id](), depth + 1)

    def _subagent_events(self, reference: Object, embedded: Embedded, used: set[str], depth: int) -> Events:
        id = to_text(reference.get("trajectory_id"))
        if id in embedded:
            if id not in used:
                used.add(id)
                yield from self._embedded_events(embedded[id](), depth)
        elif reference.get("trajectory_path"):
            yield from self._referenced_file_events(reference["trajectory_path"], depth, is_continuation=False)
        else:
            yield Noise("", HIDDEN_SUBAGENT)

    def _embedded_events(self, trajectory: Object, depth: int) -> Events:
        embedded: Embedded = {}
        for child in objects(trajectory.get("subagent_trajectories")):
            _add_embedded(embedded, child, child.copy)
        steps = trajectory.get("steps")
        events = [{"step": step} for step in (steps if isinstance(steps, list) else [])]
        yield from self._step_events(events, embedded, depth, is_first_file=False)
        if trajectory.get("continued_trajectory_ref"):
            yield from self._referenced_file_events(trajectory["continued_trajectory_ref"], depth, is_continuation=True)

    def _referenced_file_events(self, reference: Json, depth: int, is_continuation: bool) -> Events:
        """Yield the events of another file. It must be in the transcript's folder, as an agent may have named it."""
        path = Path(os.path.realpath(self._folder / to_text(reference).replace("\0", "")))
        is_repeated = path in self._seen_files
        if is_repeated and not is_continuation:
            return
        if is_repeated or not path.is_relative_to(self._folder) or not os.path.isfile(path):
            problem = f"it refers to {preview(reference, 120)}, which is not another file in the transcript's folder"
            yield Noise("", problem, cut_off=is_continuation and depth == 0)
            return
        self._seen_files.add(path)
        with path.open("rb") as file:
            yield from self._file_events(file, depth, is_first_file=False)


def _add_embedded(embedded: Embedded, trajectory: Json, load: Callable[[], Object]) -> None:
    """Register a trajectory by its id. One that repeats an id gets another, so that it is not lost."""
    id = as_text(dig(trajectory, "trajectory_id"))
    embedded[id if id and id not in embedded else f"\0{len(embedded)}"] = load


def _store(store: IO[bytes], trajectory: Json) -> Callable[[], Object]:
    """Move a trajectory out of memory, and return the function that loads it again."""
    offset = store.seek(0, os.SEEK_END)
    return partial(_load, store, offset, store.write(msgspec.json.encode(trajectory)))


def _load(store: IO[bytes], offset: int, size: int) -> Object:
    store.seek(offset)
    return as_object(msgspec.json.decode(store.read(size)))
