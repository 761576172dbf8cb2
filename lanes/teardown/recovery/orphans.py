"""Ends the processes of a job that has lost its slot. With no common ancestor left, only their variables tell."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil

from lanes.engine.supervisor import GRACE
from lanes.errors import JobError
from lanes.system.process_table import Running, describe
from lanes.system.processes import send

_KILL_SECONDS = 10


class Orphans:
    def __init__(self, run_id: str, job: str, kept: Sequence[str]) -> None:
        self._marks = {"LANES_RUN_ID": run_id, "LANES_JOB": job}
        self._kept = kept
        self._seen: set[tuple[int, float]] = set()  # a child stays the job's after its marked parent has ended

    def running(self) -> list[Running]:
        """Those that carry the job's variables, and the children of those."""
        own = psutil.Process()
        asking = {process.pid for process in (own, *own.parents())}
        children: dict[int, list[int]] = {}
        wanted = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                children.setdefault(process.ppid(), []).append(process.pid)
                identity = (process.pid, process.create_time())
                if identity in self._seen or self._marks.items() <= process.environ().items():
                    wanted.append(process.pid)
        found = {each.pid: each for pid in wanted if pid not in asking for each in _family(pid, children)}
        daemons = [pid for pid, each in found.items() if each.matches(self._kept)]
        spared = {each.pid for pid in daemons for each in _family(pid, children)} | {os.getpid()}
        running = [each for pid, each in sorted(found.items()) if pid not in spared]
        self._seen.update(each.identity for each in running)
        return running

    def end(self) -> None:
        self._signal(signal.SIGTERM)
        if not (
            _until(lambda: not self.running(), GRACE) or _until(lambda: not self._signal(signal.SIGKILL), _KILL_SECONDS)
        ):
            raise JobError("some of its processes outlived SIGKILL")

    def _signal(self, number: int) -> bool:
        found = self.running()
        for process in found:
            send(process.pid, number)
        return bool(found)


def _family(pid: int, children: dict[int, list[int]]) -> list[Running]:
    process = describe(pid, 0)
    return [process, *(each for child in children.get(pid, ()) for each in _family(child, children))] if process else []


def _until(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
