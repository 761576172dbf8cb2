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

from faults.scenario import Scenario, Strike
from faults.stage import Stage, wait_until

FILLER = "filler"
_PAGE = 4096


class Striker:
    def __init__(self, stage: Stage, scenario: Scenario, run: subprocess.Popen[bytes], cut: Callable[[], None]) -> None:
        self.landed: list[str] = []  # the faults that found something to hit
        self.marks_before: dict[str, list[str]] | None = None  # the first of them
        self._stage = stage
        self._scenario = scenario
        self._run = run
        self._cut = cut
        self._random = Random(scenario.seed)
        self._guardian: psutil.Process | None = None

    def strike(self, strike: Strike) -> None:
        wait_until(lambda: self._is_over() or self._has_come(strike), f"the moment {strike.moment!r}", pause=0.002)
        time.sleep(strike.delay)
        marks = self._stage.read_marks()
        with suppress(psutil.NoSuchProcess):
            if self._hit(strike):
                self.landed.append(strike.fault)
                self.marks_before = marks if self.marks_before is None else self.marks_before

    def _is_over(self) -> bool:
        return self._run.poll() is not None

    def _has_come(self, strike: Strike) -> bool:
        marks = self._stage.marks
        if strike.moment in ("launch", "previous fault"):
            return True
        if strike.moment == "last job":
            return all((marks / f"{job.kind}.finished").exists() for job in self._scenario.jobs)
        if strike.moment in ("run folder", "reports"):
            return self._run_has("." if strike.moment == "run folder" else "junit.xml")
        if strike.job == "container":  # it cannot reach the marks
            log = "jobs/main-container/output.log"
            return self._run_has(log, b"" if strike.moment == "start" else b"last line")
        return any((marks / f"{strike.job}.{name}").exists() for name in (strike.moment, "finished"))

    def _run_has(self, name: str, text: bytes = b"") -> bool:
        folder = self._stage.run_folder()
        return bool(folder and (folder / name).exists() and (not text or text in (folder / name).read_bytes()))

    def _hit(self, strike: Strike) -> bool:
        if self._is_over():
            return False
        match strike.fault:
            case "killed job":
                return self._kill_one(lambda: self._marked(self._stage.read_marks().get(f"{strike.job}.start", [])))
            case "killed worker":
                return self._kill_one(
                    lambda: self._marked([path.suffix[1:] for path in self._stage.marks.glob("worker.*")])
                )
            case "killed guardian":
                return self._kill_one(lambda: self._helpers()[0])
            case "killed slot":
                return self._kill_one(lambda: self._helpers()[1])
            case "killed tree":
                self._kill_tree()
            case "daemon cut off":
                self._cut()
            case "full disk":
                self._fill(self._stage.base / self._scenario.disk / FILLER)
            case "SIGINT twice":
                self._interrupt_twice()
            case name:
                self._signal(signal.Signals[name])
        return True

    def _signal(self, number: int) -> None:
        """To the main process as `kill` does, or to its group as a terminal does."""
        self._random.choice((os.kill, os.killpg))(self._run.pid, number)

    def _interrupt_twice(self) -> None:
        self._signal(signal.SIGINT)
        # A second one that comes before the first is acknowledged, or right after, counts as its echo.
        wait_until(lambda: self._is_over() or self._is_acknowledged(), "a word about the first SIGINT")
        time.sleep(0.06)
        if not self._is_over():
            self._signal(signal.SIGINT)

    def _is_acknowledged(self) -> bool:
        console = self._stage.console.read_bytes()
        return b"Ctrl-C:" in console or b"SIGINT:" in console

    def _marked(self, pids: list[str]) -> list[psutil.Process]:
        return [process for process in self._stage.processes() if str(process.pid) in pids]

    def _helpers(self) -> tuple[list[psutil.Process], list[psutil.Process]]:
        """The guardian, which is forked first, and the slots. It waits until there are both."""
        wait_until(lambda: self._is_over() or len(self._stage.lanes_processes()) > 2, "a slot")
        forks = [process for process in self._stage.lanes_processes() if process.pid != self._run.pid]
        self._guardian = self._guardian or next(iter(forks), None)
        return [each for each in forks if each == self._guardian], [each for each in forks if each != self._guardian]

    def _kill_one(self, candidates: Callable[[], list[psutil.Process]]) -> bool:
        if found := candidates():
            self._random.choice(found).kill()
        return bool(found)

    def _kill_tree(self) -> None:
        """All of Lanes at once, so that no part sees another die. Half the time the jobs go too."""
        frozen: set[psutil.Process] = set()
        for_good = self._stage.kill_everything if self._random.random() < 0.5 else None
        while found := set(self._stage.lanes_processes()) - frozen:
            frozen |= found
            _send(found, signal.SIGSTOP)
        _send(frozen, signal.SIGKILL)
        if for_good:
            for_good()

    def _fill(self, filler: Path) -> None:
        """Up to the last few pages. Half the time there is room again a moment later."""
        with filler.open("wb", buffering=0) as file:
            with suppress(OSError):
                while True:
                    file.write(bytes(256 * _PAGE))
            file.truncate(max(0, file.tell() - _PAGE * self._random.choice((0, 0, 1, 2, 4, 8, 16))))
        if self._random.random() < 0.5:
            time.sleep(self._random.random() / 5)
            filler.unlink()


def _send(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def corrupt_cache(state: Path, random: Random) -> None:
    """Damages every file that one run keeps for the next."""
    for path in sorted(state.rglob("*")):
        if path.is_file() and path.relative_to(state).parts[0] not in ("runs", "out", ".gitignore"):
            data = path.read_bytes() or b"?"
            at = random.randrange(len(data))
            flipped = data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]
            forged = data.replace(b"evidence", b"EVIDENCE")
            path.write_bytes(random.choice([data[:at], flipped, forged, b"", bytes(len(data)), random.randbytes(99)]))
