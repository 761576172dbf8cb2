"""The checkout as a workspace."""

import os
from pathlib import Path

from lanes.engine.context import JobContext
from lanes.system.files import wait_for_lock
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
        outputs = (*definition.junit, *definition.artifacts.paths)
        for name, glob in sorted({checksum(glob): glob for glob in outputs}.items()):
            self._locks.append(self._lock(self._ctx.run.state / "locks" / name, glob))

    def verify(self) -> None:
        pass

    def reset(self) -> None:
        """Do nothing: every attempt works on the checkout as it is."""

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def _lock(self, path: Path, glob: str) -> int:
        return wait_for_lock(path, lambda: self._ctx.progress(f"waiting for another run that writes {glob}", True))
