"""Runs a command that a mutation may send into an endless loop or a deadlock.

A limit on the elapsed time would turn a busy machine into wrong results. So a command counts as hung only if one of its
processes uses too much processor time or memory, or if all of them sleep for too long.
"""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

MAX_CPU_SECONDS = 6
MAX_BYTES = 1e9
MAX_IDLE_SECONDS = 6
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 30


def run_watched(argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str], log: Path) -> int | None:
    """Run a command with its output in `log`, and return its exit code, or None if it has hung."""
    with log.open("wb") as output:
        command = psutil.Popen(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    last_progress, last_total = time.monotonic(), 0.0
    while True:
        with suppress(psutil.TimeoutExpired):
            return int(command.wait(_POLL_SECONDS))
        total = 0.0
        for process in _tree(command):
            with suppress(psutil.NoSuchProcess):
                seconds = sum(process.cpu_times()[:2])
                if seconds > MAX_CPU_SECONDS or process.memory_info().rss > MAX_BYTES:
                    _stop(command)
                    return None
                total += seconds
                if process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
                    last_progress = time.monotonic()
        # A process that only polls, as Lanes does while it waits for a job, gains no more than this.
        if abs(total - last_total) > 0.1:
            last_progress, last_total = time.monotonic(), total
        if time.monotonic() - last_progress > MAX_IDLE_SECONDS:
            _stop(command)
            return None


def _tree(command: psutil.Process) -> list[psutil.Process]:
    return [command, *command.children(recursive=True)]


def _stop(command: psutil.Process) -> None:
    """Ask the command to end, and then kill whatever is left of it."""
    processes = _tree(command)
    command.terminate()
    with suppress(psutil.TimeoutExpired):
        command.wait(_GRACE_SECONDS)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
