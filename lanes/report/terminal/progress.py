"""Holds the progress of a run. The terminal reporter updates it, and a screen displays it."""

import time

from msgspec import Struct, field

from lanes.report.log_tail import LogFollower
from lanes.results import Counts


class RunningJob(Struct):
    """The progress of a job that has started and not yet finished."""

    follower: LogFollower | None  # This is set only if the job's log is streamed to the screen.
    listing: LogFollower | None = None  # This is set if the whole log is to be printed when the job ends.
    started: float = field(default_factory=time.monotonic)
    planned_tests: int = 0
    tests: Counts = field(default_factory=Counts)  # These are the tests that have finished so far.
    is_shown_live: bool = False  # The job has the terminal, and sends its output to the screen itself.
    activity: str = ""  # This names the job's latest step or test.

    @property
    def seconds(self) -> float:
        """Return how long the job has been running."""
        return time.monotonic() - self.started


class Progress(Struct):
    """The progress of a whole run, counted in jobs."""

    total: int = 0
    finished: int = 0
    failed: int = 0  # This counts the jobs that ran, and ended neither green nor cancelled.
    running: dict[str, RunningJob] = {}  # The keys are job ids.
    started: float = field(default_factory=time.monotonic)
