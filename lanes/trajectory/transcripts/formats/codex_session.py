"""Reads the session files (rollouts) that Codex saves, together with those of their sub-agents."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from lanes.trajectory.json_values import Json, Object, as_text, dig
from lanes.trajectory.transcripts.formats.codex import Codex


class CodexSession(Codex):
    """Reads a session file, which `open_events` has turned into the events of `codex exec --json`."""

    format = "codex-session"

    @staticmethod
    def recognises(event: Object) -> bool:
        return event.get("type") in ("session_meta", "response_item") and isinstance(event.get("payload"), dict)

    @staticmethod
    def open_events(open_lines: Callable[[], Iterable[Json]], path: Path) -> Iterator[Object]:
        """Return the events for `read`. `open_lines` parses the file, and related files are sought beside `path`."""
        from lanes.trajectory.transcripts.codex_files.conversation_files import ConversationFiles, records_of
        from lanes.trajectory.transcripts.codex_files.session_turns import read_turns
        from lanes.trajectory.transcripts.codex_files.stream_events import events_of_turns

        thread = as_text(dig(next(iter(open_lines())), "payload", "id"))
        turns = read_turns(thread, lambda: records_of(open_lines(), thread), ConversationFiles.beside(path))
        return events_of_turns(turns)
