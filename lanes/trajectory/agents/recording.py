"""Runs the command that yields a job's transcript, and keeps that transcript in the job's folder."""

import filecmp
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Launcher, ProcessSpec
from lanes.engine.snapshots import record_snapshot, written_since
from lanes.engine.supervisor import Supervisor
from lanes.errors import LanesError
from lanes.outcome import Finding, FindingKind
from lanes.trajectory.agents.agent_findings import judge_run
from lanes.trajectory.agents.sandbox_escape import checkout_of, path_in_checkout
from lanes.trajectory.agents.vendors import agent_argv, agent_env, login_remedy, optional_codex_servers, recording_env
from lanes.trajectory.transcripts.mcp_startup import failure_in
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.read_transcript import read_transcript
from lanes.trajectory.transcripts.render_json import summarize
from lanes.trajectory.transcripts.render_text import ending_line

RAW, DECODED, CALLS = "transcript.ndjson", "transcript.txt", "calls.json"

_CHUNK = 1024 * 1024
_STDERR_BYTES = 64 * 1024


def record(
    supervisor: Supervisor, launcher: Launcher | None, written_to: str | None
) -> tuple[Transcript | str, Finding | None]:
    """The transcript, or why there is none; and what is wrong with the run itself.

    The command prints the transcript, unless `written_to` names the file that it writes.
    """
    ctx, job = supervisor.ctx, supervisor.job.definition
    launch = launcher.launch(supervisor) if launcher else _agent_launch(supervisor)
    launch = replace(launch, env=recording_env(supervisor.env) | launch.env)
    written = _watch(supervisor, written_to) if written_to else None
    printed = ctx.paths.scratch / RAW  # unmasked, so it goes as soon as it is read
    if not written:
        launch = replace(launch, stdout=ctx.paths.folder / RAW, unmasked_stdout=printed)
    log_start = ctx.output.log.path.stat().st_size
    try:
        [exit] = supervisor.execute(launch)
        stderr = _tail(ctx.output.log.path, log_start)
        sources = written() if written else {RAW: printed}
        if len(sources) == 1:
            [(name, source)] = sources.items()
            transcript = keep(supervisor, name, source) if written else _decode(supervisor, name, source)
        else:
            transcript = f"this attempt wrote {len(sources) or 'no'} transcripts at {written_to}, and one is needed"
        if job.workspace == "sandbox" and not exit.stopped and (path := _way_out(supervisor, sources.values())):
            reason = f"it left its sandbox: the transcript names {path}"
            return transcript, Finding(FindingKind.COMMAND_FAILED, reason, retry=True)
    finally:
        printed.unlink(missing_ok=True)
    by_exit = launcher.judge(supervisor, exit) if launcher else judge_exit(exit, job.timeout)
    server_failure = _server_failure_in(ctx.output.log.path, log_start)
    if isinstance(transcript, Transcript):
        server_failure = transcript.server_failure = transcript.server_failure or server_failure
    remedy = login_remedy(job.agent) if job.agent else ""
    return transcript, judge_run(exit, by_exit, transcript, stderr, remedy, server_failure)


def keep(supervisor: Supervisor, name: str, source: Path) -> Transcript | str:
    """Copies a transcript into the job's folder and reads it."""
    ctx, masked = supervisor.ctx, supervisor.output.masker.stream()
    try:
        with source.open("rb") as file, (ctx.paths.folder / RAW).open("wb") as copy:
            while data := file.read(_CHUNK):
                copy.write(masked.feed(data))
            copy.write(masked.flush())
    except OSError as error:
        return f"{name}: cannot read the transcript: {error.strerror}"
    return _decode(supervisor, name, source)


def set_aside(supervisor: Supervisor) -> None:
    """Moves the last attempt's transcript to where the rest of that attempt is kept."""
    folder = supervisor.paths.folder
    for name in (RAW, DECODED, CALLS):
        if (folder / name).exists():
            shutil.move(folder / name, folder / "attempts" / str(supervisor.attempt - 1) / name)


def _watch(supervisor: Supervisor, glob: str) -> Callable[[], dict[str, Path]]:
    """Return a function that fetches the matching files which were written from now on."""
    executor = supervisor.executor
    snapshot = record_snapshot(supervisor.ctx, "artifacts", [glob], executor.stamps([glob]))
    return lambda: executor.fetch_files(written_since(snapshot, executor.stamps([glob])))


def _agent_launch(supervisor: Supervisor) -> ProcessSpec:
    job = supervisor.job.definition
    assert job.agent
    servers = optional_codex_servers(supervisor.env) if job.agent.vendor == "codex" and not job.container else []
    argv = agent_argv(job.agent, in_container=bool(job.container), configured_servers=servers)
    in_checkout = supervisor.paths.project / argv[0]
    if "/" in argv[0] and job.workspace == "sandbox" and not job.container and in_checkout.exists():
        argv[0] = str(in_checkout)  # the program is not one of the sandbox's files
    return ProcessSpec(command=argv, env=agent_env(job.agent, supervisor.env, in_container=bool(job.container)))


def _server_failure_in(log: Path, start: int) -> str:
    """Return the first report of a failed MCP server in the log. Codex and Gemini CLI give it only on stderr."""
    with log.open("rb") as file:
        file.seek(start)
        while line := file.readline(_STDERR_BYTES):
            if failure := failure_in(line.decode(errors="replace")):
                return failure
    return ""


def _tail(log: Path, start: int) -> str:
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - _STDERR_BYTES))
        return file.read().decode(errors="replace")


def _decode(supervisor: Supervisor, name: str, source: Path) -> Transcript | str:
    """Reads the masked copy of `source` that the job's folder has."""
    ctx, raw = supervisor.ctx, supervisor.paths.folder / RAW
    try:
        with (ctx.paths.folder / DECODED).open("w", encoding="utf-8") as text:
            # Masked again: decoding joins a secret that the agent streamed in pieces.
            transcript = read_transcript(raw, lambda line: text.write(ctx.output.masker.clean(line)), name, source)
        if not filecmp.cmp(raw, source, shallow=False):
            transcript.unmasked = read_transcript(source, name=name)
    except LanesError as error:
        (ctx.paths.folder / DECODED).unlink()
        return str(error)
    (ctx.paths.folder / CALLS).write_bytes(ctx.output.masker.mask(msgspec.json.encode(summarize(transcript))))
    ctx.output.log.say(f"the transcript is in {DECODED}: {ending_line(transcript)}")
    return transcript


def _way_out(supervisor: Supervisor, sources: Iterable[Path]) -> str | None:
    files = filter(Path.is_file, (*sources, supervisor.paths.folder / DECODED))
    checkout = checkout_of(supervisor.paths.project)
    return next(filter(None, (path_in_checkout(file, checkout) for file in files)), None)
