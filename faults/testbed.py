"""Manages a round's folders and processes.

The round's process adopts orphans, so its descendants are exactly the processes that the round has started.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from faults.sample_project import SECRET
from lanes.system.processes import adopt_orphans

MAX_WAIT_SECONDS = 90  # This is generous, because the machine may be busy.
LANES = [sys.executable, "-P", "-m", "lanes"]


class WaitTimedOut(Exception):
    """Something that a round waited for did not happen in time."""


def wait_until(done: Callable[[], object], what: str, pause: float = 0.01) -> None:
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise WaitTimedOut(f"still waiting for {what} after {MAX_WAIT_SECONDS} seconds")
        time.sleep(pause)


class Testbed:
    def __init__(self, base: Path, product: Path, small_disk: str, out: bool) -> None:
        self.base = base
        self.markers = base / "marks"
        self.console = base / "console.log"
        self.root, self.tmp, self.published = (base / "disk" / name for name in ("project", "tmp", "published"))
        self.out = self.root / ".lanes" / "out" if out else None
        self.earlier_runs: set[Path] = set()
        if small_disk:
            (base / small_disk).mkdir(parents=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "none", base / small_disk], check=True)
        for folder in (self.markers, self.root, self.tmp, self.published):
            folder.mkdir(parents=True, exist_ok=True)
        self.env = {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
            "HOME": str(base),
            "TMPDIR": str(self.tmp),
            "PYTHONPATH": str(product),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "DOCKER_HOST": f"unix://{base}/no-daemon",
            "MARKS": str(self.markers),
            "TOKEN": SECRET,
        }
        adopt_orphans()
        # Under `nohup` or `&` these signals are ignored, and Lanes would inherit that.
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)

    def start(self, *args: str, cwd: Path | None = None, **env: str) -> subprocess.Popen[bytes]:
        with self.console.open("a") as console:
            print("$ lanes", *args, file=console, flush=True)
            return subprocess.Popen(
                [*LANES, *args],
                cwd=cwd or self.root,
                env=self.env | env,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def start_run(self, *args: str, **env: str) -> subprocess.Popen[bytes]:
        self.earlier_runs = set(self.root.glob(".lanes/runs/*"))
        return self.start("run", *args, *(["--out", str(self.out)] if self.out else []), **env)

    def finish(self, command: subprocess.Popen[bytes]) -> int:
        """Wait for the command, and for any process of Lanes that outlives it, and return the command's exit code."""
        wait_until(lambda: command.poll() is not None, "Lanes to exit")
        wait_until(lambda: not self.lanes_processes(), "the slots and the guardian to end")
        # A process loses its command line a moment before it has ended.
        wait_until(lambda: all(self.processes().values()), "a process without a command line to end")
        return command.returncode

    def run_folder(self) -> Path | None:
        """Return the folder of the latest run, or None if Lanes has not created it yet."""
        if self.out:
            return self.out if self.out.exists() else None
        return max(set(self.root.glob(".lanes/runs/*")) - self.earlier_runs, default=None)

    def clear_markers(self) -> None:
        for marker in self.markers.iterdir():
            marker.unlink()

    def read_markers(self) -> dict[str, list[str]]:
        return {path.name: path.read_text().split() for path in self.markers.iterdir()}

    def processes(self) -> dict[psutil.Process, list[str]]:
        """Return the round's living processes, oldest first, with their command lines."""
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    found.append((process.create_time(), process.pid, process, process.cmdline()))
        return {process: argv for _, _, process, argv in sorted(found)}

    def lanes_processes(self) -> list[psutil.Process]:
        """Return the main process, the guardian and the slots, in that order."""
        return [process for process, argv in self.processes().items() if argv[: len(LANES)] == LANES]

    def observers(self) -> list[psutil.Process]:
        """Return the processes that observe a job's system calls. Each of them holds a seccomp listener."""
        found = []
        for process in self.processes():
            with suppress(OSError):
                if "anon_inode:seccomp notify" in map(os.readlink, Path(f"/proc/{process.pid}/fd").iterdir()):
                    found.append(process)
        return found

    def kill_everything(self) -> None:
        while found := self.processes():
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
