"""Starts a job's Nox session, and reads its result from Nox's report.

The exit status is not enough, because Nox exits with 0 for a session that skips itself.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from lanes import injected
from lanes.config.locate import NOXFILE
from lanes.config.placeholders import with_tests
from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.supervisor import Supervisor
from lanes.outcome import Finding, FindingKind
from lanes.runners.nox_environments import NoxEnvironments

# Nox reports a missing interpreter as a failed session, and keeps only the text of its `InterpreterNotFound`:
# https://github.com/wntrblm/nox/blob/0103a05a18055f680944cb338bbca2e15dcfeb16/nox/virtualenv.py
# If that text changes, the job is still red, but it is `failed` and not `error`.
_MISSING_INTERPRETER = r"Python interpreter .* not found"
# These files of `lanes.injected` make up the hook's package, under these names.
_HOOK_FILES = {"nox_hook.py": "__init__.py", "build_lock.py": "build_lock.py", "nox_internals.py": "nox_internals.py"}


class _SessionResult(msgspec.Struct):
    name: str
    result: str
    signatures: list[str] = []
    reason: str | None = None


class _Report(msgspec.Struct):
    """The file that `nox --report` writes. If the hook cannot work with this Nox, it writes `lanes_error` instead."""

    sessions: list[_SessionResult]
    lanes_error: str = ""


class NoxLauncher:
    """The launcher for one variant of a Nox session, such as `tests-3.12`."""

    def __init__(self, variant: str, environments: NoxEnvironments) -> None:
        self._variant = variant
        self._environments = environments

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """Return the Nox process to start. In the job's `args`, `tests` replaces `${{ tests }}`."""
        path = supervisor.executor.path
        report = path(_report_path(supervisor, worker))
        command = [
            *supervisor.executor.python_tools,
            *("nox", "--noxfile", path(supervisor.workspace.root / NOXFILE), f"--sessions={self._variant}"),
            *("--envdir", path(self._environments.envdir(supervisor, worker)), "--report", report),
            "--error-on-missing-interpreters",
        ]
        if args := with_tests(supervisor.job.definition.args, tests or ()):
            command += ["--", *args]
        env = _install_hook(supervisor) | self._environments.variables(supervisor, worker)
        return ProcessSpec(command=command, env=env | {"LANES_NOX_REPORT": report})

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return the problem or the skip that Nox's exit status and report show, or None if the session passed."""
        self._environments.after_exit(supervisor, worker)
        exit_finding = judge_exit(exit, supervisor.job.definition.timeout)
        if exit.code < 0 or (exit_finding and exit_finding.kind != FindingKind.COMMAND_FAILED):
            return exit_finding
        path = _report_path(supervisor, worker)
        supervisor.executor.fetch(path)
        try:
            report = msgspec.json.decode(path.read_bytes(), type=_Report)
        except (FileNotFoundError, msgspec.DecodeError):
            if exit.code:
                return exit_finding
            return Finding(FindingKind.UNTRUSTWORTHY, "Nox exited with 0 before it had reported on the session")
        if report.lanes_error:
            return Finding(FindingKind.UNTRUSTWORTHY, report.lanes_error)
        return _first_failure(report.sessions) or exit_finding or _check_session_ran(report.sessions, self._variant)


def _install_hook(supervisor: Supervisor) -> dict[str, str]:
    """Copy `lanes.injected.nox_hook` to where the job can import it, and return the variables that load it."""
    folder = supervisor.paths.scratch / "nox-hook"
    if not folder.exists():
        (folder / "nox").mkdir(parents=True)
        for source, name in _HOOK_FILES.items():
            (folder / "nox" / name).write_bytes(Path(injected.__file__).with_name(source).read_bytes())
        supervisor.executor.send(folder)
    search_path = [supervisor.executor.path(folder), supervisor.env.get("PYTHONPATH")]
    job_env = supervisor.base_env | supervisor.executor.env
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "LANES_OWN_PYTHONPATH": job_env.get("PYTHONPATH", ""),
        "LANES_OWN_PYTEST_PLUGINS": job_env.get("PYTEST_PLUGINS", ""),
    }


def _report_path(supervisor: Supervisor, worker: int) -> Path:
    return supervisor.paths.scratch / f"nox-{supervisor.attempt}-{worker}.json"


def _first_failure(sessions: list[_SessionResult]) -> Finding | None:
    """Return a finding for the first session in Nox's report that failed.

    That may be another session than the job's own, which Nox ran because of `requires` or `session.notify`.
    """
    for session in sessions:
        if session.result not in ("failed", "aborted"):
            continue
        if re.fullmatch(_MISSING_INTERPRETER, session.reason or ""):
            return Finding(FindingKind.UNTRUSTWORTHY, f"{session.reason}. Install it, or take it out of the session")
        name = session.signatures[0] if session.signatures else session.name
        reason = f"session {name} {session.result}"
        if session.reason:
            reason += f": {session.reason}"
        return Finding(FindingKind.COMMAND_FAILED, reason, retry=True)
    return None


def _check_session_ran(sessions: list[_SessionResult], variant: str) -> Finding | None:
    """Return a finding if the job's own session is absent from the report, or skipped itself."""
    matching = [session for session in sessions if variant in (session.name, *session.signatures)]
    if not matching:
        return Finding(FindingKind.UNTRUSTWORTHY, f"Nox did not run the session {variant}")
    if all(session.result == "skipped" for session in matching):
        return Finding(FindingKind.SKIPPED, matching[0].reason or "the session skipped itself")
    return None
