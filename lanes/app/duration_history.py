"""Remembers how long each job took on this machine, so that the scheduler can start the longest jobs first.

The history affects only the order of jobs, so a file that cannot be read or written is no error.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes.results import JobResult
from lanes.system.filesystem import atomic_write

_FILE_NAME = "job-times.json"
_MAX_OLDER_JOBS = 100_000
# A job with any other outcome, such as `cached` or `cancelled`, may not have run for its usual time.
_MEASURED_OUTCOMES = ("passed", "flaky", "failed", "inconclusive")


def read_times(state: Path) -> dict[str, float]:
    """Return the seconds that each job took when it last ran, by job id. `state` is the `.lanes` folder."""
    try:
        return msgspec.json.decode((state / _FILE_NAME).read_bytes(), type=dict[str, float])
    except (OSError, ValueError, msgspec.DecodeError):
        return {}


def record_times(state: Path, jobs: Iterable[JobResult]) -> None:
    """Add the durations of these jobs to the history, and drop the oldest entries if it has too many."""
    latest = {job.id: job.seconds for job in jobs if job.outcome in _MEASURED_OUTCOMES}
    older = [(job_id, seconds) for job_id, seconds in read_times(state).items() if job_id not in latest]
    times = dict(older[-_MAX_OLDER_JOBS:]) | latest
    with suppress(OSError), atomic_write(state / _FILE_NAME) as file:
        file.write(msgspec.json.encode(times))
