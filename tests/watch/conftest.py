import os
import signal
import time

import pytest

from tests.support import wait_until

WAITING = "Waiting for changes."


class Watcher:
    """A running `lanes watch`. Its jobs append a line to $RUNS, and may wait until the file $GATE exists."""

    def __init__(self, project, folder, *args, env=None, **options):
        self.project = project
        self.gate = folder / "gate"
        self._runs = folder / "runs"
        self._runs.touch()
        self._waits = 0
        self._probes = 0
        env = {"RUNS": self._runs, "GATE": self.gate} | (env or {})
        self.command = project.start("watch", *args, env=env, **options)

    @property
    def runs(self):
        return self._runs.read_text().splitlines()

    def until(self, condition):
        def holds():
            assert self.command.process.poll() is None, self.command.output
            return condition()

        return wait_until(holds)

    def idle(self):
        """Wait until it next says that it is waiting, and return the lines that the jobs have written."""
        self._waits += 1
        self.until(lambda: self.command.stdout.count(WAITING) >= self._waits)
        return self.runs

    def settled_on(self, line):
        """Wait until it is waiting, and a job has written this line last."""
        self.until(lambda: self.runs[-1:] == [line] and self.command.stdout.splitlines()[-1].count(WAITING))
        self._waits = self.command.stdout.count(WAITING)

    def assert_nothing_is_pending(self):
        """Show that no earlier change starts a run: the next one is started by a new file, and by that alone."""
        time.sleep(0.3)
        self._probes += 1
        name = f"probe{self._probes}.txt"
        self.project.write(name, "")
        self.idle()
        before_last_run = self.command.stdout.split(WAITING)[self._waits - 1]
        assert [line for line in before_last_run.splitlines() if line.startswith("changed")] == [f"changed  {name}"]

    def stop(self, number=signal.SIGTERM):
        os.kill(self.command.process.pid, number)
        return self.command.wait(128 + number)


@pytest.fixture
def watch(project, tmp_path):
    return lambda *args, **options: Watcher(project, tmp_path, *args, **options)
