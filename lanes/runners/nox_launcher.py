"""Starts a job's Nox session, and reads its result from Nox's report.

The exit status is not enough, because Nox exits with 0 for a session that skips itself.
"""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec

from lanes.config.locate import NOXFILE
from lanes.config.noxfile_loader import SCRIPT_ENVDIR
from lanes.config.placeholders import with_tests
from lanes.engine.cancellation import Stopped
from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.injected.job_variables import own_entries
from lanes.injected.nox_hook import SETTINGS_VARIABLE, SHIM
from lanes.outcome import Finding, FindingKind
from lanes.runners.nox_environments import NoxEnvironments
from lanes.runners.nox_notifications import Notified, sessions_to_run_here

# Nox reports a missing interpreter as a failed session, and keeps only the text of its `InterpreterNotFound`:
# https://github.com/wntrblm/nox/blob/0103a05a18055f680944cb338bbca2e15dcfeb16/nox/virtualenv.py
# If that text changes, the job is still red, but it is `failed` and not `error`.
_MISSING_INTERPRETER = r"Python interpreter .* not found"
_PASSED = ("success", "skipped")  # After either of these results, Nox runs the sessions that require this one.
# These files of `lanes.injected` make up the hook.
_HOOK_FILES = ("nox_*.py", "nox_shim/nox/__init__.py", "build_lock.py", "job_variables.py")


class _SessionResult(msgspec.Struct):
    name: str
    result: str
    signatures: list[str] = []
    reason: str | None = None
    notified: Notified = {}

    @property
    def variant(self) -> str:
        return self.signatures[0] if self.signatures else self.name


class _Report(msgspec.Struct):
    """The file that `nox --report` writes. If the hook cannot work with this Nox, it writes `lanes_error` instead."""

    sessions: list[_SessionResult]
    lanes_error: str = ""


class NoxLauncher:
    """The launcher for one variant of a Nox session, such as `tests-3.12`.

    It also runs the related sessions that have no job of their own, once for each attempt: those that the session
    requires before its workers start, and those that it notifies after they have ended. `shared_folder` is a folder
    that all jobs of the run can write to.
    """

    def __init__(self, variant: str, environments: NoxEnvironments, shared_folder: Path) -> None:
        self._variant = variant
        self._environments = environments
        self._shared_folder = shared_folder
        self._attempt = 0
        self._done: set[str] = set()  # The sessions that have had their turn, in this attempt or in other jobs.
        self._started = 0  # The number of Nox processes so far.
        self._reports: dict[int, Path] = {}  # The report of each worker's latest process.
        self._unjudged: list[Path] = []
        # The problems of notified sessions. Each counts until its session has run again, which a retry may not ask for.
        self._notified_failures: dict[str, Finding] = {}

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """Return the Nox process to start. In the job's `args`, `tests` replaces `${{ tests }}`."""
        if supervisor.attempt != self._attempt:
            self._begin_attempt(supervisor)
        args = with_tests(supervisor.job.definition.args, tests or ())
        process, self._reports[worker] = self._process(supervisor, worker, self._variant, args)
        self._unjudged.append(self._reports[worker])
        return process

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return the problem or the skip that Nox's exit status and report show, or None if the session passed.

        The first call after the workers have ended acts on their notifications.
        """
        self._environments.after_exit(supervisor, worker)
        unjudged, self._unjudged = self._unjudged, []
        if exit.timed_out or exit.stopped:
            return _judge(supervisor, exit, None, self._variant)
        reports = [_read_report(supervisor, path) for path in unjudged]
        finding = _judge(supervisor, exit, _read_report(supervisor, self._reports[worker]), self._variant)
        self._run_notified_sessions(supervisor, [report for report in reports if report])
        if finding is None or finding.kind == FindingKind.SKIPPED:
            return next(iter(self._notified_failures.values()), finding)
        return finding

    def _begin_attempt(self, supervisor: Supervisor) -> None:
        """Run the required sessions that no other job has run, in a process of their own if the job has a suite.

        In the workers' own processes they would run once for each, and their tests would count as the suite's.
        """
        job = supervisor.job
        self._attempt = supervisor.attempt
        self._done = set(job.links.provided.values())
        if not (job.definition.suite and job.links.requires - self._done):
            return
        exit, report = self._run(supervisor, self._variant, None, requirements_only=True)
        if exit.stopped:
            raise Stopped
        if failure := _judge(supervisor, exit, report, None):
            raise JobError(failure.reason)

    def _run_notified_sessions(self, supervisor: Supervisor, reports: list[_Report]) -> None:
        """Run the notified sessions that no other job runs, and those that they notify."""
        for report in reports:
            self._done.update(session.variant for session in report.sessions if session.result in _PASSED)
        had_turn = {session.variant for report in reports for session in report.sessions}
        for report in reports:  # The loop appends to this list.
            notified = report.sessions[-1].notified if report.sessions else {}
            for variant, posargs in sessions_to_run_here(supervisor, notified, self._shared_folder).items():
                if variant in had_turn or variant in self._done:
                    continue
                had_turn.add(variant)
                exit, later_report = self._run(supervisor, variant, posargs)
                finding = _judge(supervisor, exit, later_report, variant)
                self._notified_failures.pop(variant, None)
                if finding and finding.kind != FindingKind.SKIPPED:
                    self._notified_failures[variant] = finding
                if exit.timed_out or exit.stopped:
                    return
                if later_report:
                    reports.append(later_report)

    def _run(
        self, supervisor: Supervisor, variant: str, posargs: Sequence[str] | None, requirements_only: bool = False
    ) -> tuple[ExitStatus, _Report | None]:
        """Run a related session. Without `posargs`, it gets the job's `args`, as it would under Nox."""
        if posargs is None:
            posargs = with_tests(supervisor.job.definition.args, ())
        process, path = self._process(supervisor, 1, variant, posargs, requirements_only)
        [exit] = supervisor.execute(process)
        self._environments.after_exit(supervisor, 1)
        report = _read_report(supervisor, path)
        if report:
            self._done.update(session.variant for session in report.sessions if session.result in _PASSED)
        if requirements_only:
            self._unjudged.append(path)  # A required session may notify others too.
        return exit, report

    def _process(
        self, supervisor: Supervisor, worker: int, variant: str, posargs: Sequence[str], requirements_only: bool = False
    ) -> tuple[ProcessSpec, Path]:
        """Return a Nox process that runs the variant, and the path of the report that it will write."""
        self._started += 1
        report = supervisor.paths.scratch / f"nox-{self._started}.json"
        path = supervisor.executor.path
        root = supervisor.workspace.root
        command = [
            *supervisor.executor.python_tools,
            *("nox", f"--sessions={variant}", "--noxfile", path(root / NOXFILE), "--report", path(report)),
            *("--envdir", path(self._environments.envdir(supervisor, worker)), "--error-on-missing-interpreters"),
        ]
        if posargs:
            command += ["--", *posargs]
        settings = {
            "report": path(report),
            "session": variant,
            "done": sorted(self._done),
            "requirements_only": requirements_only,
            "script_envdir": str(root / SCRIPT_ENVDIR) if _is_in_checkout(supervisor) else None,
        }
        env = _hook_variables(supervisor) | self._environments.variables(supervisor, worker)
        return ProcessSpec(command=command, env=env | {SETTINGS_VARIABLE: json.dumps(settings)}), report


def _is_in_checkout(supervisor: Supervisor) -> bool:
    return supervisor.job.definition.workspace_kind == "checkout"


def _hook_variables(supervisor: Supervisor) -> dict[str, str]:
    """Return the variables that load `lanes.injected.nox_hook`."""
    shim = SHIM if _is_in_checkout(supervisor) else _copy_hook(supervisor)
    search_path = os.pathsep.join(filter(None, [shim, supervisor.env.get("PYTHONPATH")]))
    return {"PYTHONPATH": search_path, **own_entries(supervisor.base_env | supervisor.executor.env)}


def _copy_hook(supervisor: Supervisor) -> str:
    """Copy the hook for a job that may be unable to reach Lanes' own files, and return the entry for `PYTHONPATH`."""
    source = Path(SHIM).parent
    folder = supervisor.paths.scratch / "nox-hook"
    if not folder.exists():
        for pattern in _HOOK_FILES:
            for file in source.glob(pattern):
                target = folder / file.relative_to(source)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        supervisor.executor.send(folder)
    return supervisor.executor.path(folder / Path(SHIM).name)


def _read_report(supervisor: Supervisor, path: Path) -> _Report | None:
    """Return the report of a Nox process that has ended, or None if it has not written a whole one."""
    if not path.exists():
        supervisor.executor.fetch(path)
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Report)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def _judge(supervisor: Supervisor, exit: ExitStatus, report: _Report | None, variant: str | None) -> Finding | None:
    """Return the problem or the skip of a Nox process that had to run `variant`, or with None only its requirements."""
    exit_finding = judge_exit(exit, supervisor.job.definition.timeout)
    if exit.code < 0 or (exit_finding and exit_finding.kind != FindingKind.COMMAND_FAILED):
        return exit_finding
    if report is None:
        return exit_finding or Finding(
            FindingKind.UNTRUSTWORTHY, "Nox exited with 0 before it had reported on the session"
        )
    if report.lanes_error:
        return Finding(FindingKind.UNTRUSTWORTHY, report.lanes_error)
    failure = _first_failure(report.sessions) or exit_finding
    if failure or variant is None:
        return failure
    return _check_session_ran(report.sessions, variant)


def _first_failure(sessions: list[_SessionResult]) -> Finding | None:
    """Return a finding for the first session in Nox's report that failed.

    That may be another session than the job's own, which Nox ran because of `requires`.
    """
    for session in sessions:
        if session.result not in ("failed", "aborted"):
            continue
        if re.fullmatch(_MISSING_INTERPRETER, session.reason or ""):
            return Finding(FindingKind.UNTRUSTWORTHY, f"{session.reason}. Install it, or take it out of the session")
        reason = f"session {session.variant} {session.result}"
        if session.reason:
            reason += f": {session.reason}"
        return Finding(FindingKind.COMMAND_FAILED, reason, retry=True)
    return None


def _check_session_ran(sessions: list[_SessionResult], variant: str) -> Finding | None:
    """Return a finding if the job's own session is absent from the report, or skipped itself."""
    matching = [session for session in sessions if session.variant == variant]
    if not matching:
        return Finding(FindingKind.UNTRUSTWORTHY, f"Nox did not run the session {variant}")
    if all(session.result == "skipped" for session in matching):
        return Finding(FindingKind.SKIPPED, matching[0].reason or "the session skipped itself")
    return None
