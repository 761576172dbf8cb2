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
from lanes.engine.protocols import ExitStatus, ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.outcome import Finding, FindingKind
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

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        path = supervisor.executor.path
        if worker not in self._envdirs:
            self._envdirs[worker] = self._envdir(supervisor, worker)
        command = [
            *supervisor.executor.python_tools,
            *("nox", "--noxfile", path(supervisor.workspace.root / NOXFILE), f"--sessions={self._variant}"),
            *("--envdir", path(self._envdirs[worker]), "--report", path(_report_path(supervisor, worker))),
            *("--error-on-missing-interpreters", "--non-interactive"),
        ]
        args = with_tests(supervisor.job.definition.args, tests or ())
        return ProcessSpec(command=[*command, "--", *args] if args else command, env=_hook(supervisor))

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        by_exit = judge_exit(exit, supervisor.job.definition.timeout)
        if exit.code < 0 or (by_exit and by_exit.kind != FindingKind.COMMAND_FAILED):
            return by_exit
        supervisor.executor.fetch(path := _report_path(supervisor, worker))
        try:
            results = msgspec.json.decode(path.read_bytes(), type=_Report).sessions
        except (FileNotFoundError, msgspec.DecodeError):
            if exit.code:
                return by_exit
            return Finding(FindingKind.UNTRUSTWORTHY, "Nox exited with 0 before it had reported on the session")
        return _finding(results, self._variant, by_exit)

    def _envdir(self, supervisor: Supervisor, worker: int) -> Path:
        """Two Nox processes on one folder wipe each other's environment, even from two runs."""
        ctx = supervisor.ctx
        if ctx.job.definition.workspace_kind != "checkout":
            return supervisor.workspace.root / ".nox" / f"worker-{worker}"
        folder = ctx.paths.state / "envs" / ctx.job.folder
        folder.mkdir(parents=True, exist_ok=True)
        number = 1
        while (lock := try_lock(folder / f"{number}.lock")) is None:
            number += 1
        finalize(self, os.close, lock)
        return folder / str(number)


def _hook(supervisor: Supervisor) -> dict[str, str]:
    """The variables that make Nox load `lanes.injected.nox_hook`."""
    folder = supervisor.paths.scratch / "nox-hook"
    if not folder.exists():
        (folder / "nox").mkdir(parents=True)
        for source, name in (("nox_hook.py", "__init__.py"), ("build_lock.py", "build_lock.py")):
            (folder / "nox" / name).write_bytes(Path(injected.__file__).with_name(source).read_bytes())
        supervisor.executor.send(folder)
    own = supervisor.ctx.env | supervisor.executor.env
    return {
        "PYTHONPATH": os.pathsep.join(
            filter(None, [supervisor.executor.path(folder), supervisor.env.get("PYTHONPATH")])
        ),
        **{f"LANES_OWN_{name}": own.get(name, "") for name in ("PYTHONPATH", "PYTEST_PLUGINS")},
    }


def _report_path(supervisor: Supervisor, worker: int) -> Path:
    return supervisor.paths.scratch / f"nox-{supervisor.attempt}-{worker}.json"


def _finding(results: list[_SessionResult], variant: str, by_exit: Finding | None) -> Finding | None:
    """The results also cover the sessions that the job's session requires or notifies."""
    for each in results:
        if each.result in ("failed", "aborted"):
            if re.fullmatch(r"Python interpreter .* not found", each.reason or ""):
                return Finding(FindingKind.UNTRUSTWORTHY, f"{each.reason}. Install it, or take it out of the session")
            reason = f"session {(each.signatures or [each.name])[0]} {each.result}"
            return Finding(
                FindingKind.COMMAND_FAILED, f"{reason}: {each.reason}" if each.reason else reason, retry=True
            )
    own = [each for each in results if variant in (each.name, *each.signatures)]
    if by_exit is None and not own:
        return Finding(FindingKind.UNTRUSTWORTHY, f"Nox did not run the session {variant}")
    if by_exit is None and all(each.result == "skipped" for each in own):
        return Finding(FindingKind.SKIPPED, own[0].reason or "the session skipped itself")
    return by_exit
