"""What a run found. `RunResult` is `result.json`, field for field."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from msgspec import Struct, field
from msgspec.structs import astuple

FORMAT = 1
LOG = "output.log"  # in a job's `dir`

Outcome = Literal["passed", "cached", "flaky", "skipped", "failed", "error", "inconclusive", "blocked", "cancelled"]
PASSING: frozenset[Outcome] = frozenset({"passed", "cached", "flaky"})
GREEN: frozenset[Outcome] = PASSING | {"skipped"}

SkipCause = Literal["", "os", "opt_in", "local_only", "secret", "need", "session", "bisect"]

Status = Literal["passed", "failed", "error", "skipped"]


class Case(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One test case, as reporters show it. The job's `junit.xml` holds the whole of it."""

    classname: str = ""
    name: str
    status: Status
    flaky: bool = False
    expected_failure: bool = False  # its status is `skipped`, as in JUnit, but the test did execute
    seconds: float | None = None
    message: str = ""
    details: str = ""
    output: str = ""
    file: str = ""
    line: int | None = None  # from 1
    id: str = ""  # the runner's own id, where it is known

    unmasked_fields: ClassVar = ("status",)

    @property
    def executed(self) -> bool:
        return self.status != "skipped" or self.expected_failure

    @property
    def title(self) -> str:
        return self.id or (f"{self.classname}.{self.name}" if self.classname else self.name)


class Counts(Struct, kw_only=True):
    total: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0
    flaky: int = 0  # among `passed`
    expected_failures: int = 0  # among `skipped`
    deselected: int = 0  # collected, and then left out by the runner itself; not among `total`

    @property
    def executed(self) -> int:
        return self.total - self.skipped + self.expected_failures

    def add(self, status: Status, flaky: bool = False, expected_failure: bool = False) -> None:
        name = "errors" if status == "error" else status
        setattr(self, name, getattr(self, name) + 1)
        self.total += 1
        self.flaky += flaky
        self.expected_failures += expected_failure

    @classmethod
    def sum(cls, parts: Iterable["Counts"]) -> "Counts":
        sums = map(sum, zip(*map(astuple, parts), strict=True))
        return cls(**dict(zip(cls.__struct_fields__, sums, strict=False)))


class Audit(Struct, kw_only=True):
    """Tests that did not run exactly once."""

    missing: list[str] = []
    duplicated: list[str] = []


class Artifact(Struct, kw_only=True, omit_defaults=True):
    path: str  # below the job's `artifacts/`; in `received`, below `$LANES_NEEDS`
    size: int
    sha256: str
    masked: list[str] = []  # the variables whose values were masked in this copy

    # `path` is masked together with the file, because the two must agree.
    unmasked_fields: ClassVar = ("path", "sha256", "masked")


class JobResult(Struct, kw_only=True):
    id: str
    lane: str
    name: str
    matrix: dict[str, str] = {}
    outcome: Outcome
    reason: str = ""
    attempts: int = 0
    seconds: float = 0.0
    dir: str = ""  # relative to the run folder; it exists once the job has started
    started: float | None = None  # Unix time
    allow_failure: bool = False
    skipped_for: SkipCause = ""
    cause: Outcome | None = None  # of `blocked`: how the job at the start of the chain ended
    explained_by_tests: bool = False  # its own test cases show the outcome, so `junit.xml` needs no case for the job
    tests: Counts = field(default_factory=Counts)
    min_tests: int | None = None  # how many had to execute; a merge applies it to the shards together
    failures: list[Case] = []  # the first few
    audit: Audit = field(default_factory=Audit)
    artifacts: list[Artifact] = []
    received: list[Artifact] = []
    changed_files: list[str] = []  # the tracked files of the checkout that changed while it ran
    narrowed: list[str] = []  # what selected its tests from outside the committed files, such as $PYTEST_ADDOPTS
    notes: list[str] = []
    problems: list[str] = []  # that make the run red whatever the outcome, such as a failed upload
    rerun: str = ""  # the command that runs this job again

    unmasked_fields: ClassVar = ("id", "lane", "name", "matrix", "outcome", "dir", "skipped_for", "cause")


class Scope(Struct, kw_only=True):
    """What a run was asked to do and on which source, so that a merge can tell whether the parts make a whole."""

    commit: str = ""
    config: str = ""  # a digest of the definitions
    os: str = ""
    lanes: list[str] = []  # selected whole
    defined: list[str] = []  # every lane of the config
    shard: tuple[int, int] | None = None
    expected: list[str] = []  # the selected jobs of all shards together
    deferred: list[str] = []  # left for `lanes merge --finish`
    divided: list[str] = []  # each shard ran a part of their tests
    narrowed: list[str] = []  # the arguments and variables that made it run less than whole lanes
    cells_left_out: list[str] | None = None  # where only --matrix narrowed it: what other runs have to add
    uncommitted: dict[str, str] = {}  # each tracked file that differed from the commit at the start, with a digest

    # A merge compares these between runs. The names in `uncommitted` are masked when they are read.
    unmasked_fields: ClassVar = (
        "commit",
        "config",
        "os",
        "lanes",
        "defined",
        "expected",
        "deferred",
        "divided",
        "cells_left_out",
        "uncommitted",
    )

    @property
    def is_filtered(self) -> bool:
        """Whether it is narrowed in a way that no other run can make up for."""
        return bool(self.narrowed) and self.cells_left_out is None


class RunResult(Struct, kw_only=True):
    format: int = FORMAT
    outcome: Outcome = "cancelled"
    exit_code: int = 1
    tests: Counts = field(default_factory=Counts)
    audit: Audit = field(default_factory=Audit)
    jobs: list[JobResult] = []
    id: str
    started: float
    seconds: float = 0.0
    signal: int | None = None  # that stopped the run
    problems: list[str] = []  # faults of the run itself; any one makes it red
    misuse: bool = False  # a problem is with the command line, which only running could show
    notes: list[str] = []
    merged: list[str] | None = None  # of `lanes merge`: the ids of the runs in it
    scope: Scope = field(default_factory=Scope)

    unmasked_fields: ClassVar = ("outcome", "id", "merged")
