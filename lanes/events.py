"""Defines the events that the engine sends to reporters.

A reporter receives each event with its secrets masked, except in the fields that `unmasked_fields` lists.
"""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, Protocol

from msgspec import Struct

from lanes.results import Case, JobResult, RunResult


class RunStarted(Struct, frozen=True):
    """The run has begun, and no job has started yet. This is the first event."""

    run: RunResult  # It already lists every job that will get a result.
    folder: Path  # The run folder.
    root: Path  # The project's folder.
    slots: int  # How many jobs may run at once.
    runnable: int  # How many jobs may start, which leaves out those that the plan has skipped.


class JobStarted(Struct, frozen=True):
    """A slot has been given a job. In this and the following events, `job` is the job's id."""

    job: str
    log: Path  # This file grows while the job runs. A reporter that streams the job's output reads it.
    is_listing: bool = False  # The user asked for the job's output, with arguments such as `--collect-only`.

    unmasked_fields: ClassVar = ("job",)


class JobProgress(Struct, frozen=True, tag=True):
    """A job has begun an activity that is worth showing, such as pulling an image or a retry."""

    job: str
    text: str
    lasting: bool = False  # Print the text as a line that stays, and not only in the live status display.

    unmasked_fields: ClassVar = ("job",)


class JobsWaiting(Struct, frozen=True):
    """A slot is free, but jobs that could use it wait for other jobs. This is sent once for each reason."""

    text: str  # It names the jobs, says why they wait, and says on a second line how to avoid that.


class TestsPlanned(Struct, frozen=True, tag=True):
    """A job expects results from `count` more tests. A job may send this several times."""

    job: str
    count: int

    unmasked_fields: ClassVar = ("job",)


class TestFinished(Struct, frozen=True, tag=True):
    """A test has its final result. This is sent at most once for each test, with the name that it has in `junit.xml`.

    Most runners report no tests while they run, so a reporter that needs every test reads the job's `junit.xml` at
    `JobFinished`.
    """

    job: str
    case: Case

    unmasked_fields: ClassVar = ("job",)


class TestsReused(Struct, frozen=True, tag=True):
    """`--changed` has taken the results of `count` more tests from an earlier run. They get no `TestFinished`."""

    job: str
    count: int

    unmasked_fields: ClassVar = ("job",)


class JobFinished(Struct, frozen=True, tag="JobFinished"):
    """A job has its final result, and its folder is complete. This is sent once for every job, even if it never ran.

    The journal also stores this event, so its tag must not change.
    """

    result: JobResult


class RunStopping(Struct, frozen=True):
    """The run starts no more jobs, because of a signal or `--fail-fast`.

    Outside CI, each further Ctrl-C sends this event again.
    """

    reason: str
    at_once: bool  # The running jobs are being stopped. If this is false, they may finish.


class Tick(Struct, frozen=True):
    """Time has passed. This is sent about ten times a second while jobs run.

    A reporter does its periodic work on this event. It must not start a thread for that, because the engine forks.
    """


class RunFinished(Struct, frozen=True):
    """The run is over, and its reports have been written to `folder`. This is the last event."""

    result: RunResult
    folder: Path


Event = (
    RunStarted
    | JobStarted
    | JobProgress
    | JobsWaiting
    | TestsPlanned
    | TestFinished
    | TestsReused
    | JobFinished
    | RunStopping
    | Tick
    | RunFinished
)


class Reporter(Protocol):
    """Shows a run's events somewhere, such as on the terminal or on a CI server."""

    @abstractmethod
    def handle(self, event: Event) -> None:
        """React to one event. If this raises, the reporter gets no further events, and the run fails."""
