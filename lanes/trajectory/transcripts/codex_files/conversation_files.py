"""Finds the session files and the traces of a Codex conversation, and merges their records in order of time."""

import glob
import heapq
import os
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from lanes.trajectory.json_values import Json, Object, as_object, as_text, dig, parse_if_json
from lanes.trajectory.transcripts.codex_files.trace_bundle import EVENT_LOG, TRACE_VARIABLE, Trace, read_trace
from lanes.trajectory.transcripts.json_lines import read_lines

# This takes an absolute glob. It returns a readable file for each match, by the match's own path.
FindFiles = Callable[[str], dict[str, Path]]

_THREAD_ID = re.compile(r"[\w-]{1,100}")


class Record(Struct):
    """One line of a session file."""

    time: float  # In milliseconds since 1970.
    thread: str
    type: str  # This is "damage" in place of lines that are missing or unreadable.
    payload: Object


class ConversationFiles:
    """Looks up Codex's files by the id of their thread, so other conversations in the same folders are never read."""

    def __init__(self, find: FindFiles, session_globs: Iterable[str], trace_globs: Iterable[str]) -> None:
        """Each of the globs matches folders in which to look. The first that has a thread's files wins."""
        self._find = find
        self._session_globs = list(session_globs)
        self._trace_globs = list(trace_globs)

    @classmethod
    def beside(cls, session_file: Path) -> "ConversationFiles":
        """Look beside a session file, in the other days' folders of a Codex home, and where the variable says."""
        folder = session_file.absolute().parent
        session_globs = [glob.escape(str(folder))]
        trace_globs = session_globs.copy()
        if len(folder.parents) > 2 and folder.parents[2].name == "sessions":
            session_globs.append(f"{glob.escape(str(folder.parents[2]))}/*/*/*")
        if trace_root := os.environ.get(TRACE_VARIABLE):
            trace_globs.append(glob.escape(os.path.abspath(trace_root)))
        return cls(_find_on_host, session_globs, trace_globs)

    def session_file(self, thread: str) -> Path | None:
        """Return the session file of a thread, or None."""
        if _THREAD_ID.fullmatch(thread):
            for folder in self._session_globs:
                if files := self._find(f"{folder}/rollout-*{thread}*.jsonl"):
                    return files[max(files)]
        return None

    def traces(self, thread: str) -> list[Trace]:
        """Return the traces of a main thread. Each process that ran or resumed the thread has written one."""
        if not _THREAD_ID.fullmatch(thread):
            return []
        for folder in self._trace_globs:
            files = self._find(f"{folder}/trace-*-{thread}/**/*")
            bundles = [name.removesuffix(EVENT_LOG) for name in files if name.endswith(f"/{EVENT_LOG}")]
            if bundles:
                return [read_trace(_files_below(bundle, files)) for bundle in bundles]
        return []

    def subagent_files(self, records: Iterable[Record]) -> dict[str, Path | None]:
        """Return the file of each sub-agent that these records name, and of their sub-agents. None means missing."""
        files: dict[str, Path | None] = {}
        pending = [records]
        known = set()
        while pending:
            for record in pending.pop():
                known.add(record.thread)
                for thread in subagents_named_in(record.payload):
                    if thread not in known and thread not in files:
                        files[thread] = path = self.session_file(thread)
                        if path:
                            pending.append(read_records(path, thread))
        return files


def subagents_named_in(payload: Object) -> list[str]:
    """Return the ids of the threads that a record shows to be sub-agents."""
    item = as_object(payload.get("item")) or payload
    receivers = item.get("receiver_thread_ids")
    threads = [item.get("agent_thread_id"), *(receivers if isinstance(receivers, list) else [])]
    output = as_text(payload.get("output"))
    if output.startswith('{"agent_id"'):  # Older versions name a sub-agent only in the result of `spawn_agent`.
        threads.append(dig(parse_if_json(output), "agent_id"))
    return list(filter(None, map(as_text, threads)))


def read_records(path: Path, thread: str) -> Iterator[Record]:
    """Yield the records of a session file, without the history that a sub-agent has inherited from its parent."""
    with path.open("rb") as file:
        yield from records_of(read_lines(file), thread)


def records_of(events: Iterable[Json], thread: str) -> Iterator[Record]:
    """Do the work of `read_records` for the parsed lines of a file."""
    time = 0.0
    previous_ordinal = None
    first_own_ordinal = 0
    has_header = False
    for event in events:
        if not isinstance(event, dict):
            yield Record(time, thread, "damage", {})
            continue
        time = _milliseconds(event.get("timestamp")) or time
        ordinal = event.get("ordinal")
        if isinstance(previous_ordinal, int) and ordinal != previous_ordinal + 1:
            yield Record(time, thread, "damage", {})
        previous_ordinal = ordinal
        record = Record(time, thread, as_text(event.get("type")), as_object(event.get("payload")))
        if not has_header:
            has_header = True
            if record.type != "session_meta" or record.payload.get("id") != thread:
                yield Record(time, thread, "damage", {})
            if isinstance(start := record.payload.get("subagent_history_start_ordinal"), int):
                first_own_ordinal = start
            yield record
        elif record.type != "session_meta" and not (isinstance(ordinal, int) and ordinal < first_own_ordinal):
            yield record


def merge_by_time(*sources: Iterable[Record]) -> Iterator[Record]:
    """Merge the records of several files. Those of each file stay in their order, even if the clock was set back."""
    return heapq.merge(*sources, key=lambda record: record.time)


def _milliseconds(timestamp: Json) -> float:
    try:
        return round(datetime.fromisoformat(as_text(timestamp)).timestamp() * 1000)
    except ValueError:
        return 0


def _find_on_host(pattern: str) -> dict[str, Path]:
    return {name: Path(name) for name in glob.glob(pattern, recursive=True) if os.path.isfile(name)}


def _files_below(folder: str, files: dict[str, Path]) -> dict[str, Path]:
    return {name.removeprefix(folder): path for name, path in files.items() if name.startswith(folder)}
