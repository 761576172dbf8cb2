"""Injects each fault at its moment. Only processes that the round has started are ever signalled."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

import psutil

from faults.scenario import Injection, Scenario
from faults.testbed import Testbed, wait_until

FILLER_FILE = "filler"
_PAGE_BYTES = 4096


class Injector:
    def __init__(
        self, testbed: Testbed, scenario: Scenario, run: subprocess.Popen[bytes], cut_off_daemon: Callable[[], None]
    ) -> None:
        self.effective: list[str] = []  # The faults that found something to act on.
        self.markers_before_fault: dict[str, list[str]] | None = None  # As they were before the first fault.
        self._testbed = testbed
        self._scenario = scenario
        self._run = run
        self._cut_off_daemon = cut_off_daemon
        self._random = Random(scenario.seed)
        self._guardian: psutil.Process | None = None

    def inject(self, injection: Injection) -> None:
        """Wait for the injection's moment and delay, and then apply its fault."""
        wait_until(
            lambda: self._is_over() or self._moment_has_come(injection), f"the moment {injection.moment!r}", pause=0.002
        )
        time.sleep(injection.delay)
        markers = self._testbed.read_markers()
        with suppress(psutil.NoSuchProcess):
            if self._apply(injection):
                self.effective.append(injection.fault)
                self.markers_before_fault = markers if self.markers_before_fault is None else self.markers_before_fault

    def _is_over(self) -> bool:
        return self._run.poll() is not None

    def _moment_has_come(self, injection: Injection) -> bool:
        markers = self._testbed.markers
        if injection.moment in ("launch", "previous fault"):
            return True
        if injection.moment == "last job":
            return all((markers / f"{job.kind}.finished").exists() for job in self._scenario.jobs)
        if injection.moment in ("run folder", "reports"):
            return self._run_has("." if injection.moment == "run folder" else "junit.xml")
        if injection.job == "container":  # it cannot reach the marks
            log = "jobs/main-container/output.log"
            return self._run_has(log, b"" if injection.moment == "start" else b"last line")
        return any((markers / f"{injection.job}.{name}").exists() for name in (injection.moment, "finished"))

    def _run_has(self, name: str, text: bytes = b"") -> bool:
        """Return whether the run folder has a file of this name that contains `text`."""
        folder = self._testbed.run_folder()
        return bool(folder and (folder / name).exists() and (not text or text in (folder / name).read_bytes()))

    def _apply(self, injection: Injection) -> bool:
        """Apply the fault, and return whether there was anything left to apply it to."""
        if self._is_over():
            return False
        match injection.fault:
            case "killed job":
                return self._kill_one(
                    lambda: self._processes_with_ids(self._testbed.read_markers().get(f"{injection.job}.start", []))
                )
            case "killed worker" | "killed controller":
                markers = self._testbed.markers.glob(f"{injection.fault.split()[1]}.*")
                return self._kill_one(lambda: self._processes_with_ids([path.suffix[1:] for path in markers]))
            case "killed observer":
                return self._kill_one(self._testbed.observers)
            case "killed guardian":
                return self._kill_one(lambda: self._guardian_and_slots()[0])
            case "killed slot":
                return self._kill_one(lambda: self._guardian_and_slots()[1])
            case "killed tree":
                self._kill_tree()
            case "daemon cut off":
                self._cut_off_daemon()
            case "full disk":
                self._fill(self._testbed.base / self._scenario.disk / FILLER_FILE)
            case "SIGINT twice":
                self._interrupt_twice()
            case name:
                self._signal(signal.Signals[name])
        return True

    def _signal(self, number: int) -> None:
        """Send a signal either to the main process, as `kill` does, or to its process group, as a terminal does."""
        self._random.choice((os.kill, os.killpg))(self._run.pid, number)

    def _interrupt_twice(self) -> None:
        self._signal(signal.SIGINT)
        # Lanes ignores a second SIGINT that follows the first at once, so wait until it has acknowledged the first.
        wait_until(lambda: self._is_over() or self._is_acknowledged(), "a word about the first SIGINT")
        time.sleep(0.06)
        if not self._is_over():
            self._signal(signal.SIGINT)

    def _is_acknowledged(self) -> bool:
        console = self._testbed.console.read_bytes()
        return b"Ctrl-C:" in console or b"SIGINT:" in console

    def _processes_with_ids(self, pids: list[str]) -> list[psutil.Process]:
        return [process for process in self._testbed.processes() if str(process.pid) in pids]

    def _guardian_and_slots(self) -> tuple[list[psutil.Process], list[psutil.Process]]:
        """Wait until a slot exists, and return the guardian and the slots. The guardian is the first fork."""
        wait_until(lambda: self._is_over() or len(self._testbed.lanes_processes()) > 2, "a slot")
        forks = [process for process in self._testbed.lanes_processes() if process.pid != self._run.pid]
        self._guardian = self._guardian or next(iter(forks), None)
        return [each for each in forks if each == self._guardian], [each for each in forks if each != self._guardian]

    def _kill_one(self, candidates: Callable[[], list[psutil.Process]]) -> bool:
        if found := candidates():
            self._random.choice(found).kill()
        return bool(found)

    def _kill_tree(self) -> None:
        """Kill all processes of Lanes, and in half of the rounds the jobs too.

        The processes are frozen first, so that none of them can react to another's death.
        """
        frozen: set[psutil.Process] = set()
        kill_jobs_too = self._random.random() < 0.5
        while found := set(self._testbed.lanes_processes()) - frozen:
            frozen |= found
            _send(found, signal.SIGSTOP)
        _send(frozen, signal.SIGKILL)
        if kill_jobs_too:
            self._testbed.kill_everything()

    def _fill(self, filler: Path) -> None:
        """Fill the disk up to its last few pages. In half of the rounds, free it again a moment later."""
        with filler.open("wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(256 * _PAGE_BYTES))
            file.truncate(max(0, file.tell() - _PAGE_BYTES * self._random.choice((0, 0, 1, 2, 4, 8, 16))))
        if self._random.random() < 0.5:
            time.sleep(self._random.random() / 5)
            filler.unlink()


def _send(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
