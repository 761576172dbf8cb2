"""Defines what Lanes tells a job's Nox process about keeping its environments."""

from msgspec import Struct

VARIABLE = "LANES_ENVIRONMENTS"  # This holds the settings as JSON.


class SessionSettings(Struct, frozen=True, kw_only=True):
    """The settings for one worker's Nox process."""

    project: str  # The checkout, which holds the store.
    envdir: str  # The folder for the environments that Lanes keeps.
    cache_dir: str  # The folder for `session.cache_dir`. If this is empty, the job has its own.
    fresh: bool  # The environments are to be rebuilt.
    on_ci: bool
    worker: int
    steps: str  # The folder in which the workers that share `envdir` meet.
    notes: str  # The file to which the process appends the notes for the job, one on each line.
