"""Carries the settings of `--changed` from Lanes to the pytest plugin, in a file beside the worker's own settings."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

LANES_VERSION = "the version of Lanes"  # This is the name of one part of the context.
SETTINGS_SUFFIX = ".reuse"  # The file's path is the value of `$LANES_PYTEST` with this added.


class ReuseSettings(NamedTuple):
    """What the plugin needs in order to check and to write one worker's records. Paths are as the job sees them."""

    # The plugin finds the stored record for call N of pytest in `old-N`. It writes `new-N`, and a line in `reports`.
    folder: str
    places: Mapping[str, Sequence[str]]  # See `Places`.
    context: Mapping[str, str]  # These are the digests that Lanes itself has computed, by name.
    job_variables: Mapping[str, str]  # Each variable that `context` accounts for maps to its `quick_digest`.
    ignored_variables: Sequence[str]  # The variables that match these globs are no input.
    secret_salt: str  # This is empty unless the job has a value to mask.
    repository: str  # This is a digest of all the repository's files, or is empty if Lanes has not computed one.
    unobserved_because: str  # If this clause is set, system calls must not be observed.
    collects_all: bool  # The controller has to collect even the files that are unchanged.
    describes_idle_session: bool  # If no test runs, the plugin writes `idle`. See `reuse_idle_session`.
    only_explains: bool  # The plugin says why each file would run, and runs none.

    @classmethod
    def read(cls, path: str) -> ReuseSettings:
        """Load the settings that `write` has stored."""
        return cls(*json.loads(Path(path).read_bytes()))

    def write(self, path: Path) -> None:
        """Store the settings as a JSON array, in the order of the fields."""
        path.write_text(json.dumps(self))
