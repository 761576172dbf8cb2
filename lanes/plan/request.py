"""Defines `Request`, which holds the arguments of `lanes run`, and `Plan`, which holds the jobs that they select."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from lanes.config.model.field_types import WorkerMode
from lanes.config.model.job import Job
from lanes.config.model.project import LaneSettings, ProjectSettings
from lanes.plan.job_python import JobPython
from lanes.plan.session_links import SessionLinks
from lanes.plugins import BUILTINS, Plugin, find_plugin
from lanes.results import JobResult, Outcome, RunResult, Scope, trial_dir, trial_id
from lanes.spending import Spending

# The ids of the jobs and cells that other machines of a pipeline run. A job whose matrix comes from a command has the
# cells that those machines have reported, because the command may print other values here. With None, it runs.
JobsElsewhere = Mapping[str, list[dict[str, str]] | None]


class Request(Struct, frozen=True, kw_only=True):
    """The arguments of `lanes run`."""

    folder: str = ""  # The folder as it was given to -C.
    targets: tuple[str, ...] = ()
    matrix: dict[str, tuple[str, ...]] = {}
    pythons: tuple[str, ...] = ()  # The values of --python.
    filters: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None  # The I and N of --shard I/N. I counts from 1.
    failed_in: Path | None = None  # With --failed, the folder of the run whose failures run again.
    args: tuple[str, ...] = ()  # The arguments after `--`.
    slots: int | None = None  # The N of -j N.
    repeat: int | None = None  # The N of --repeat N.
    out: Path | None = None
    baseline: RunResult | None = None  # The result of the run that --baseline names.
    baseline_folder: Path | None = None
    ci: str = "auto"
    github_check: bool = False
    github_comment: bool = False
    reporters: tuple[str, ...] = ()  # The names given to --reporter.
    bisect: str | None = None
    for_merge: bool = False
    list_tests: bool = False
    changed: bool = False
    explain_changed: bool = False  # For `plan --changed`, pytest checks its records and runs no test.
    fail_fast: bool = False
    force: bool = False
    fresh: bool = False
    no_cache: bool = False
    hold: bool = False
    keep: bool = False


class PlannedJob(Struct, frozen=True, kw_only=True):
    """One job as the scheduler sees it. Each matrix cell and each Nox variant is a separate planned job."""

    id: str  # For example main/unit, main/tests-3.12 or compat/old[click=8.0.4].
    lane: str
    name: str  # The name with the Nox variant, but without the matrix cell.
    family: str  # The name as it was defined, which all variants and cells of the job share.
    matrix: dict[str, str]
    # The Nox variant and the matrix values, as in "3.12,click=8.0.4", or "" if the job has neither. Reports add it to
    # test names, to tell the cells apart.
    label: str
    folder: str  # The name of the job's folder, which is unique and the same on every machine.
    definition: Job  # The job's config, with any `-- ARGS` added to its command. `nox` names exactly one variant.
    python: JobPython | None = None  # From the job's `python` key, its Nox variant or its tox environment.
    worker_mode: WorkerMode = "command"  # From the job's key of that name, or else from its suite and its commands.
    granted_cores: int = 1  # With `workers: auto`, the scheduler sets this when the job starts.
    trial_count: int = 0  # How many trials the job has, or 0 if it is not repeated.
    caches_trials: bool = False  # The result cache is asked for all trials at once, before the first one starts.
    trial: int = 0  # The scheduler hands out a repeated job once for each trial, with the trial's number from 1.
    spent_before: Spending = Spending()  # For a trial, what the trials that had ended before its start have used.
    extra_args: tuple[str, ...] = ()  # The `-- ARGS`, if this job got them.
    needs: tuple[str, ...] = ()  # This and `after` hold job ids.
    after: tuple[str, ...] = ()
    needs_layout: dict[str, str] = {}  # The folder in $LANES_NEEDS for each id in `needs` and `after`.
    links: SessionLinks = SessionLinks()  # What Nox's `requires` and `session.notify` mean for the job.
    is_awaited: bool = False  # Some job in the config, selected or not, has this job in `needs` or `after`.
    is_selected: bool = True  # The command line asks for the job. Otherwise only another job brings it into the plan.
    why: str = ""  # The reason why the job is in the plan.
    rerun: str = ""  # The command that runs this job again.
    notes: tuple[str, ...] = ()
    settled: JobResult | None = None  # The result of a job that will not run, such as a skipped one.
    is_received: bool = False  # Another machine ran the job and reports it. Only its result is used here.

    @property
    def execution_id(self) -> str:
        """The id of what a slot runs: that of the job, or of one of its trials."""
        return trial_id(self.id, self.trial)

    @property
    def is_cache_lookup(self) -> bool:
        """Whether a slot that gets this is only to look for the job's trials in the result cache."""
        return self.caches_trials and self.trial_count > 0 and not self.trial

    def has_missed_cache(self, result: JobResult) -> bool:
        """Return whether a slot's result is not the job's own, but says that the job's trials have to run."""
        return self.is_cache_lookup and result.outcome == "skipped"

    @property
    def excusable_outcomes(self) -> tuple[Outcome, ...]:
        """The red outcomes that one of the job's trials may have while the job is green."""
        if self.trial_count > 1 and self.definition.pass_rate < 1:
            return ("failed", "inconclusive")
        if self.trial_count > 1 and self.definition.is_graded:
            return ("inconclusive",)
        return ()

    @property
    def has_parallel_trials(self) -> bool:
        """Whether the job's trials may overlap, because they share no folder and no lock."""
        job = self.definition
        return job.workspace_kind != "checkout" and not (job.caches or job.locks or job.serial)

    @property
    def has_workers(self) -> bool:
        """Whether the job may have several workers. With `workers: auto`, it may turn out to have only one."""
        return self.definition.workers != 1

    @property
    def has_auto_workers(self) -> bool:
        """Whether the scheduler chooses the number of the job's workers."""
        return self.definition.workers == "auto"

    @property
    def repeats_command(self) -> bool:
        """Whether the job's command may run several times at once, each time with a part of the tests."""
        return self.has_workers and self.worker_mode == "command"

    @property
    def worker_count(self) -> int:
        """The number of processes that run the job's tests. With `workers: auto`, only a started job knows it."""
        workers = self.definition.workers
        return self.granted_cores if workers == "auto" else workers

    @property
    def command_count(self) -> int:
        """How many times Lanes starts the job's command in one attempt."""
        return self.worker_count if self.worker_mode == "command" else 1

    @property
    def processes_per_command(self) -> int:
        """The number of processes among which each call of pytest divides its own tests."""
        return self.worker_count if self.worker_mode == "pytest" else 1

    @property
    def only_lists_tests(self) -> bool:
        """Whether the arguments after `--` make pytest list something, as `--collect-only` does, and run no test."""
        if not self.extra_args:
            return False
        from lanes.injected.pytest_options import only_lists

        return only_lists(self.extra_args)

    def result(self) -> JobResult:
        """Return a new result that says the job never started. Reports use it until the job has a real one."""
        return JobResult(
            id=self.execution_id,
            lane=self.lane,
            name=self.name,
            matrix=self.matrix,
            outcome="cancelled",
            reason="the run was stopped before it started",
            dir=trial_dir(f"jobs/{self.folder}", self.trial),
            pass_rate=self.definition.pass_rate if self.trial_count else None,
            vendor=self.definition.agent.vendor if self.definition.agent else "",
            allow_failure=self.definition.allow_failure,
            notes=list(self.notes),
            rerun=self.rerun,
        )


class Plan(Struct, frozen=True, kw_only=True):
    """The selected jobs, and all that a run needs to know from the config."""

    root: Path
    request: Request
    settings: ProjectSettings  # `suites` includes the implicit suite of each runner that a job names.
    lanes: dict[str, LaneSettings]
    jobs: dict[str, PlannedJob]  # By id. Each job comes after the jobs that it waits for.
    secret_names: frozenset[str]  # All secrets of the config, including the publishing token.
    defined_jobs: frozenset[str] = frozenset()  # The LANE/JOB of every job and Nox variant in the config.
    declared_outputs: frozenset[str] = frozenset()  # All jobs' `artifacts` and `junit` globs in the checkout.
    # The ids of the jobs that use the result cache, and of the jobs that they wait for.
    feeds_cache: frozenset[str] = frozenset()
    unplanned_coverage_jobs: tuple[str, ...] = ()  # With the `coverage` key, the left-out jobs that may measure.
    scope: Scope
    on_ci: bool
    terminal_job: str | None = None  # The id of the job that gets the terminal from which Lanes was started.
    bisect_order: dict[str, dict[str, int]] = {}  # For each chosen LANE/JOB, the position of each value to bisect.

    def reported_jobs(self) -> list[PlannedJob]:
        """Return the jobs that belong in this run's result, which are all but those received from other machines."""
        return [job for job in self.jobs.values() if not job.is_received]

    def has_pytest_plugin(self, job: PlannedJob) -> bool:
        """Return whether the job's suite has `runner: pytest`, in which case Lanes loads its own plugin into pytest."""
        suite = job.definition.suite
        return suite is not None and self.settings.suites[suite].runner == "pytest"

    def plugins_for(self, job: PlannedJob) -> list[Plugin]:
        """Return the plugins from other packages that the job uses as its test runner or as its agent."""
        definition = job.definition
        plugins = []
        if definition.suite:
            runner = self.settings.suites[definition.suite].runner
            if runner and runner not in BUILTINS["runner"]:
                plugins.append(find_plugin("runner", runner))
        for model in (definition.agent, definition.judge):
            if model and model.vendor not in BUILTINS["agent"]:
                plugins.append(find_plugin("agent", model.vendor))
        return plugins

    def with_awaited(self, ids: Iterable[str]) -> set[str]:
        """Return these job ids, together with the ids of all jobs that they wait for, directly or not."""
        all_ids = set(ids)
        for job in reversed(self.jobs.values()):  # One pass is enough, because the jobs are in dependency order.
            if job.id in all_ids:
                all_ids.update(job.needs, job.after)
        return all_ids
