"""How long each job took on this machine. It orders the jobs and decides nothing else, so it may be lost."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes.results import JobResult
from lanes.system.filesystem import atomic_write

_NAME = "job-times.json"
_MAX_JOBS = 100_000


def read_times(state: Path) -> dict[str, float]:
    try:
        return msgspec.json.decode((state / _NAME).read_bytes(), type=dict[str, float])
    except (OSError, ValueError, msgspec.DecodeError):
        return {}


def record_times(state: Path, jobs: Iterable[JobResult]) -> None:
    new = {job.id: job.seconds for job in jobs if job.outcome in ("passed", "flaky", "failed", "inconclusive")}
    older = [(id, seconds) for id, seconds in read_times(state).items() if id not in new]
    with suppress(OSError), atomic_write(state / _NAME) as file:
        file.write(msgspec.json.encode(dict(older[-_MAX_JOBS:]) | new))
