"""Makes a job wait for the jobs of other runs in the same checkout whose claims conflict with its own.

Each running job keeps its claim in a file that it has locked, so an unlocked file is the claim of a killed job.
"""

import fcntl
import os
import time
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from lanes.plan.sharing.claim import Claim
from lanes.system.filesystem import try_lock

_SUFFIX = ".claim1"  # The number is the version of the file's format.
_POLL_SECONDS = 0.05


class ClaimLock:
    """One job's claim, published as a locked file in `folder` where other runs can see it."""

    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder
        self._path = folder / f"{run_id}.{os.getpid()}{_SUFFIX}"
        # The scheduler orders this run's own jobs. A run inside a job would wait for that job for ever.
        self._ignored_runs = {run_id, os.environ.get("LANES_RUN_ID", "")}
        self._descriptor: int | None = None

    def acquire(self, claim: Claim, on_wait: Callable[[str], None]) -> None:
        """Wait until no other run holds a conflicting claim, and then write `claim` to this job's locked file.

        If it has to wait, it calls `on_wait` once with the contested resource, the other run, and what to do.
        """
        if conflict := self._try_acquire(claim):
            on_wait(conflict)
            while self._try_acquire(claim):
                time.sleep(_POLL_SECONDS)

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def _try_acquire(self, claim: Claim) -> str | None:
        """Write and lock the claim's file and return None, or say which resource another run uses."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with open(self._folder / "claims", "ab") as registry:
            fcntl.flock(registry, fcntl.LOCK_EX)
            for run_id, other in _live_claims(self._folder, self._ignored_runs):
                if conflict := claim.conflict(other):
                    return f"{conflict.name} (run {run_id}). Let that run finish, or stop it."
            self._descriptor = try_lock(self._path)
            self._path.write_bytes(msgspec.json.encode(claim))
        return None


def _live_claims(folder: Path, ignored_runs: Collection[str]) -> list[tuple[str, Claim]]:
    """Return the run id and the claim of each running job of other runs, and delete the claim files of killed jobs."""
    claims = []
    for name in os.listdir(folder):
        run_id = name.rsplit(".", 2)[0]
        if not name.endswith(_SUFFIX) or run_id in ignored_runs:
            continue
        if (abandoned := try_lock(folder / name)) is not None:
            (folder / name).unlink(missing_ok=True)
            os.close(abandoned)
            continue
        try:
            claims.append((run_id, msgspec.json.decode((folder / name).read_bytes(), type=Claim)))
        except (FileNotFoundError, msgspec.DecodeError):
            continue  # The claim's job has just ended, or could not write the file and will not start.
    return claims
