"""Recognises a transcript's format and reads it."""

import heapq
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from lanes.errors import LanesError
from lanes.globs import matches
from lanes.trajectory.json_values import Object, as_text, dig
from lanes.trajectory.transcripts.formats import openai_chat, otel
from lanes.trajectory.transcripts.formats.acp import Acp
from lanes.trajectory.transcripts.formats.audit_log import AuditLog
from lanes.trajectory.transcripts.formats.base import Reader
from lanes.trajectory.transcripts.formats.claude import ClaudeStream
from lanes.trajectory.transcripts.formats.claude_session import ClaudeSession
from lanes.trajectory.transcripts.formats.codex import Codex
from lanes.trajectory.transcripts.formats.cursor import Cursor
from lanes.trajectory.transcripts.formats.gemini import Gemini
from lanes.trajectory.transcripts.json_document import read_document
from lanes.trajectory.transcripts.json_lines import Noise, TooLarge, read_lines
from lanes.trajectory.transcripts.mcp_startup import failure_in
from lanes.trajectory.transcripts.model import Transcript

AGENT_LINES: tuple[type[Reader], ...] = (ClaudeSession, Cursor, ClaudeStream, Codex, Gemini, Acp)
DOCUMENTS: tuple[type[Reader], ...] = (openai_chat.OpenAiChat, otel.Otel)
FORMATS = sorted(kind.format for kind in (*AGENT_LINES, *DOCUMENTS))
PARTS = openai_chat.PARTS | otel.PARTS

Events = Iterable[Object | Noise]


class UnreadableTranscript(LanesError):
    pass


def read_transcript(
    path: Path, write: Callable[[str], object] | None = None, name: str = "", original: Path | None = None
) -> Transcript:
    """`write` gets the transcript as text for people. `name` is what errors call the file.

    Of a copy, `original` says where the sub-agents' files are.
    """
    try:
        with ExitStack() as files:
            kind, events = _recognise(path, original or path, files)
            return _read(kind(write), events)
    except BrokenPipeError:
        raise
    except OSError as error:
        problem = f"cannot read the transcript: {error.strerror}"
    except RecursionError:
        problem = "its JSON is nested too deeply"
    except (UnreadableTranscript, TooLarge) as error:
        problem = str(error)
    raise UnreadableTranscript(f"{name or path}: {problem}.")


def _recognise(path: Path, original: Path, files: ExitStack) -> tuple[type[Reader], Events]:
    file: IO[bytes] = files.enter_context(path.open("rb"))
    if not file.seekable():
        pipe, file = file, files.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, file)

    def rewound() -> IO[bytes]:
        file.seek(0)
        return file

    if kind := _claimant(DOCUMENTS, read_document(rewound(), PARTS, only_first=True)):
        return kind, read_document(rewound(), PARTS)
    kind = _claimant(AGENT_LINES, read_lines(rewound()))
    if not kind and any(ClaudeStream.resembles(event) for event in _only_events(read_lines(rewound()))):
        kind = ClaudeStream
    kind = kind or _claimant((AuditLog,), read_lines(rewound()))
    folder = original.parent / original.stem / "subagents"
    if kind is ClaudeSession and (subagents := matches(folder, ["**/*.jsonl"])):
        chains = [rewound(), *(files.enter_context((folder / name).open("rb")) for name in subagents)]
        return kind, heapq.merge(*map(read_lines, chains), key=lambda event: as_text(dig(event, "timestamp")))
    if kind:
        return kind, read_lines(rewound())
    if kind := _claimant(DOCUMENTS, read_document(rewound(), PARTS)):  # after other JSON, such as a log line
        return kind, read_document(rewound(), PARTS)
    if not rewound().read(4096).decode("utf-8-sig", errors="replace").strip():
        raise UnreadableTranscript("the transcript is empty")
    formats = ", ".join([*FORMATS, AuditLog.format])
    raise UnreadableTranscript(f"not a transcript that Lanes recognises. It reads these, in UTF-8: {formats}")


def _only_events(events: Events) -> Iterator[Object]:
    return (event for event in events if isinstance(event, dict))


def _claimant(kinds: tuple[type[Reader], ...], events: Events) -> type[Reader] | None:
    return next((kind for event in _only_events(events) for kind in kinds if kind.claims(event)), None)


def _read(reader: Reader, events: Events) -> Transcript:
    transcript, cut_off = reader.transcript, False
    rivals = DOCUMENTS if isinstance(reader, DOCUMENTS) else AGENT_LINES
    for event in events:
        if isinstance(event, Noise):
            if event.text:
                transcript.noise += 1
                reader.story.other(event.text)
                reader.note_server_failure(failure_in(event.text))
            reader.note_gap(event.damage)
            cut_off |= event.cut_off
        elif not reader.read(event):
            if (other := _claimant(rivals, [event])) and other.format != reader.format:
                raise UnreadableTranscript(
                    f"it mixes {reader.format} and {other.format} events. Keep one run in a file"
                )
            reader.note_unread(event)
            reader.story.other(event)
        del event  # before the next one is read: each can take 50 MB
    reader.finish()
    if cut_off:
        reader.close_turn("incomplete")
    reader.story.end()
    return transcript
