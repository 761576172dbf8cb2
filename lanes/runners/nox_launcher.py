"""A job's `nox`. Nox exits 0 for a session that skips, so its report decides."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from weakref import finalize

import msgspec

from lanes import injected
from lanes.config.locate import NOXFILE
from lanes.config.placeholders import with_tests
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Exit, Launch
from lanes.engine.supervisor import Session
from lanes.outcome import Finding, Kind
from lanes.system.filesystem import try_lock


class _SessionResult(msgspec.Struct):
    name: str
    result: str
    signatures: list[str] = []
    reason: str | None = None


class _Report(msgspec.Struct):
    sessions: list[_SessionResult]


class NoxLauncher:
    def __init__(self, variant: str) -> None:
        self._variant = variant
        self._envdirs: dict[int, Path] = {}

    def launch(self, session: Session, worker: int = 1, tests: Sequence[str] | None = None) -> Launch:
        path = session.place.path
        if worker not in self._envdirs:
            self._envdirs[worker] = self._envdir(session, worker)
        command = [
            *session.place.python_tools,
            *("nox", "--noxfile", path(session.workspace.root / NOXFILE), f"--sessions={self._variant}"),
            *("--envdir", path(self._envdirs[worker]), "--report", path(_report_path(session, worker))),
            *("--error-on-missing-interpreters", "--non-interactive"),
        ]
        args = with_tests(session.ctx.job.definition.args, tests or ())
        return Launch(command=[*command, "--", *args] if args else command, env=_hook(session))

    def judge(self, session: Session, exit: Exit, worker: int = 1) -> Finding | None:
        by_exit = judge_exit(exit, session.ctx.job.definition.timeout)
        if exit.code < 0 or (by_exit and by_exit.kind != Kind.COMMAND_FAILED):
            return by_exit
        session.place.fetch(path := _report_path(session, worker))
        try:
            results = msgspec.json.decode(path.read_bytes(), type=_Report).sessions
        except (FileNotFoundError, msgspec.DecodeError):
            if exit.code:
                return by_exit
            return Finding(Kind.UNTRUSTWORTHY, "Nox exited with 0 before it had reported on the session")
        return _finding(results, self._variant, by_exit)

    def _envdir(self, session: Session, worker: int) -> Path:
        """Two Nox processes on one folder wipe each other's environment, even from two runs."""
        ctx = session.ctx
        if ctx.job.definition.workspace_kind != "checkout":
            return session.workspace.root / ".nox" / f"worker-{worker}"
        folder = ctx.run.state / "envs" / ctx.job.folder
        folder.mkdir(parents=True, exist_ok=True)
        number = 1
        while (lock := try_lock(folder / f"{number}.lock")) is None:
            number += 1
        finalize(self, os.close, lock)
        return folder / str(number)


def _hook(session: Session) -> dict[str, str]:
    """The variables that make Nox load `lanes.injected.nox_hook`."""
    folder = session.ctx.scratch / "nox-hook"
    if not folder.exists():
        (folder / "nox").mkdir(parents=True)
        for source, name in (("nox_hook.py", "__init__.py"), ("build_lock.py", "build_lock.py")):
            (folder / "nox" / name).write_bytes(Path(injected.__file__).with_name(source).read_bytes())
        session.place.send(folder)
    own = session.ctx.env | session.place.env
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [session.place.path(folder), session.env.get("PYTHONPATH")])),
        **{f"LANES_OWN_{name}": own.get(name, "") for name in ("PYTHONPATH", "PYTEST_PLUGINS")},
    }


def _report_path(session: Session, worker: int) -> Path:
    return session.ctx.scratch / f"nox-{session.attempt}-{worker}.json"


def _finding(results: list[_SessionResult], variant: str, by_exit: Finding | None) -> Finding | None:
    """The results also cover the sessions that the job's session requires or notifies."""
    for each in results:
        if each.result in ("failed", "aborted"):
            if re.fullmatch(r"Python interpreter .* not found", each.reason or ""):
                return Finding(Kind.UNTRUSTWORTHY, f"{each.reason}. Install it, or take it out of the session")
            reason = f"session {(each.signatures or [each.name])[0]} {each.result}"
            return Finding(Kind.COMMAND_FAILED, f"{reason}: {each.reason}" if each.reason else reason, retry=True)
    own = [each for each in results if variant in (each.name, *each.signatures)]
    if by_exit is None and not own:
        return Finding(Kind.UNTRUSTWORTHY, f"Nox did not run the session {variant}")
    if by_exit is None and all(each.result == "skipped" for each in own):
        return Finding(Kind.SKIPPED, own[0].reason or "the session skipped itself")
    return by_exit
