"""Lets the workers of one job share an environment, although each of them runs the whole Nox session.

Every change to the environment is a step. A step begins when all workers that are still running have reached it, so no
command sees a change that comes later in the session. One worker then makes the change, and the others take its result.
"""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from lanes.system.filesystem import atomic_write, try_lock, wait_for_lock
from lanes.system.value_digest import digest_of

Result = TypeVar("Result")

_POLL_SECONDS = 0.005
_EXPECTED = ".expected"


def expect_worker(folder: Path, worker: int) -> None:
    """Announce a worker. Call this for each one before any of them starts."""
    folder.mkdir(exist_ok=True)
    (folder / f"{worker}{_EXPECTED}").touch()


class WorkerSteps:
    """One worker's way through the steps. The workers meet in `folder`."""

    def __init__(self, folder: Path, worker: int) -> None:
        self._folder = folder
        self._worker = worker
        self._step = 0
        self._others = [path.stem for path in folder.glob(f"*{_EXPECTED}") if path.stem != str(worker)]
        if self._others:
            # The lock lasts until this process ends, even if Nox starts itself again for a noxfile in script mode.
            if (lock := try_lock(folder / f"{worker}.running")) is not None:
                os.set_inheritable(lock, True)
            (folder / f"{worker}.started").touch()

    @property
    def has_other_workers(self) -> bool:
        """Whether another worker was started together with this one."""
        return bool(self._others)

    def once(self, what: object, change: Callable[[], Result]) -> Result:
        """Make the change unless another worker has, and return its result, which must fit in JSON.

        `what` describes the change. A worker that has taken another branch of the session makes its own change.
        If the change raises an exception, each worker tries it in turn, and so fails as it would alone.
        """
        if not self._others:
            return change()
        self._step += 1
        (self._folder / f"{self._worker}.reached-{self._step}").touch()
        for other in self._others:
            while not (self._folder / f"{other}.reached-{self._step}").exists() and not self._has_ended(other):
                time.sleep(_POLL_SECONDS)
        stored = self._folder / f"result-{self._step}-{digest_of(what)}"
        lock = wait_for_lock(self._folder / f"step-{self._step}", on_wait=lambda: None)
        try:
            if stored.exists():
                return cast(Result, json.loads(stored.read_bytes()))
            result = change()
            with atomic_write(stored) as file:
                file.write(json.dumps(result).encode())
            return result
        finally:
            os.close(lock)

    def _has_ended(self, worker: str) -> bool:
        if not (self._folder / f"{worker}.started").exists():
            return False
        lock = try_lock(self._folder / f"{worker}.running")
        if lock is not None:
            os.close(lock)
        return lock is not None
