"""How far a run has come."""

import time

from msgspec import Struct, field

from lanes.report.log_tail import LogFollower
from lanes.results import Counts


class RunningJob(Struct):
    follower: LogFollower | None  # where its log is streamed
    started: float = field(default_factory=time.monotonic)
    planned: int = 0
    tests: Counts = field(default_factory=Counts)
    activity: str = ""  # its latest step or test

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


class Progress(Struct):
    total: int = 0
    finished: int = 0
    troubled: int = 0  # finished, and not green
    running: dict[str, RunningJob] = {}
    started: float = field(default_factory=time.monotonic)
