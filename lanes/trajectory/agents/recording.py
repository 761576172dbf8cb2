"""Runs the command that yields a job's transcript, and keeps that transcript in the job's folder."""

import shutil
from pathlib import Path

import msgspec

from lanes.engine.exits import judge_exit
from lanes.engine.protocols import Launch, Launcher, Verdict
from lanes.engine.session import Session
from lanes.errors import LanesError
from lanes.trajectory.agents.sandbox import path_in_checkout
from lanes.trajectory.agents.vendors import agent_argv, login_remedy
from lanes.trajectory.agents.verdict import judge_run
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.read import read_transcript
from lanes.trajectory.transcripts.story import ending_line
from lanes.trajectory.transcripts.summary import summarize

RAW, DECODED, CALLS = "transcript.ndjson", "transcript.txt", "calls.json"

_CHUNK = 1024 * 1024
_STDERR_BYTES = 64 * 1024


def record(session: Session, launcher: Launcher | None, written_to: str | None) -> tuple[Transcript | str, Verdict]:
    """The transcript, or why there is none; and what the run itself came to.

    The command prints the transcript, unless `written_to` names the file that it writes.
    """
    ctx, job = session.ctx, session.ctx.job.definition
    launch = launcher.launch(session) if launcher else _agent_launch(session)
    written = session.place.watch([written_to]) if written_to else None
    log_start = ctx.log.path.stat().st_size
    [exit] = session.execute(launch if written else msgspec.structs.replace(launch, stdout=ctx.folder / RAW))
    with ctx.log.path.open("rb") as log:
        log.seek(max(log_start, ctx.log.path.stat().st_size - _STDERR_BYTES))
        stderr = log.read().decode(errors="replace")
    transcript: Transcript | str
    if written is None:
        transcript = _decode(session, ctx.folder / RAW, RAW)
    elif len(files := written()) == 1:
        transcript = keep(session, *files.popitem())
    else:
        transcript = f"this attempt wrote {len(files) or 'no'} transcripts at {written_to}, and one is needed"
    by_exit = launcher.judge(session, exit) if launcher else judge_exit(exit, job.timeout)
    verdict = judge_run(exit, by_exit, transcript, stderr, login_remedy(job.agent) if job.agent else "")
    if job.workspace == "sandbox" and not exit.stopped and (path := _way_out(session)):
        verdict = Verdict(outcome="failed", reason=f"it left its sandbox: the transcript names {path}", retry=True)
    return transcript, verdict


def keep(session: Session, name: str, source: Path) -> Transcript | str:
    """Copies a transcript into the job's folder and reads it."""
    ctx, masked = session.ctx, session.ctx.masker.stream()
    try:
        with source.open("rb") as file, (ctx.folder / RAW).open("wb") as copy:
            while data := file.read(_CHUNK):
                copy.write(masked.feed(data))
            copy.write(masked.flush())
    except OSError as error:
        return f"{name}: cannot read the transcript: {error.strerror}"
    return _decode(session, ctx.folder / RAW, name, original=source)


def set_aside(session: Session) -> None:
    """Moves the last attempt's transcript to where the rest of that attempt is kept."""
    folder = session.ctx.folder
    for name in (RAW, DECODED, CALLS):
        if (folder / name).exists():
            shutil.move(folder / name, folder / "attempts" / str(session.attempt - 1) / name)


def _agent_launch(session: Session) -> Launch:
    job = session.ctx.job.definition
    assert job.agent
    argv = agent_argv(job.agent, in_container=bool(job.container))
    if (
        "/" in argv[0]
        and job.workspace == "sandbox"
        and not job.container
        and (session.ctx.run.plan.root / argv[0]).exists()
    ):
        argv[0] = str(session.ctx.run.plan.root / argv[0])  # the program is not one of the sandbox's files
    # Claude Code refuses to skip its prompts as root, unless it is told that it is contained.
    return Launch(command=argv, env={"IS_SANDBOX": "1"} if job.container and job.agent.vendor == "claude" else {})


def _decode(session: Session, raw: Path, name: str, original: Path | None = None) -> Transcript | str:
    ctx = session.ctx
    try:
        with (ctx.folder / DECODED).open("w", encoding="utf-8") as text:
            # Masked again: decoding joins a secret that the agent streamed in pieces.
            transcript = read_transcript(raw, lambda line: text.write(ctx.clean(line)), name, original)
    except LanesError as error:
        (ctx.folder / DECODED).unlink()
        return str(error)
    (ctx.folder / CALLS).write_bytes(ctx.masker.mask(msgspec.json.encode(summarize(transcript))))
    ctx.log.say(f"the transcript is in {DECODED}: {ending_line(transcript)}")
    return transcript


def _way_out(session: Session) -> str | None:
    files = (session.ctx.folder / name for name in (RAW, DECODED))
    return next(
        filter(None, (path_in_checkout(file, session.ctx.run.plan.root) for file in files if file.exists())), None
    )
