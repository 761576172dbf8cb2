"""What the engine tells reporters. All text in an event is already masked."""

from pathlib import Path
from typing import ClassVar, Protocol

from msgspec import Struct

from lanes.results import Case, JobResult, RunResult


class RunStarted(Struct, frozen=True):
    run: RunResult  # lists every job that the run will account for
    folder: Path
    root: Path
    slots: int
    runnable: int  # the jobs that may start: those that the plan has not skipped


class JobStarted(Struct, frozen=True):
    job: str
    log: Path  # grows while the job runs; a reporter that streams output follows it

    unmasked_fields: ClassVar = ("job",)


class JobProgress(Struct, frozen=True, tag=True):
    """What a job is busy with, such as a pull or a retry."""

    job: str
    text: str
    lasting: bool = False  # worth a line of its own, not only a place in the live display

    unmasked_fields: ClassVar = ("job",)


class TestsPlanned(Struct, frozen=True, tag=True):
    """This many more tests are going to report."""

    job: str
    count: int

    unmasked_fields: ClassVar = ("job",)


class TestFinished(Struct, frozen=True, tag=True):
    """A test's last word, at most once for each case in the job's `junit.xml` and under the same names.

    Most runners give no word while they run, so a reporter that needs every test reads that file at `JobFinished`.
    """

    job: str
    case: Case

    unmasked_fields: ClassVar = ("job",)


class JobFinished(Struct, frozen=True, tag=True):
    """Sent once for every job of the run, also for one that never started. Its folder is complete."""

    result: JobResult


class RunStopping(Struct, frozen=True):
    reason: str
    at_once: bool  # otherwise running jobs may finish


class Tick(Struct, frozen=True):
    """About ten a second while jobs run. Reporters start no thread, because the engine forks."""


class RunFinished(Struct, frozen=True):
    """The reports are in the folder."""

    result: RunResult
    folder: Path


Event = (
    RunStarted | JobStarted | JobProgress | TestsPlanned | TestFinished | JobFinished | RunStopping | Tick | RunFinished
)


class Reporter(Protocol):
    def handle(self, event: Event) -> None: ...
