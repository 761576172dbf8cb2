"""Makes a job wait for the jobs of other runs in the same checkout whose claims conflict with its own.

Each running job keeps its claim in a file that it holds a lock on, so a killed job's claim is seen to be void.
"""

import fcntl
import os
import time
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from lanes.plan.sharing.claim import Claim
from lanes.system.filesystem import try_lock

_SUFFIX = ".claim1"  # the number is the version of the file's format
_POLL_SECONDS = 0.05


class HeldClaim:
    def __init__(self, folder: Path, run_id: str) -> None:
        self._folder = folder
        self._path = folder / f"{run_id}.{os.getpid()}{_SUFFIX}"
        # The scheduler orders this run's own jobs. A run inside a job would wait for that job for ever.
        self._friendly_runs = {run_id, os.environ.get("LANES_RUN_ID", "")}
        self._descriptor: int | None = None

    def acquire(self, claim: Claim, on_wait: Callable[[str], None]) -> None:
        """Wait until no other run holds a conflicting claim. `on_wait` is told once what the conflict is about."""
        if conflict := self._try(claim):
            on_wait(conflict)
            while self._try(claim):
                time.sleep(_POLL_SECONDS)

    def release(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def _try(self, claim: Claim) -> str | None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with open(self._folder / "claims", "ab") as registry:
            fcntl.flock(registry, fcntl.LOCK_EX)
            for other in _live_claims(self._folder, self._friendly_runs):
                if conflict := claim.conflict(other):
                    return conflict
            self._descriptor = try_lock(self._path)
            self._path.write_bytes(msgspec.json.encode(claim))
        return None


def _live_claims(folder: Path, friendly_runs: Collection[str]) -> list[Claim]:
    claims = []
    for name in os.listdir(folder):
        if not name.endswith(_SUFFIX) or name.rsplit(".", 2)[0] in friendly_runs:
            continue
        if (void := try_lock(folder / name)) is not None:
            (folder / name).unlink(missing_ok=True)
            os.close(void)
            continue
        try:
            claims.append(msgspec.json.decode((folder / name).read_bytes(), type=Claim))
        except (FileNotFoundError, msgspec.DecodeError):
            continue  # its job has just ended, or could not write it and will not start
    return claims
