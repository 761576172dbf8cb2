"""What was asked for, and what will be done."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from lanes.config.model.job import Job
from lanes.config.model.project import LaneSettings, ProjectSettings
from lanes.results import JobResult, Scope


class Request(Struct, frozen=True, kw_only=True):
    """The arguments of `lanes run`."""

    folder: str = ""  # as given to -C
    targets: tuple[str, ...] = ()
    matrix: dict[str, tuple[str, ...]] = {}
    filters: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None  # from 1
    failed_in: Path | None = None  # with --failed, the run folder whose failures run again
    args: tuple[str, ...] = ()
    slots: int | None = None
    out: Path | None = None
    ci: str = "auto"
    github_check: bool = False
    bisect: str | None = None
    for_merge: bool = False
    list_tests: bool = False
    fail_fast: bool = False
    force: bool = False
    no_cache: bool = False
    hold: bool = False
    keep: bool = False


class PlannedJob(Struct, frozen=True, kw_only=True):
    """One matrix cell of one job, or of one Nox variant."""

    id: str  # main/unit, main/tests-3.12, compat/old[click=8.0.4]
    lane: str
    name: str  # with the Nox variant, without the cell
    family: str  # the name as it was defined, which all of its variants and cells share
    matrix: dict[str, str]
    label: str  # what keeps its tests' names apart from those of its siblings: "3.12,click=8.0.4", or ""
    folder: str  # a safe name that no other job has, the same on every machine
    definition: Job  # with `-- ARGS` applied; `nox` names exactly one variant
    extra_args: tuple[str, ...] = ()  # the `-- ARGS`, if this job got them
    needs: tuple[str, ...] = ()  # ids
    after: tuple[str, ...] = ()
    needs_layout: dict[str, str] = {}  # for each id in `needs` and `after`, its folder in $LANES_NEEDS
    is_awaited: bool = False  # some job of the config gets its artifacts, though perhaps not in this run
    why: str = ""  # it is in the plan
    rerun: str = ""
    notes: tuple[str, ...] = ()
    settled: JobResult | None = None  # it does not run, because its result is already known

    def result(self) -> JobResult:
        """Its result until it has a better one."""
        return JobResult(
            id=self.id,
            lane=self.lane,
            name=self.name,
            matrix=self.matrix,
            outcome="cancelled",
            reason="the run was stopped before it started",
            dir=f"jobs/{self.folder}",
            allow_failure=self.definition.allow_failure,
            notes=list(self.notes),
            rerun=self.rerun,
        )


class Plan(Struct, frozen=True, kw_only=True):
    root: Path
    request: Request
    settings: ProjectSettings  # `suites` holds every suite that a job names, the implicit `pytest` too
    lanes: dict[str, LaneSettings]
    jobs: dict[str, PlannedJob]  # each after those that it waits for
    secret_names: frozenset[str]  # declared anywhere in the config, the publishing token too
    defined_jobs: frozenset[str] = frozenset()  # LANE/JOB of every job and Nox variant in the config
    declared_outputs: frozenset[str] = frozenset()  # `artifacts` and `junit` globs in the checkout, of every job
    feeds_cache: frozenset[str] = frozenset()  # the ids of the cached jobs, and of all that they wait for
    scope: Scope
    on_ci: bool
    bisect_order: dict[str, dict[str, int]] = {}  # for each chosen LANE/JOB, the places of the values to search

    def has_pytest_plugin(self, job: PlannedJob) -> bool:
        """Return whether the job's suite gets Lanes' plugin, through which pytest itself reports what it selects."""
        suite = job.definition.suite
        return suite is not None and self.settings.suites[suite].runner == "pytest"

    def with_awaited(self, ids: Iterable[str]) -> set[str]:
        """These jobs, and all that they wait for."""
        found = set(ids)
        for job in reversed(self.jobs.values()):
            if job.id in found:
                found.update(job.needs, job.after)
        return found
