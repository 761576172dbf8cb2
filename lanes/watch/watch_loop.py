"""Starts a run, waits for a file to be saved, and repeats that until a signal ends it."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from types import FrameType

from lanes.cache.cache_key import Uncacheable
from lanes.cache.source_tree import project_top
from lanes.config.locate import find_root
from lanes.errors import UsageError
from lanes.plan.request import Request
from lanes.report.styled_lines import BLANK_LINE, labelled_paragraph
from lanes.report.terminal.terminal_reporter import screen_for
from lanes.secrets.masker import Masker
from lanes.system.keyboard import is_in_foreground, read_typed_lines
from lanes.system.processes import signal_name
from lanes.text import list_briefly
from lanes.watch.follow_up import FollowUps
from lanes.watch.notifications import Notifications
from lanes.watch.single_run import WatchState
from lanes.watch.watched_files import WatchedFiles, WatchSnapshot

_STDIN = 0
_QUIET_SECONDS = 0.05  # A burst of changes, as from `git checkout`, has ended once nothing changes for this long.
_MAX_BURST_SECONDS = 2.0
# A file that jobs write may still change for this long after a run, as the log of `lanes watch | tee log` does.
_LATE_WRITE_SECONDS = 1.0
# The terminal has sent its Ctrl-C to the run too. A SIGTERM right after it would interrupt the clean-up of planning.
_SECONDS_AFTER_CTRL_C = 0.3


def watch(request: Request, arguments: Sequence[str]) -> int:
    """Watch until a signal arrives, and return the exit code for that signal. `arguments` are those of the command."""
    with tempfile.TemporaryFile() as state_file:
        WatchState(given_folder=request.folder).write(state_file.fileno())
        return _Watch(request, arguments, state_file.fileno()).loop()


class _Watch:
    """The state of `lanes watch` between its runs."""

    def __init__(self, request: Request, arguments: Sequence[str], state_file: int) -> None:
        self._start_folder = Path.cwd()
        self._root = find_root(self._start_folder).resolve()
        try:
            self._top = project_top(self._root)
        except Uncacheable:
            self._top = self._root
        self._state_file = state_file
        self._command = [sys.executable, "-P", "-m", "lanes", "watch", f"--single-run={state_file}", *arguments]
        if request.args:
            self._command += ["--", *request.args]
        self._files = WatchedFiles(self._top, self._root, [os.path.realpath(request.out)] if request.out else [])
        self._follow_ups = FollowUps(self._top)
        self._notifications = Notifications(self._top, lambda message: self._say("note", message))
        self._screen = screen_for(sys.stdout)
        self._masker = Masker.for_process()
        self._outputs: set[str] = set()
        self._signal: int | None = None

    def loop(self) -> int:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # `nohup` ignores SIGHUP.
                signal.signal(number, self._note_signal)
        snapshot = self._files.snapshot()
        while not self._signal:
            self._run()
            if not self._signal:
                snapshot = self._wait_for_next_run(snapshot)
        return 128 + self._signal

    def _note_signal(self, number: int, _frame: FrameType | None) -> None:
        self._signal = self._signal or number

    def _run(self) -> None:
        """Do one run in a new process. If a signal arrives meanwhile, stop the run and wait for its teardown."""
        # `git checkout` may have deleted the current folder, or replaced it with a new one.
        folder = self._start_folder if self._start_folder.is_dir() else self._root
        process = subprocess.Popen(self._command, cwd=folder, pass_fds=[self._state_file])
        while process.returncode is None and not self._signal:
            _wait(process, 0.05)
        if self._signal == signal.SIGINT:
            _wait(process, _SECONDS_AFTER_CTRL_C)
        process.terminate()  # This does nothing if the process has ended.
        if process.wait() < 0 and not self._signal:
            self._say("problem", f"The run was killed by {signal_name(-process.returncode)}.", "bold red")

    def _wait_for_next_run(self, before: WatchSnapshot) -> WatchSnapshot:
        """Return once another run is due, with the state that it starts from. The last run started from `before`."""
        state = WatchState.read(self._state_file)
        self._masker = Masker.for_environment(os.environ, state.secret_names)
        before = self._files.watch_inputs(state.inputs, before)
        after = self._snapshot()
        if after.changed_since(before):
            after = self._after_burst(after)
        changed = after.changed_since(before)
        changed -= self._known_outputs(changed, state).difference(after.listing.tracked)  # Users edit tracked files.
        saved, written_by_jobs = self._follow_ups.judge(changed, before, after)
        self._screen.write([BLANK_LINE])
        if saved:
            self._say("changed", f"{self._describe(saved)}, during that run")
            return after
        if written_by_jobs:
            names = self._describe(written_by_jobs)
            self._say("ignored", f"{names}: changed in run after run, so probably by a job", "yellow")
        keys = "Enter runs again, and Ctrl-C quits." if is_in_foreground(_STDIN) else "Ctrl-C quits."
        self._say("watching", f"Waiting for changes. {keys}")
        return self._wait_for_save(
            after, {name for name in written_by_jobs if not after.listing.is_written_by_hand(name)}
        )

    def _known_outputs(self, changed: set[str], state: WatchState) -> set[str]:
        """Return those of the changed files that the config declares as outputs, or that belong to a published run."""
        # A deleted file matches no glob any more, so the outputs of the run before are remembered.
        earlier_outputs, self._outputs = self._outputs, self._files.matching(state.outputs)
        outputs = changed & (self._outputs | earlier_outputs)
        if state.publish_folder:
            published_run = re.compile(rf"{re.escape(state.publish_folder)}/\d+-\d+-\w+/")
            outputs.update(name for name in changed if published_run.match(f"{self._top}/{name}"))
        return outputs

    def _wait_for_save(self, snapshot: WatchSnapshot, logs: Collection[str]) -> WatchSnapshot:
        """Wait for a change, the Enter key or a signal, and return the state of the files at that time.

        Changes to the files in `logs` do not count right after the run.
        """
        late_writes_end = time.monotonic() + _LATE_WRITE_SECONDS
        while True:
            with closing(self._notifications.ticks(snapshot)) as ticks:
                for may_have_changed in ticks:
                    if self._signal:
                        return snapshot
                    wants_run = is_in_foreground(_STDIN) and read_typed_lines(_STDIN).endswith(b"\n")
                    if not (may_have_changed or wants_run):
                        continue
                    is_late_write = time.monotonic() < late_writes_end
                    earlier, snapshot = snapshot, self._snapshot()
                    if snapshot.changed_since(earlier):
                        snapshot = self._after_burst(snapshot)
                    saved = snapshot.changed_since(earlier).difference(logs if is_late_write else ())
                    if saved:
                        self._follow_ups.note_saves(saved)
                        self._say("changed", self._describe(saved))
                    if saved or wants_run:
                        return snapshot
                    if snapshot.listing.folders != earlier.listing.folders:
                        break  # The new folders have to be watched too.

    def _after_burst(self, snapshot: WatchSnapshot) -> WatchSnapshot:
        """Return the state once the files have stopped changing, so that no run starts in the middle of a save."""
        deadline = time.monotonic() + _MAX_BURST_SECONDS
        while time.monotonic() < deadline and not self._signal:
            time.sleep(_QUIET_SECONDS)
            earlier, snapshot = snapshot, self._snapshot()
            if not snapshot.changed_since(earlier):
                break
        return snapshot

    def _snapshot(self) -> WatchSnapshot:
        if not self._root.is_dir():
            raise UsageError(f"{self._root} no longer exists, so there is nothing to watch.")
        return self._files.snapshot()

    def _describe(self, names: Iterable[str]) -> str:
        """Return the first few of these files, by their paths from the folder in which the command was started."""
        return list_briefly([os.path.relpath(self._top / name, self._start_folder) for name in sorted(names)])

    def _say(self, label: str, text: str, style: str = "cyan") -> None:
        self._screen.write(labelled_paragraph(label, self._masker.clean(text), style))


def _wait(process: subprocess.Popen[bytes], seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
