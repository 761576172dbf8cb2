"""Saves a job's transcript in the job's folder, with its secrets masked, and reads it."""

import filecmp
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from lanes.engine.supervisor import Supervisor
from lanes.errors import LanesError
from lanes.results import RuleResult
from lanes.trajectory.agents.plugin_transcript import plugin_formats
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.read_transcript import read_transcript
from lanes.trajectory.transcripts.render_json import CALLS_AT_EACH_END, summarize

RAW_FILE = "transcript.ndjson"  # The transcript as the agent wrote it, with its secrets masked.
TEXT_FILE = "transcript.txt"  # The transcript as readable text.
CALLS_FILE = "calls.json"  # The summary that the HTML report shows.
JUDGE_FILE = "judge.ndjson"  # What the judge's program printed, with its secrets masked.

_CHUNK_BYTES = 1024 * 1024


def import_transcript(
    supervisor: Supervisor, name: str, source: Path, original: Path | None = None
) -> Transcript | str:
    """Copy a transcript file into the job's folder with its secrets masked, and read it.

    `name` is what messages call the file. If it cannot be read, the reason is returned in place of the transcript.
    If `source` is itself a copy, the files of sub-agents are looked for beside `original`.
    """
    masking = supervisor.output.masker.stream()
    try:
        with source.open("rb") as file, (supervisor.paths.folder / RAW_FILE).open("wb") as copy:
            while data := file.read(_CHUNK_BYTES):
                copy.write(masking.feed(data))
            copy.write(masking.flush())
    except OSError as error:
        return f"{name}: cannot read the transcript: {error.strerror}"
    return _read_saved_transcript(supervisor, name, source, original or source)


def keep_marked_calls(supervisor: Supervisor, transcript: Transcript, rules: Sequence[RuleResult]) -> None:
    """Write `calls.json` again if it has only the ends of a long transcript, now with the calls that broke a rule."""
    if len(transcript.calls) > 2 * CALLS_AT_EACH_END:
        _write_summary(supervisor, transcript, [call for rule in rules for call in rule.calls])


def archive_previous_transcript(supervisor: Supervisor) -> None:
    """Move the previous attempt's transcript files, if there are any, to that attempt's folder."""
    folder = supervisor.paths.folder
    for name in (RAW_FILE, TEXT_FILE, CALLS_FILE, JUDGE_FILE):
        if (folder / name).exists():
            shutil.move(folder / name, folder / "attempts" / str(supervisor.attempt - 1) / name)


def _read_saved_transcript(supervisor: Supervisor, name: str, source: Path, original: Path) -> Transcript | str:
    """Read the masked copy of `source` in the job's folder, and write `transcript.txt` and `calls.json` beside it.

    If masking changed anything, the unmasked `source` is read too, so that `***` cannot hide text that a rule forbids.
    If reading fails, the reason is returned in place of the transcript.
    """
    folder = supervisor.paths.folder
    masker = supervisor.output.masker
    agent = supervisor.job.definition.agent
    formats = plugin_formats(agent.vendor) if agent else []
    prompt = agent.prompts[0] if agent and len(agent.prompts) == 1 else ""
    try:
        with (folder / TEXT_FILE).open("w", encoding="utf-8") as text:
            # The text is masked again, because reading joins a secret that the agent streamed in several chunks.
            transcript = read_transcript(
                folder / RAW_FILE,
                lambda line: text.write(masker.clean(line)),
                name,
                original,
                formats,
                masker.clean,
                prompt,
            )
        if not filecmp.cmp(folder / RAW_FILE, source, shallow=False):
            transcript.unmasked = read_transcript(source, name=name, original=original, preferred_formats=formats)
    except LanesError as error:
        (folder / TEXT_FILE).unlink()
        return str(error)
    _write_summary(supervisor, transcript)
    return transcript


def _write_summary(supervisor: Supervisor, transcript: Transcript, marked_calls: Sequence[int] = ()) -> None:
    masker = supervisor.output.masker
    summary = summarize(transcript, masker.clean, marked_calls)
    (supervisor.paths.folder / CALLS_FILE).write_bytes(masker.mask(msgspec.json.encode(summary)))
