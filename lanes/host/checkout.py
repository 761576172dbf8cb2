"""The checkout as a workspace."""

import os
import time
from pathlib import Path

from lanes.engine.context import JobContext
from lanes.system.files import try_lock
from lanes.words import checksum


class Checkout:
    """Another run in the same checkout must not write this job's JUnit files or artifacts while it has them."""

    def __init__(self, ctx: JobContext) -> None:
        self.root = self.top = ctx.run.plan.root
        self.env: dict[str, str] = {}
        self._ctx = ctx
        self._locks: list[int] = []

    def open(self) -> None:
        definition = self._ctx.job.definition
        # Sorted, so that two runs cannot each hold what the other waits for.
        for name, glob in sorted({checksum(glob): glob for glob in (*definition.junit, *definition.artifacts)}.items()):
            self._locks.append(self._lock(self._ctx.run.state / "locks" / name, glob))

    def verify(self) -> None:
        pass

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def _lock(self, path: Path, glob: str) -> int:
        path.parent.mkdir(exist_ok=True)
        if (lock := try_lock(path)) is None:
            self._ctx.progress(f"waiting for another run that writes {glob}", lasting=True)
        while lock is None:
            time.sleep(0.05)
            lock = try_lock(path)
        return lock
