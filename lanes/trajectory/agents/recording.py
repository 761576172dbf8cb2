"""Runs the agent or command that produces a job's transcript, and saves the transcript in the job's folder."""

import filecmp
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Launcher
from lanes.engine.snapshots import written_since
from lanes.engine.supervisor import Supervisor
from lanes.errors import LanesError
from lanes.outcome import Finding
from lanes.trajectory.agents.agent_findings import judge_agent_run
from lanes.trajectory.agents.codex_sessions import CodexSessions
from lanes.trajectory.agents.plugin_transcript import plugin_formats
from lanes.trajectory.agents.vendors import agent_command, login_remedy, recording_env
from lanes.trajectory.confinement.confinement import Confinement
from lanes.trajectory.transcripts.mcp_startup import find_server_failure
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.read_transcript import read_transcript
from lanes.trajectory.transcripts.render_json import summarize
from lanes.trajectory.transcripts.render_text import format_summary

RAW_FILE = "transcript.ndjson"  # The transcript as the agent wrote it, with its secrets masked.
TEXT_FILE = "transcript.txt"  # The transcript as readable text.
CALLS_FILE = "calls.json"  # The summary that the HTML report shows.

_CHUNK_BYTES = 1024 * 1024
_STDERR_BYTES = 64 * 1024


def record_transcript(
    supervisor: Supervisor, launcher: Launcher | None, transcript_glob: str | None
) -> tuple[Transcript | str, Finding | None]:
    """Run the job's command, or its agent if it has no command. Return the transcript, and any failure of that run.

    The transcript is the command's stdout, unless `transcript_glob` names a file that the command writes. If there is
    no readable transcript, a string that gives the reason is returned in its place.
    """
    job = supervisor.job.definition
    log = supervisor.output.log.path
    # A plugin without `credentials` fails here, before its agent has run and cost money.
    remedy = login_remedy(job.agent) if job.agent else ""
    confinement = Confinement(supervisor)
    codex_sessions = CodexSessions(supervisor)
    process = launcher.launch(supervisor) if launcher else _agent_process(supervisor, confinement)
    process = replace(process, env=recording_env(supervisor.env) | process.env)
    unmasked_stdout = supervisor.paths.scratch / RAW_FILE
    fetch_written_files = None
    if transcript_glob:
        fetch_written_files = _watch_files(supervisor, transcript_glob)
    else:
        process = replace(process, stdout=supervisor.paths.folder / RAW_FILE, unmasked_stdout=unmasked_stdout)
    log_start = log.stat().st_size
    try:
        [exit_status] = supervisor.execute(confinement.wrap(process))
        stderr = _read_log_tail(log, log_start)
        if fetch_written_files:
            sources = fetch_written_files()
            transcript = _import_single_transcript(supervisor, sources, transcript_glob)
        else:
            sources = {RAW_FILE: unmasked_stdout}
            codex_sessions.complete(unmasked_stdout, supervisor.env | process.env)
            transcript = import_transcript(supervisor, RAW_FILE, unmasked_stdout)
        files = [*sources.values(), supervisor.paths.folder / TEXT_FILE]
        if not exit_status.stopped and (escape := confinement.check(transcript, files)):
            return transcript, escape
    finally:
        unmasked_stdout.unlink(missing_ok=True)  # This file may hold secrets.
    exit_finding = launcher.judge(supervisor, exit_status) if launcher else judge_exit(exit_status, job.timeout)
    server_failure = _find_server_failure_in_log(log, log_start)
    if isinstance(transcript, Transcript):
        server_failure = transcript.server_failure or server_failure
        transcript.server_failure = server_failure
    return transcript, judge_agent_run(exit_status, exit_finding, transcript, stderr, remedy, server_failure)


def import_transcript(supervisor: Supervisor, name: str, source: Path) -> Transcript | str:
    """Copy a transcript file into the job's folder with its secrets masked, and read it.

    `name` is what messages call the file. If it cannot be read, the reason is returned in place of the transcript.
    """
    masking = supervisor.output.masker.stream()
    try:
        with source.open("rb") as file, (supervisor.paths.folder / RAW_FILE).open("wb") as copy:
            while data := file.read(_CHUNK_BYTES):
                copy.write(masking.feed(data))
            copy.write(masking.flush())
    except OSError as error:
        return f"{name}: cannot read the transcript: {error.strerror}"
    return _read_saved_transcript(supervisor, name, source)


def archive_previous_transcript(supervisor: Supervisor) -> None:
    """Move the previous attempt's transcript files, if there are any, to that attempt's folder."""
    folder = supervisor.paths.folder
    for name in (RAW_FILE, TEXT_FILE, CALLS_FILE):
        if (folder / name).exists():
            shutil.move(folder / name, folder / "attempts" / str(supervisor.attempt - 1) / name)


def _import_single_transcript(supervisor: Supervisor, sources: dict[str, Path], glob: str | None) -> Transcript | str:
    """Import the one file that the command wrote at `glob`, or return a message if it wrote none or several."""
    if len(sources) != 1:
        return f"this attempt wrote {len(sources) or 'no'} transcripts at {glob}, and one is needed"
    [(name, source)] = sources.items()
    return import_transcript(supervisor, name, source)


def _watch_files(supervisor: Supervisor, glob: str) -> Callable[[], dict[str, Path]]:
    """Note which files match `glob` now, and return a function that fetches the ones created or changed since."""
    executor = supervisor.executor
    snapshot = supervisor.record_snapshot("artifacts", [glob])
    return lambda: executor.fetch_files(written_since(snapshot, executor.stamps([glob])))


def _agent_process(supervisor: Supervisor, confinement: Confinement) -> ProcessSpec:
    """Return the command and the variables that run the job's agent."""
    job = supervisor.job.definition
    assert job.agent
    on_host = supervisor.executor.sees_host_files
    command = agent_command(job.agent, supervisor.env, in_container=not on_host)
    argv = list(command.argv)
    program_in_checkout = supervisor.paths.project / argv[0]
    if "/" in argv[0] and job.workspace == "sandbox" and on_host and program_in_checkout.exists():
        argv[0] = confinement.expose(program_in_checkout)  # It is not among the files that a sandbox gets.
    return ProcessSpec(command=argv, env=dict(command.env))


def _find_server_failure_in_log(log: Path, start: int) -> str:
    """Return the first report of a failed MCP server in the log. Codex and Gemini CLI give it only on stderr."""
    with log.open("rb") as file:
        file.seek(start)
        while line := file.readline(_STDERR_BYTES):
            if failure := find_server_failure(line.decode(errors="replace")):
                return failure
    return ""


def _read_log_tail(log: Path, start: int) -> str:
    """Return the end of what was written to the log after the offset `start`."""
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - _STDERR_BYTES))
        return file.read().decode(errors="replace")


def _read_saved_transcript(supervisor: Supervisor, name: str, source: Path) -> Transcript | str:
    """Read the masked copy of `source` in the job's folder, and write `transcript.txt` and `calls.json` beside it.

    If masking changed anything, the unmasked `source` is read too, so that `***` cannot hide text that a rule forbids.
    If reading fails, the reason is returned in place of the transcript.
    """
    folder = supervisor.paths.folder
    masker = supervisor.output.masker
    agent = supervisor.job.definition.agent
    formats = plugin_formats(agent.vendor) if agent else []
    try:
        with (folder / TEXT_FILE).open("w", encoding="utf-8") as text:
            # The text is masked again, because reading joins a secret that the agent streamed in several chunks.
            transcript = read_transcript(
                folder / RAW_FILE, lambda line: text.write(masker.clean(line)), name, source, formats, masker.clean
            )
        if not filecmp.cmp(folder / RAW_FILE, source, shallow=False):
            transcript.unmasked = read_transcript(source, name=name, preferred_formats=formats)
    except LanesError as error:
        (folder / TEXT_FILE).unlink()
        return str(error)
    (folder / CALLS_FILE).write_bytes(masker.mask(msgspec.json.encode(summarize(transcript, masker.clean))))
    supervisor.output.log.say(f"the transcript is in {TEXT_FILE}: {format_summary(transcript)}")
    return transcript
