"""Works out each job's `Footprint`: the shared resources that it claims, and the private ones that it gets."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from msgspec import Struct

from lanes.plan.request import Plan, PlannedJob
from lanes.plan.sharing.claim import BUILD_FOLDER_RESOURCE, Claim
from lanes.plan.sharing.coverage_artifacts import CoverageArtifacts, coverage_artifacts
from lanes.plan.sharing.coverage_files import CoverageUse, coverage_use
from lanes.plan.sharing.glob_overlap import overlaps_any
from lanes.plan.sharing.job_commands import JobCommands
from lanes.plan.sharing.junit_outputs import is_one_file, names_its_reports, written_paths
from lanes.plan.sharing.project_builds import build_use, is_python_package

if TYPE_CHECKING:
    from lanes.plan.sharing.venv_assignment import VenvUse

# Texts in a job's commands or `env` that suggest a virtual environment. If no job has one or asks for a Python version,
# `venv_assignment` is not imported, which saves start-up time.
_VENV_HINTS = ("uv ", "UV_", "venv", "virtualenv", "poetry ", "pdm ")


class Footprint(Struct, frozen=True, kw_only=True):
    """Everything that Lanes arranges so that one job does not collide with others over files.

    `claim` is the part that decides which jobs may run at the same time. The other fields say how to set the job up:
    which coverage data file and virtual environment it uses, and whether its builds must take the build lock.
    """

    claim: Claim
    coverage: CoverageUse | None = None
    coverage_artifacts: CoverageArtifacts | None = None
    venv: VenvUse | None = None
    # The job may build the project in a command that Nox does not start. Its Python processes therefore load
    # `injected/build_lock.py`, which makes a builder such as pip wait for other builds.
    builds_outside_nox: bool = False


class Footprints:
    """The `Footprint` of each job of a plan, which `by_job` holds by job id.

    A footprint is the job's claim on shared files, and how its coverage file, virtual environment and build lock are
    set up.
    """

    _cached: tuple[Plan, Footprints] | None = None

    def __init__(self, plan: Plan) -> None:
        self.read_at = time.time()  # When the scripts were read, which is before the run's first job starts.
        self._root = plan.root
        self._commands: dict[str, JobCommands] = {}  # For each job that will run on the host.
        self._checkout_commands: dict[str, JobCommands] = {}  # For those of them that work in the checkout.
        for job in plan.jobs.values():
            if job.settled is None and not job.definition.container:
                self._commands[job.id] = JobCommands(job, plan.root)
                if job.definition.workspace_kind == "checkout":
                    self._checkout_commands[job.id] = self._commands[job.id]
        self._venvs = self._assign_venvs(plan)
        self.by_job = {job.id: self._footprint(job) for job in plan.jobs.values()}

    @classmethod
    def of(cls, plan: Plan) -> Footprints:
        """Return the plan's footprints, and compute them only on the first call for that plan.

        A forked slot inherits the result. It therefore agrees with the scheduler, even if a job has changed a script.
        """
        if cls._cached is None or cls._cached[0] is not plan:
            cls._cached = (plan, cls(plan))
        return cls._cached[1]

    def coverage_use(self, job: PlannedJob) -> CoverageUse | None:
        """Return how the job's commands use coverage.py. Unlike its footprint, this covers a copy and a container."""
        if job.id in self._checkout_commands:
            return self.by_job[job.id].coverage
        return coverage_use(self._commands.get(job.id) or JobCommands(job, self._root), may_run_in_parallel=False)

    def coverage_files_of_others(self, job_id: str) -> set[str]:
        """Return globs for the coverage data files that the other jobs are known to write in the checkout."""
        globs: set[str] = set()
        for other_id, other in self.by_job.items():
            if other_id != job_id and other.coverage:
                globs |= other.coverage.globs
                globs |= other.coverage_artifacts.own_files if other.coverage_artifacts else other.claim.writes
        return {glob for glob in globs if not glob.startswith(("/", "../"))}

    def _assign_venvs(self, plan: Plan) -> dict[str, VenvUse]:
        if not any(map(_may_use_venv, self._checkout_commands.values())):
            return {}
        from lanes.plan.sharing.venv_assignment import assign_venvs

        return assign_venvs(plan, self._checkout_commands)

    def _footprint(self, job: PlannedJob) -> Footprint:
        if job.id in self._checkout_commands:
            return self._footprint_in_checkout(job)
        # A job outside the checkout has its own files, so its builds can collide only with those of its own workers.
        commands = self._commands.get(job.id)
        workers_build = commands is not None and job.repeats_command and build_use(commands).outside_nox
        claim = Claim(serial=job.definition.serial, locks=frozenset(job.definition.locks))
        return Footprint(claim=claim, builds_outside_nox=workers_build)

    def _footprint_in_checkout(self, job: PlannedJob) -> Footprint:
        definition = job.definition
        commands = self._checkout_commands[job.id]
        may_run_in_parallel = len(self._checkout_commands) > 1 and not definition.serial
        builds = build_use(commands)
        coverage = coverage_use(commands, may_run_in_parallel)
        venv = self._venvs.get(job.id)

        outputs: set[str] = {*definition.junit, *definition.artifacts.paths}
        named_paths = written_paths(commands)
        data_artifacts = None
        if coverage and may_run_in_parallel:
            data_artifacts = coverage_artifacts(definition.artifacts.paths, coverage, named_paths)
        if data_artifacts:
            outputs = (outputs - data_artifacts.globs) | data_artifacts.own_files
        writes = set(named_paths)
        if builds.writes_dist:
            writes.add(commands.as_glob("dist"))
        # A written path that could match one of the job's own outputs is taken to be that output.
        writes = {path for path in writes if not overlaps_any(path, outputs)}
        if coverage and coverage.private:
            writes.update(coverage.globs)  # The private data is copied to the checkout when the job ends.
        elif coverage:
            outputs.update(coverage.globs)

        resources = set()
        if builds.mode:
            resources.add((BUILD_FOLDER_RESOURCE, builds.mode))
        if venv:
            resources.add((venv.path, venv.mode))

        claim = Claim(
            serial=definition.serial,
            locks=frozenset(definition.locks),
            outputs=frozenset(outputs),
            writes=frozenset(writes),
            resources=frozenset(resources),
            in_checkout=True,
            names_no_report=not names_its_reports(definition.junit, named_paths),
            takes_any_report=not all(map(is_one_file, definition.junit)),
            may_report_anywhere=not definition.junit and "LANES_JUNIT" not in commands.text,
        )
        # The cells of a matrix run the same programs at the same time. A program that Lanes cannot read may build the
        # project, so such cells get the build lock even if no command shows a build. Only matrix cells and Nox variants
        # have a label.
        is_parallel_cell = may_run_in_parallel and bool(job.label) and not definition.nox
        builds_outside_nox = builds.outside_nox or (is_parallel_cell and is_python_package(commands.folder))
        return Footprint(
            claim=claim,
            coverage=coverage,
            coverage_artifacts=data_artifacts,
            venv=venv,
            builds_outside_nox=builds_outside_nox,
        )


def _may_use_venv(commands: JobCommands) -> bool:
    text = f"{commands.text} {commands.job.definition.env}"
    return bool(commands.job.definition.python or commands.python_version) or any(hint in text for hint in _VENV_HINTS)
