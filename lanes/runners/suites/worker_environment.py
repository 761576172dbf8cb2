"""Gives each of a job's workers its number, a common hash seed, and a coverage data file of its own."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.injected.coverage_hook import HOOK_FOLDER
from lanes.plan.sharing.coverage_files import DEFAULT_DATA_FILE, CoverageUse, configured_data_file


class WorkerEnvironment(Struct, frozen=True, kw_only=True):
    """Sets the environment variables of a job's workers, and removes the coverage data of their earlier runs."""

    shard: tuple[int, int] | None
    has_split: bool  # The suite is divided among lanes.
    coverage: CoverageUse | None  # This is how the job's commands use coverage.py, as far as the plan can tell.
    is_combined_later: bool  # Another job, or this one's `check`, runs `coverage combine`.
    planned_at: float  # This is a time before any job of the run had started.

    def apply(self, supervisor: Supervisor, process: ProcessSpec, worker: int, env: dict[str, str]) -> ProcessSpec:
        """Return the process with the worker's variables and `env` added.

        If the command runs several times at once, the worker's number also becomes the label of the process's output.
        """
        if worker == 2 and supervisor.attempt == 1 and self.coverage and self.coverage.writes_report:
            supervisor.output.note(
                "the file that --cov-report writes covers only one worker's tests. "
                "The top-level 'coverage' key writes a coverage.xml for all of them"
            )
        label = str(worker) if supervisor.job.command_count > 1 else ""
        return replace(process, env=process.env | self._variables(supervisor, worker) | env, label=label)

    def erase_earlier_coverage(self, supervisor: Supervisor) -> None:
        """Remove the coverage data that this job's workers, retries and shards left in earlier runs.

        `coverage combine` would add it to this run's total. If this run's workers write files of their own, an earlier
        run's main data file is removed too, because `coverage report` would read that instead of theirs.
        """
        job = supervisor.job
        main_file = Path(supervisor.workspace.root, job.definition.cwd, _coverage_file(supervisor))
        if self.coverage and self.coverage.private:
            main_file = supervisor.workspace.root / self.coverage.data_file
        # A shard removes only its own files, because other shards may be running in the same folder.
        shard = str(self.shard[0]) if self.shard else r"\d+"
        worker_file = re.escape(f"{main_file.name}.{job.folder}-s") + shard + r"w\d+a\d+(\.|$)"
        replaces_main_file = self.coverage and self.coverage.measures and self._coverage_suffix(supervisor, 1)
        with suppress(OSError):
            for path in main_file.parent.iterdir():
                if path.name.startswith(main_file.name) and re.match(worker_file, path.name):
                    path.unlink(missing_ok=True)
            if replaces_main_file and main_file.stat().st_mtime < self.planned_at:
                main_file.unlink()

    def _variables(self, supervisor: Supervisor, worker: int) -> dict[str, str]:
        seed = supervisor.env.get("PYTHONHASHSEED", "")
        if not seed.isdecimal():
            # All workers need one hash seed. Under different seeds, a test that is parametrized over a set has the same
            # ids for different values, so some would run twice and others never. Trials differ, to be independent, but
            # not on a shard: a merge audits one trial of each shard, which need not have the same number.
            seed = "1" if self.shard else str(supervisor.job.trial or 1)
        env = {"LANES_WORKER": str(worker), "PYTHONHASHSEED": seed}
        if suffix := self._coverage_suffix(supervisor, worker):
            env["COVERAGE_FILE"] = _coverage_file(supervisor) + suffix
            env["LANES_COVERAGE_SUFFIX"] = suffix  # The Nox hook adds it to a file that the session names itself.
        return env

    def _coverage_suffix(self, supervisor: Supervisor, worker: int) -> str:
        """Return the suffix of the worker's coverage data file, which is empty if one command runs the whole suite.

        The data of a job with workers keeps its suffix if a later `coverage combine` expects such files.
        No suffix may start with another one and a dot, because coverage.py would erase that file along with its own.
        """
        job = supervisor.job
        # The coverage hook gives a retry the data of the earlier attempts, so its file can replace theirs.
        has_all_data = supervisor.attempt == 1 or (supervisor.paths.scratch / HOOK_FOLDER).exists()
        is_only_process = has_all_data and not job.repeats_command and not (job.has_workers and self.is_combined_later)
        if is_only_process and self.shard is None and not self.has_split:
            return ""
        shard = self.shard[0] if self.shard else 1
        return f".{job.folder}-s{shard}w{worker}a{supervisor.attempt}"


def _coverage_file(supervisor: Supervisor) -> str:
    """Return the name of the data file that coverage.py would use without Lanes."""
    if name := supervisor.env.get("COVERAGE_FILE"):
        return name
    name = configured_data_file(supervisor.paths.project / supervisor.job.definition.cwd)
    if not name or "$" in name:
        return DEFAULT_DATA_FILE
    return name
