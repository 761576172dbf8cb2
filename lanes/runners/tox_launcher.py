"""Starts a job's tox environment, and reads its result from tox's result JSON.

The exit status is not enough. tox exits with 0 for an environment that has `ignore_outcome`, that has no commands, or
whose runner is missing. It exits with 1 for one that is for another platform.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from lanes.config.placeholders import with_tests
from lanes.config.tox_environments import find_environments
from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.outcome import Finding, FindingKind
from lanes.runners.tool_hooks import command_for, hooks_folder, with_hooks
from lanes.system.tox_program import TOX_NOT_FOUND, find_tox


class _Result(msgspec.Struct):
    exit_code: int
    skipped: bool = False


class _Step(msgspec.Struct):
    run_id: str = ""
    retcode: int | None = None


class _Progress(msgspec.Struct):
    """What Lanes' tox plugin adds. `status` is "ready" once the commands can run, "skipped" or "no interpreter"."""

    status: str = ""
    reason: str = ""


class _Environment(msgspec.Struct):
    result: _Result | None = None
    setup: list[_Step] = []
    test: list[_Step] = []
    lanes: _Progress = msgspec.field(default_factory=_Progress)


class _Report(msgspec.Struct):
    """The file that `tox --result-json` writes."""

    testenvs: dict[str, _Environment] = {}


class ToxLauncher:
    """The launcher for one tox environment."""

    def __init__(self, name: str, *, fresh: bool) -> None:
        self._name = name
        self._fresh = fresh

    def launch(self, supervisor: Supervisor, worker: int = 1, tests: Sequence[str] | None = None) -> ProcessSpec:
        """Return the tox process to start. In the job's `args`, `tests` replaces `${{ tests }}`."""
        report = _report_path(supervisor, worker)
        report.unlink(missing_ok=True)
        command = [*_tox_command(supervisor), "run", "-e", self._name, "--skip-missing-interpreters=false"]
        command += ["--result-json", supervisor.executor.path(report)]
        if self._fresh and supervisor.attempt == 1:
            command += ["--recreate", "--no-recreate-provision"]  # Other jobs are running the provisioned tox.
        if args := with_tests(supervisor.job.definition.args, tests or ()):
            command += ["--", *args]
        return with_hooks(ProcessSpec(command=command, env={"TOX_SKIP_ENV": ""}), supervisor)

    def judge(self, supervisor: Supervisor, exit: ExitStatus, worker: int = 1) -> Finding | None:
        """Return the problem or the skip that tox's exit status and result show, or None if the environment passed."""
        exit_finding = judge_exit(exit, supervisor.job.definition.timeout)
        if exit.code < 0 or (exit_finding and exit_finding.kind != FindingKind.COMMAND_FAILED):
            return exit_finding
        path = _report_path(supervisor, worker)
        supervisor.executor.fetch(path)
        try:
            report = msgspec.json.decode(path.read_bytes(), type=_Report)
        except (FileNotFoundError, msgspec.DecodeError):
            report = _Report()
        environment = report.testenvs.get(self._name, _Environment())
        if environment.result is None:
            return Finding(
                FindingKind.UNTRUSTWORTHY,
                f"tox ended with exit code {exit.code} and did not run the environment {self._name}",
                advice="The log says why. Lanes needs tox 4 or later, and `tox list` shows the environments",
            )
        return self._judge_environment(supervisor, environment, environment.result, exit_finding)

    def _judge_environment(
        self, supervisor: Supervisor, environment: _Environment, result: _Result, exit_finding: Finding | None
    ) -> Finding | None:
        progress = environment.lanes
        if progress.status == "no interpreter":
            reason = f"tox {progress.reason}"
            return Finding(FindingKind.UNTRUSTWORTHY, reason, advice="Install it, or run with --python available")
        if progress.status == "skipped" or result.skipped:
            return Finding(FindingKind.SKIPPED, progress.reason or "tox skipped the environment")
        if any(step.run_id == "venv" and step.retcode for step in environment.setup):  # This step is tox-uv's.
            reason = f"tox could not create the environment {self._name}"
            return Finding(FindingKind.UNTRUSTWORTHY, reason, advice="Its Python may be missing: see the log")
        if result.exit_code:
            reason = f"tox environment {self._name} failed with exit code {result.exit_code}"
            if progress.status != "ready" and not environment.test:
                reason += " while it was set up"
            advice = ""
            if exit_finding is None and not supervisor.job.definition.allow_failure:
                advice = "tox ignores that outcome. To do the same, give the job 'allow_failure: true'"
            return Finding(FindingKind.COMMAND_FAILED, reason, advice=advice, retry=True)
        if exit_finding or environment.test:
            return exit_finding
        if progress.status == "ready" and self._is_described(supervisor):
            supervisor.output.note(f"tox environment {self._name} has no commands, so tox only set it up")
            return None
        return Finding(FindingKind.UNTRUSTWORTHY, f"tox ran no command in the environment {self._name}")

    def _is_described(self, supervisor: Supervisor) -> bool:
        """Return whether tox's config lists the environment. tox also makes up others, such as `py312`."""
        environments = find_environments(supervisor.workspace.root / supervisor.job.definition.cwd)
        return environments is not None and environments.describes(self._name)


def _tox_command(supervisor: Supervisor) -> list[str]:
    if supervisor.job.definition.container:
        return ["tox"]
    tox = find_tox(supervisor.paths.project, supervisor.env)
    if tox is None:
        raise JobError(f"tox: {TOX_NOT_FOUND}")
    return command_for(tox)


def _report_path(supervisor: Supervisor, worker: int) -> Path:
    return hooks_folder(supervisor) / f"tox-result-{supervisor.attempt}-{worker}.json"
