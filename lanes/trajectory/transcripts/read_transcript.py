"""Recognises the format of a transcript file, and reads the file with that format's reader."""

import heapq
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from lanes.errors import LanesError
from lanes.globs import matches
from lanes.trajectory.json_values import Object, as_text, dig
from lanes.trajectory.transcripts.atif_files import VERSION_PATH, AtifFiles
from lanes.trajectory.transcripts.formats import openai_chat, otel
from lanes.trajectory.transcripts.formats.acp import Acp
from lanes.trajectory.transcripts.formats.atif import Atif
from lanes.trajectory.transcripts.formats.audit_log import AuditLog
from lanes.trajectory.transcripts.formats.base import TranscriptReader
from lanes.trajectory.transcripts.formats.claude import ClaudeStream
from lanes.trajectory.transcripts.formats.claude_session import ClaudeSession
from lanes.trajectory.transcripts.formats.codex import Codex
from lanes.trajectory.transcripts.formats.codex_session import CodexSession
from lanes.trajectory.transcripts.formats.cursor import Cursor
from lanes.trajectory.transcripts.formats.gemini import Gemini
from lanes.trajectory.transcripts.json_document import read_document
from lanes.trajectory.transcripts.json_lines import Noise, TooLarge, read_lines
from lanes.trajectory.transcripts.mcp_startup import find_server_failure
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.turns import is_turn_marker

Events = Iterable[Object | Noise]
Format = type[TranscriptReader]

# A file in one of these formats has a JSON event on each line. If two formats recognise an event, the first one wins.
LINE_FORMATS: tuple[Format, ...] = (ClaudeSession, Cursor, ClaudeStream, Codex, CodexSession, Gemini, Acp)
# A file in one of these formats is a JSON document, whose events are the values at `EVENT_PATHS`.
DOCUMENT_FORMATS: tuple[Format, ...] = (openai_chat.OpenAiChat, otel.Otel)
EVENT_PATHS = openai_chat.EVENT_PATHS | otel.EVENT_PATHS


class UnreadableTranscript(LanesError):
    """The transcript file cannot be opened, or is not in exactly one of the known formats."""


def read_transcript(
    path: Path,
    write: Callable[[str], object] | None = None,
    name: str = "",
    original: Path | None = None,
    preferred_formats: Sequence[Format] = (),
    mask: Callable[[str], str] = str,
    prompt: str = "",
) -> Transcript:
    """Read a transcript in any known format. Raise `UnreadableTranscript` if that is not possible.

    - `write` receives the transcript as readable text, one entry at a time.
    - `name` is what error messages call the file.
    - `original` is the file of which `path` is a copy. The files of sub-agents are looked for beside it.
    - `preferred_formats` are tried before the built-in formats. An agent plugin supplies them.
    - `mask` hides the secrets in each text for `write` and for the transcript's `conversation`, before it is cut.
    - `prompt` is what the agent was asked, if the file has no turn markers.
    """
    try:
        with ExitStack() as open_files:
            file = _open_seekable(path, open_files)
            reader_class = _detect_format(file, preferred_formats)
            events = _open_events(file, reader_class, original or path, open_files)
            reader = reader_class(write)
            reader.renderer.mask = mask
            reader.add_given_prompt(prompt)
            return _read_events(reader, events)
    except BrokenPipeError:
        raise
    except OSError as error:
        problem = f"cannot read the transcript: {error.strerror}"
    except RecursionError:
        problem = "its JSON is nested too deeply"
    except (UnreadableTranscript, TooLarge) as error:
        problem = str(error)
    raise UnreadableTranscript(f"{name or path}: {problem}.")


def _open_seekable(path: Path, open_files: ExitStack) -> IO[bytes]:
    """Open the file so that it can be read several times. A pipe is first copied to a temporary file."""
    file = open_files.enter_context(path.open("rb"))
    if file.seekable():
        return file
    copy = open_files.enter_context(TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy


def _rewind(file: IO[bytes]) -> IO[bytes]:
    file.seek(0)
    return file


def _detect_format(file: IO[bytes], preferred_formats: Sequence[Format]) -> Format:
    """Return the reader class for the file's format, or raise `UnreadableTranscript`.

    Formats can overlap, so the checks go from the most specific to the most lenient, and the first match wins.
    """
    if detected := _first_match(preferred_formats, read_lines(_rewind(file))):
        return detected
    if detected := _first_match(DOCUMENT_FORMATS, read_document(_rewind(file), EVENT_PATHS, only_first=True)):
        return detected
    if _first_match([Atif], read_document(_rewind(file), VERSION_PATH, only_first=True)):
        return Atif
    if detected := _first_match(LINE_FORMATS, read_lines(_rewind(file))):
        return detected
    if any(isinstance(event, dict) and ClaudeStream.is_init_event(event) for event in read_lines(_rewind(file))):
        return ClaudeStream
    if detected := _first_match([AuditLog], read_lines(_rewind(file))):
        return detected
    # The document may come after other JSON, such as a log line.
    if detected := _first_match(DOCUMENT_FORMATS, read_document(_rewind(file), EVENT_PATHS)):
        return detected
    if _first_match([Atif], read_document(_rewind(file), VERSION_PATH)):
        return Atif
    if not _rewind(file).read(4096).decode("utf-8-sig", errors="replace").strip():
        raise UnreadableTranscript("the transcript is empty")
    names = sorted([Atif.format, *(known.format for known in (*LINE_FORMATS, *DOCUMENT_FORMATS, *preferred_formats))])
    formats = ", ".join([*names, AuditLog.format])
    raise UnreadableTranscript(f"not a transcript that Lanes recognises. It reads these, in UTF-8: {formats}")


def _open_events(file: IO[bytes], reader_class: Format, original: Path, open_files: ExitStack) -> Events:
    """Return the file's events. Those of a Claude Code session are merged by time with those of its sub-agents."""
    if reader_class is Atif:
        return AtifFiles(original).events(file)
    if reader_class in DOCUMENT_FORMATS:
        return read_document(_rewind(file), EVENT_PATHS)
    if reader_class is CodexSession:
        return CodexSession.open_events(lambda: read_lines(_rewind(file)), original)
    streams = [read_lines(_rewind(file))]
    if reader_class is ClaudeSession:
        folder = original.parent / original.stem / "subagents"
        for name in matches(folder, ["**/*.jsonl"]):
            streams.append(read_lines(open_files.enter_context((folder / name).open("rb"))))
    if len(streams) == 1:
        return streams[0]
    return heapq.merge(*streams, key=lambda event: as_text(dig(event, "timestamp")))


def _first_match(formats: Sequence[Format], events: Events) -> Format | None:
    """Find the first event that any of `formats` recognises, and return the first format that does, or None."""
    if not formats:
        return None
    for event in events:
        if isinstance(event, dict):
            for candidate in formats:
                if candidate.recognises(event):
                    return candidate
    return None


def _read_events(reader: TranscriptReader, events: Events) -> Transcript:
    """Pass every event to the reader, and return the transcript that it builds."""
    cut_off = False
    for event in events:
        if isinstance(event, Noise):
            _note_noise(reader, event)
            cut_off |= event.cut_off
        elif is_turn_marker(event):
            reader.start_turn(as_text(event.get("prompt")))
        elif not reader.read(event):
            _refuse_other_format(reader, event)
            reader.note_unread(event)
            reader.renderer.write_other(event)
        del event  # An event can take 50 MB, so it is freed before the next one is read.
    reader.finish()
    if cut_off:
        reader.end_turn("incomplete")
    reader.renderer.write_ending()
    return reader.transcript


def _note_noise(reader: TranscriptReader, noise: Noise) -> None:
    if noise.text:
        reader.transcript.noise += 1
        reader.renderer.write_other(noise.text)
        reader.note_server_failure(find_server_failure(noise.text))
    reader.note_gap(noise.damage)


def _refuse_other_format(reader: TranscriptReader, event: Object) -> None:
    """Raise `UnreadableTranscript` if an event that the reader does not know belongs to another format."""
    candidates = DOCUMENT_FORMATS if isinstance(reader, DOCUMENT_FORMATS) else LINE_FORMATS
    other = _first_match(candidates, [event])
    if other and other.format != reader.format:
        raise UnreadableTranscript(f"it mixes {reader.format} and {other.format} events. Keep one run in a file")
