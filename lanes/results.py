"""Defines the results of tests, jobs and runs. `result.json` is a `RunResult`, so the field names must not change.

Every text field is masked when a result leaves the process, except for those that `unmasked_fields` lists.
"""

from collections.abc import Iterable
from typing import ClassVar, Literal

from msgspec import Struct, field

FORMAT = 1  # The version of the format of `result.json`.
LOG = "output.log"  # The name of the log in a job's folder.
MAX_TEST_RATES = 50  # How many tests the `rule_rates` of a job without rules lists at most.

Outcome = Literal["passed", "cached", "flaky", "skipped", "failed", "error", "inconclusive", "blocked", "cancelled"]
# A job with one of these outcomes satisfies the `needs` of other jobs.
PASSING: frozenset[Outcome] = frozenset({"passed", "cached", "flaky"})
# A job with one of these outcomes does not fail the run.
GREEN: frozenset[Outcome] = PASSING | {"skipped"}

# Why a job was skipped. "need": a job that it needs was skipped. "session": its Nox session skipped itself.
# "not_notified": no job notified its Nox session. "paths": no file in its lane's `ci.paths` has changed.
SkipCause = Literal["", "os", "opt_in", "local_only", "secret", "need", "session", "bisect", "not_notified", "paths"]

# How an agent in a sandbox was kept from the checkout. "hidden": it could not read the checkout. "paths_checked": it
# could, so the paths in its calls were checked instead.
Confinement = Literal["", "hidden", "paths_checked"]

# The result of one test case.
Status = Literal["passed", "failed", "error", "skipped"]


class Cause(Struct, kw_only=True, omit_defaults=True):
    """What the failed tests that raised the same error at the same place have in common."""

    id: str  # It is the same in every job and shard, except for a suffix that follows the numbers in the error.
    count: int = 1  # How many tests failed with this cause.
    origin: str = ""  # Where the error was raised, as `file:line`, if the traceback shows it.
    others: list[str] = []  # The titles of the first few tests, apart from the one that stands for all.

    unmasked_fields: ClassVar = ("id",)


class Case(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One test case, as reporters show it. The job's `junit.xml` holds the case's complete text."""

    classname: str = ""
    name: str
    status: Status
    flaky: bool = False
    expected_failure: bool = False  # The status is `skipped`, as in JUnit, but the test did execute.
    reused: bool = False  # `--changed` took this result from an earlier run on the same inputs.
    seconds: float | None = None
    message: str = ""
    details: str = ""
    output: str = ""
    file: str = ""
    line: int | None = None  # The first line is 1.
    id: str = ""  # The test runner's own id for the test, if it is known.
    cause: Cause | None = None  # In `JobResult.failures`, the first test of each cause has this.

    unmasked_fields: ClassVar = ("status",)

    @property
    def executed(self) -> bool:
        """Whether the test ran. An expected failure did, although its status is `skipped`."""
        return self.status != "skipped" or self.expected_failure

    @property
    def title(self) -> str:
        """The name to show: the test runner's id if there is one, and otherwise the class and the name."""
        if self.id:
            return self.id
        return f"{self.classname}.{self.name}" if self.classname else self.name


class HungTest(Struct, kw_only=True, omit_defaults=True):
    """A test that was still running when its job reached the time limit."""

    id: str
    file: str = ""  # With `line`, the innermost place in the project's own files that the test had reached.
    line: int | None = None
    stack: list[str] = []  # The test's frames, outermost first, each as `file:line in function`.
    dump: str = ""  # The file with the stacks of all threads, relative to the job's folder.


class Counts(Struct, kw_only=True):
    """The number of tests with each status."""

    total: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0
    flaky: int = 0  # These are also counted in `passed`.
    expected_failures: int = 0  # These are also counted in `skipped`.
    reused: int = 0  # `--changed` took these from an earlier run. They are also counted in `passed` or `skipped`.
    reused_skips: int = 0  # These are counted in both `reused` and `skipped`.
    deselected: int = 0  # The test runner collected these and then left them out. They are not counted in `total`.

    @property
    def executed(self) -> int:
        """The number of tests that ran, including expected failures and those whose result was reused."""
        return self.total - self.skipped + self.expected_failures

    def add(self, status: Status, flaky: bool = False, expected_failure: bool = False, reused: bool = False) -> None:
        """Count one more test."""
        self.total += 1
        if status == "passed":
            self.passed += 1
            self.reused += reused
        elif status == "skipped":
            self.skipped += 1
            self.reused += reused
            self.reused_skips += reused
        elif status == "failed":
            self.failed += 1
        else:
            self.errors += 1
        self.flaky += flaky
        self.expected_failures += expected_failure

    @classmethod
    def sum(cls, parts: Iterable["Counts"]) -> "Counts":
        """Return the sum of the counts, field by field."""
        total = cls()
        for part in parts:
            for name in cls.__struct_fields__:
                setattr(total, name, getattr(total, name) + getattr(part, name))
        return total


class Audit(Struct, kw_only=True):
    """The ids of the tests that did not run exactly once."""

    missing: list[str] = []
    duplicated: list[str] = []


class Artifact(Struct, kw_only=True, omit_defaults=True):
    """A file that a job has produced, or has received from another job."""

    path: str  # This is relative to the job's `artifacts/`, or for a received file to `$LANES_NEEDS`.
    size: int
    sha256: str
    masked: list[str] = []  # The variables whose values were masked in this copy.

    # `path` is masked together with the file, because the two must agree.
    unmasked_fields: ClassVar = ("path", "sha256", "masked")


class Usage(Struct, kw_only=True):
    """The tokens that a job's agent and its judge have used, as far as their transcripts say."""

    input_tokens: int = 0  # This includes cached tokens.
    output_tokens: int = 0


class RuleResult(Struct, kw_only=True, omit_defaults=True):
    """The result of one trajectory rule, or of the judge, on one transcript."""

    assertion: str  # The name of the test case that the rule belongs to.
    rule: str  # The rule in a few words, such as "absence: shell". It is unique within its assertion.
    outcome: Literal["passed", "failed", "error", "inconclusive"]
    message: str = ""  # Why the rule did not pass. For the judge, its reasons, also for a pass.
    turn: int | None = None  # The turn that the rule is about, counted from 1. None stands for all of them.
    calls: list[int] = []  # The calls that broke the rule or came closest to it, counted from 1 over all turns.

    unmasked_fields: ClassVar = ("outcome",)


class Trials(Struct, kw_only=True):
    """How many trials a repeated job had. Those that are neither passed nor inconclusive have failed."""

    total: int
    passed: int
    inconclusive: int

    @property
    def completed(self) -> int:
        """The number of trials that passed or failed."""
        return self.total - self.inconclusive


class TrialResult(Struct, kw_only=True, omit_defaults=True):
    """The result of one trial of a repeated job."""

    number: int  # The first trial is 1.
    outcome: Outcome
    reason: str = ""
    seconds: float = 0.0
    dir: str = ""  # The trial's folder, relative to the run folder. It has the layout of a job's folder.
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    rules: list[RuleResult] = []
    agent_timed_out: bool = False

    unmasked_fields: ClassVar = ("outcome", "dir")


class RuleRate(Struct, kw_only=True):
    """How often one rule or one test passed in the trials of a job."""

    name: str
    passed: int
    completed: int  # The trials in which it passed or failed.


class JobResult(Struct, kw_only=True):
    """The result of one job, or of one cell of a matrix."""

    id: str
    lane: str
    name: str
    matrix: dict[str, str] = {}
    outcome: Outcome
    reason: str = ""
    attempts: int = 0
    seconds: float = 0.0
    dir: str = ""  # The job's folder, relative to the run folder. It exists once the job has started.
    started: float | None = None  # In Unix time, or None if the job never started.
    allow_failure: bool = False
    skipped_for: SkipCause = ""
    cause: Outcome | None = None  # For a `blocked` job, the outcome of the job at the start of the chain of `needs`.
    explained_by_tests: bool = False  # The job's test cases show its outcome, so `junit.xml` needs no extra case.
    tests: Counts = field(default_factory=Counts)
    min_tests: int | None = None  # How many tests had to execute. A merge applies this to the sum of the shards.
    failures: list[Case] = []  # Only a few failed tests are listed. They are chosen to show different causes.
    flaky_tests: list[Case] = []  # The first few tests that passed on a retry, each with its earlier failure.
    hung_tests: list[HungTest] = []
    coverage_records: int = 0  # How many records of coverage data are in the job's folder. A merge notices a lost one.
    audit: Audit = field(default_factory=Audit)
    artifacts: list[Artifact] = []
    received: list[Artifact] = []  # The artifacts of other jobs that this job was given.
    changed_files: list[str] = []  # The tracked files of the checkout that changed while the job ran.
    narrowed: list[str] = []  # What selected the job's tests from outside the committed files, as $PYTEST_ADDOPTS can.
    notified: dict[str, list[str] | None] = {}  # The Nox sessions that the job has notified, each with any posargs.
    posargs: list[str] | None = None  # The posargs that `session.notify` has given to the job's own session.
    usage: Usage = field(default_factory=Usage)  # The sum over all trials and attempts.
    cost_usd: float | None = None  # The same sum in US dollars, or None if no vendor has reported a cost.
    vendor: str = ""  # The `agent.vendor` of a job that runs an agent.
    confinement: Confinement = ""
    agent_timed_out: bool = False  # The last attempt's agent ran into the time limit, and no outage explains that.
    rules: list[RuleResult] = []  # Those of the last attempt. A repeated job has them in `trial_results`.
    trials: Trials | None = None  # This and the next three fields are set only for a repeated job.
    pass_rate: float | None = None  # The share of the completed trials that had to pass.
    trial_results: list[TrialResult] = []
    rule_rates: list[RuleRate] = []
    notes: list[str] = []
    problems: list[str] = []  # Faults that fail the run whatever the job's outcome, such as a failed upload.
    rerun: str = ""  # The command that runs this job again.

    unmasked_fields: ClassVar = (
        "id",
        "lane",
        "name",
        "matrix",
        "outcome",
        "dir",
        "skipped_for",
        "cause",
        "confinement",
    )

    def representative_trial(self) -> TrialResult | None:
        """Return the trial that stands for a repeated job: the last pass, or the first trial with the job's outcome."""
        if self.outcome in PASSING:
            alike = [trial for trial in reversed(self.trial_results) if trial.outcome in PASSING]
        else:
            alike = [trial for trial in self.trial_results if trial.outcome == self.outcome]
        return next(iter(alike or reversed(self.trial_results)), None)

    @property
    def evidence_dir(self) -> str:
        """The folder whose log and dumps explain the outcome. For a repeated job, it is that of one trial."""
        trial = self.representative_trial()
        return trial.dir if trial else self.dir


def trial_id(job_id: str, trial: int) -> str:
    """Return the id under which the journal and the scheduler know one trial. With the trial 0, it is the job's."""
    return f"{job_id} (trial {trial})" if trial else job_id


def trial_dir(job_dir: str, trial: int) -> str:
    """Return the folder of one trial, relative to the run folder. With the trial 0, it is the job's."""
    return f"{job_dir}/trials/{trial}" if trial else job_dir


class Scope(Struct, kw_only=True):
    """What a run was asked to do, and on which source. A merge uses this to check that its runs cover everything."""

    commit: str = ""
    config: str = ""  # A digest of the config's definitions.
    os: str = ""
    lanes: list[str] = []  # The lanes that were selected as a whole.
    defined: list[str] = []  # Every lane in the config.
    shard: tuple[int, int] | None = None  # For `--shard 2/3`, this is (2, 3).
    expected: list[str] = []  # The selected jobs of all shards together.
    # The jobs that are left for `lanes merge --finish`. A shard does not run them. A run with --matrix or --python
    # does, but with only some of the jobs that they wait for.
    deferred: list[str] = []
    deferred_waits: dict[str, list[str]] = {}  # The jobs that each deferred job waits for, in the order of the plan.
    divided: list[str] = []  # The jobs whose tests are divided among the shards.
    narrowed: list[str] = []  # The arguments and variables that made the run cover less than whole lanes.
    cells_left_out: list[str] | None = None  # If only --matrix or --python narrowed the run, what others must add.
    uncommitted: dict[str, str] = {}  # A digest of each tracked file that differed from the commit at the start.
    coverage_threshold: float | None = None  # None without the `coverage` key, and 0 if it has no threshold.
    machine: str = ""  # For `--machine`, the id of that machine of the pipeline.
    layout: str = ""  # For `--machine`, a digest of all machines of the pipeline, as this one has computed them.
    sources: dict[str, str] = {}  # For each machine whose results this one was given, the id of that run.

    # A merge compares these between runs. The names in `uncommitted` are masked when they are read.
    unmasked_fields: ClassVar = (
        "commit",
        "config",
        "os",
        "lanes",
        "defined",
        "expected",
        "deferred",
        "deferred_waits",
        "divided",
        "cells_left_out",
        "uncommitted",
        "machine",
        "layout",
        "sources",
    )

    @property
    def is_filtered(self) -> bool:
        """Whether the run is narrowed in a way that a merge cannot complete with other runs, as with `--filter`.

        A run that only `--matrix` has narrowed can usually be completed, by runs of the other cells.
        """
        return bool(self.narrowed) and self.cells_left_out is None


class FileCoverage(Struct, kw_only=True):
    """The coverage of one source file."""

    path: str
    percent: float
    statements: int
    missing: str = ""  # The lines and branches that did not run, as coverage.py writes them: "3-5, 9->11".


class Coverage(Struct, kw_only=True):
    """The combined coverage.py data of a run's jobs."""

    percent: float
    display: str  # The percentage as coverage.py prints it, in the project's precision and without the sign.
    statements: int
    covered_statements: int
    branches: int = 0
    covered_branches: int = 0
    fail_under: float | None = None
    verdict: Literal["met", "missed", "not judged"] = "not judged"
    partial: str = ""  # Why the data is not that of a whole run, which is then not judged by `fail_under`.
    files: list[FileCoverage] = []

    unmasked_fields: ClassVar = ("display", "verdict")


class JobChange(Struct, kw_only=True):
    """How a job's results differ from those in the run that `--baseline` names."""

    id: str
    verdict: Literal["worse", "better", "noise", "same", "new", "gone", "unknown"]  # This is about the pass rate.
    lines: list[str] = []  # One sentence for each of the pass rate, the rules, the tokens, the cost and the time.

    unmasked_fields: ClassVar = ("id", "verdict")


class Baseline(Struct, kw_only=True):
    """The comparison of a run with an earlier one."""

    run: str  # The id of the earlier run.
    jobs: list[JobChange] = []

    unmasked_fields: ClassVar = ("run",)


class RunResult(Struct, kw_only=True):
    """The result of a run. `run_outcome.conclude` fills in its outcome, exit code and totals."""

    format: int = FORMAT
    outcome: Outcome = "cancelled"
    exit_code: int = 1
    tests: Counts = field(default_factory=Counts)
    audit: Audit = field(default_factory=Audit)
    coverage: Coverage | None = None  # This is set only if the config has `coverage`.
    baseline: Baseline | None = None  # This is set only with `--baseline`.
    jobs: list[JobResult] = []
    id: str
    started: float  # In Unix time.
    seconds: float = 0.0
    signal: int | None = None  # The number of the signal that stopped the run.
    problems: list[str] = []  # Faults of the run itself. Any one of them fails the run.
    misuse: bool = False  # One of the problems is a usage error that showed only during the run, so the exit code is 2.
    notes: list[str] = []
    merged: list[str] | None = None  # For the result of `lanes merge`, the ids of the merged runs.
    scope: Scope = field(default_factory=Scope)

    unmasked_fields: ClassVar = ("outcome", "id", "merged")
