"""Supervises a job's processes: it logs their output, enforces the time limit, and ends them."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes import text
from lanes.config.model.field_types import InvokeTask, Step
from lanes.engine.cancellation import Cancellation, Stopped
from lanes.engine.executor_protocol import Executor, ExitStatus, Process, ProcessSpec, TerminableProcess
from lanes.engine.job_log import Log, OutputPipe
from lanes.engine.job_output import JobOutput
from lanes.engine.job_paths import JobPaths
from lanes.engine.journal import Journal, OutputKind, Snapshot
from lanes.engine.snapshots import take_snapshot
from lanes.engine.termination import GRACE, Condition, terminate_then_kill
from lanes.engine.workspace_protocol import Workspace
from lanes.errors import JobError
from lanes.plan.request import PlannedJob

if TYPE_CHECKING:
    from lanes.engine.terminal.job_terminal import JobTerminal

TICK = 0.1  # The longest time, in seconds, between two checks on the processes.
GRACE_AT_TIMEOUT = 5.0  # Seconds between terminating and killing after a timeout. A stop allows only `GRACE`.
TEARDOWN_AFTER_STOP = 60.0  # How long a job's `teardown` commands may go on after the run was stopped.
_SECONDS_TO_END_FIRST = 1.5  # With `GRACE`, this keeps a stop within its 5 seconds.
_MIN_ON_TIMEOUT_SECONDS = 10
_MAX_ON_TIMEOUT_SECONDS = 60
_MAX_STACK_BYTES = 2**20
_SMALL_READ_BYTES = 100
_PAUSE_AFTER_SMALL_READ = 0.01
_KILLED = ExitStatus(-9)  # The status of a killed process whose real status has not arrived yet.


class Supervisor:
    """Starts a job's commands through its executor, logs their output, and ends them at a timeout or a stop."""

    def __init__(
        self,
        job: PlannedJob,
        *,
        paths: JobPaths,
        output: JobOutput,
        cancellation: Cancellation,
        workspace: Workspace,
        executor: Executor,
        journal: Journal,
        base_env: dict[str, str],
        has_needs_folder: bool,
        ignores_time_limits: bool,
        terminal: JobTerminal | None = None,
    ) -> None:
        self.job = job
        self.paths = paths
        self.output = output
        self.cancellation = cancellation
        self.workspace = workspace
        self.executor = executor
        self.base_env = base_env  # The job's variables, before the workspace and the executor add theirs.
        self.attempt = 1
        self.hook_folders: list[str] = []  # Lanes' own entries for `PYTHONPATH`, as the job sees them.
        self._journal = journal
        self._has_needs_folder = has_needs_folder
        self._ignores_time_limits = ignores_time_limits
        self._terminal = terminal
        self._deadline = math.inf
        self._tearing_down = False
        self._ending_first: list[TerminableProcess] = []
        self._pipes: list[OutputPipe] = []  # A background process may keep a pipe open after its command has ended.

    @property
    def env(self) -> dict[str, str]:
        """The complete environment of the job's processes in the current attempt."""
        path = self.executor.path
        scratch = self.paths.scratch
        from_lanes = {
            "TMPDIR": path(scratch / "tmp"),
            "LANES_JOB_DIR": path(self.paths.folder),
            "LANES_JUNIT": path(scratch / f"junit-{self.attempt}.xml"),
            "LANES_ATTEMPT": str(self.attempt),
        }
        if self._has_needs_folder:
            from_lanes["LANES_NEEDS"] = path(self.paths.needs)
        if "TMPDIR" in self.job.definition.env:
            del from_lanes["TMPDIR"]  # The job's own value is in `base_env`.
        env = self.base_env | from_lanes | self.workspace.env | self.executor.env
        if self.hook_folders:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*self.hook_folders, env.get("PYTHONPATH")]))
        return env

    @property
    def workspace_pythonpath(self) -> list[str]:
        """The entries that the job's workspace has added to `PYTHONPATH`, such as that of a copy's import guard."""
        if "PYTHONPATH" not in self.workspace.env:
            return self.hook_folders
        job_entries = (self.base_env | self.executor.env).get("PYTHONPATH", "").split(os.pathsep)
        return [entry for entry in self.env["PYTHONPATH"].split(os.pathsep) if entry not in job_entries]

    def set_time_limit(self, seconds: float, tearing_down: bool = False) -> None:
        """Set one deadline, `seconds` from now, for all the commands that follow. Under `--hold` there is none.

        With `tearing_down`, the commands are allowed to run even if the run is stopping.
        """
        self._deadline = math.inf if self._ignores_time_limits else time.monotonic() + seconds
        self._tearing_down = tearing_down

    def execute(self, *specs: ProcessSpec, on_tick: Callable[[], None] | None = None) -> list[ExitStatus]:
        """Run the processes side by side, and return their exit statuses. Call `on_tick` regularly meanwhile.

        This waits for each process to exit, not for the end of its output, which a background child may keep open.
        If the time limit passes or the run is stopped, their stacks are saved in `dumps`, and they are ended.
        """
        if self._must_stop():
            raise Stopped
        try:
            with self._redirections() as files:
                try:
                    processes = [self._start(spec, files) for spec in specs]
                    exits = self._wait(processes, on_tick)
                finally:
                    quit_debugger = self._terminal is not None and self._terminal.end_commands()
                statuses = [exit for exit in exits if exit] if all(exits) else self._interrupt(processes, exits)
                return [replace(status, quit_debugger=quit_debugger) for status in statuses]
        finally:
            self.output.log.restore()

    def spec_for_step(self, step: Step, **fields: object) -> ProcessSpec:
        """Return the `ProcessSpec` for one command of the job's `setup`, `check`, `teardown` or `on_timeout`.

        `fields` are further fields of the `ProcessSpec`. Nothing is started.
        """
        if isinstance(step, InvokeTask):
            step = [*self.executor.python_tools, "invoke", *step.invoke.split(), *step.args]
        return replace(ProcessSpec(command=step, may_use_terminal=False), **fields)

    def keep_workspace_pythonpath(self, command: str | Sequence[str]) -> str | Sequence[str]:
        """Return the command with the workspace's entries in each value that it assigns to `PYTHONPATH`.

        A command that dropped the import guard of a patched copy could pass on the checkout's unpatched code.
        """
        entries = self.workspace_pythonpath
        if not entries:
            return command
        from lanes.system.pythonpath import keep_entries

        return keep_entries(command, os.pathsep.join(entries))

    def record_snapshot(self, kind: OutputKind, globs: Sequence[str], confined: bool = False) -> Snapshot:
        """Record in the journal which files match `globs` now. Call this before the commands that may write them."""
        return take_snapshot(self._journal, self.job.execution_id, kind, globs, self.executor.stamps(globs, confined))

    def hold(self) -> None:
        """Wait until the user ends a `--hold`, and keep logging the job's output meanwhile."""
        self._wait_until(lambda: self.cancellation.is_draining, math.inf)

    def end_processes(self, everything: bool, grace: float = GRACE, stacks: bool = False) -> None:
        """End the job's processes. Those that `setup` left running are included only with `everything`.

        With `stacks`, Python processes that outlast the grace period are made to print their stacks first.
        """
        self._end_first_processes()
        began = time.monotonic()

        def stop_grace_is_over() -> bool:
            """Return whether the run was stopped, and the shorter grace period of a stop has passed."""
            stopped_at = self.cancellation.stopped_at
            return stopped_at is not None and time.monotonic() >= max(began, stopped_at) + GRACE

        terminate_then_kill(
            self.executor,
            everything=everything,
            grace=grace,
            cut_grace_short=stop_grace_is_over,
            before_kill=self._save_python_stacks if stacks else None,
            wait_until=self._wait_until,
        )

    def close(self) -> None:
        """Log the output that is left in the pipes, and close them."""
        self._drain_pipes()
        for pipe in self._pipes:
            pipe.close()
        self._show_output()

    def _end_first_processes(self) -> None:
        """Terminate the processes that have `ends_first`, and give them a moment to exit."""
        processes, self._ending_first = self._ending_first, []
        for process in processes:
            process.terminate()
        self._wait_until(lambda: all(process.poll() for process in processes), _SECONDS_TO_END_FIRST)

    def _must_stop(self) -> bool:
        """Return whether the current commands have to end because the run is stopping."""
        stopped_at = self.cancellation.stopped_at
        if stopped_at is None:
            return False
        if not self._tearing_down:
            return True
        return self.cancellation.is_abandoned or time.monotonic() > stopped_at + TEARDOWN_AFTER_STOP

    @contextmanager
    def _redirections(self) -> Iterator[list[Log]]:
        """Yield a list for the files that output is redirected to, and complete and close those files afterwards."""
        files: list[Log] = []
        try:
            yield files
        finally:
            self._drain_pipes()
            for file in files:
                for pipe in self._pipes:
                    if pipe.log is file:
                        pipe.close()
                file.close()
                if self.output.log.write_error is None:
                    self.output.log.write_error = file.write_error

    def _start(self, spec: ProcessSpec, files: list[Log]) -> Process:
        """Start a process with its output going through pipes. Add each file that is opened for it to `files`."""
        command = self.keep_workspace_pythonpath(spec.command)
        masker = self.output.masker
        env = self.env | spec.env
        for name in spec.unset:
            env.pop(name, None)
        pipes: dict[Path | None, OutputPipe] = {}
        for path in {spec.stdout, spec.stderr}:
            if path:
                files.append(Log(path, masker))
                pipes[path] = OutputPipe(files[-1], masker)
            elif self._terminal and spec.may_use_terminal and spec.stdout is spec.stderr:
                pipes[None] = self._terminal.open(spec.label)
                env |= self._terminal.variables(declared=self.job.definition.env)
            else:
                pipes[None] = OutputPipe(self.output.log, masker, spec.label)
        if spec.unmasked_stdout:
            files.append(Log(spec.unmasked_stdout, masker))
            pipes[spec.stdout].unmasked_copy = files[-1]
        self._pipes += pipes.values()
        try:
            stdout, stderr = pipes[spec.stdout].writer, pipes[spec.stderr].writer
            process = self.executor.start(command, env, stdout, stderr)
            if spec.ends_first and isinstance(process, TerminableProcess):
                self._ending_first.append(process)
            return process
        finally:
            for pipe in pipes.values():
                os.close(pipe.writer)

    def _wait(
        self, processes: Sequence[Process], on_tick: Callable[[], None] | None = None, deadline: float | None = None
    ) -> list[ExitStatus | None]:
        """Wait for the exits. The result has None for each process that still runs at the deadline or at a stop.

        The default deadline is that of the job's time limit, which does not count the time in which a debugger waits.
        """
        exits: list[ExitStatus | None] = [None] * len(processes)
        next_tick = time.monotonic() + TICK
        has_paused = False
        while True:
            bytes_read = self._read_pipes(0 if has_paused else TICK)  # A process may have ended during the pause.
            if self._terminal:
                self._deadline += self._terminal.check(self._deadline - time.monotonic())
            exits = [exit or process.poll() for exit, process in zip(exits, processes, strict=True)]
            if all(exits) or self._must_stop() or time.monotonic() >= (deadline or self._deadline):
                return exits
            if on_tick and time.monotonic() >= next_tick:
                on_tick()
                next_tick = time.monotonic() + TICK
            has_paused = 0 < bytes_read < _SMALL_READ_BYTES
            if has_paused:
                # Waking up for each of a test runner's dots would slow the runner. An exit or a key ends the pause.
                self.cancellation.waiter.readable(self._keyboard, _PAUSE_AFTER_SMALL_READ)

    def _interrupt(self, processes: Sequence[Process], exits: Sequence[ExitStatus | None]) -> list[ExitStatus]:
        """After a timeout or a stop, save the processes' stacks, end them, and return the exit status of each."""
        timed_out = not self._must_stop()
        self.output.log.say("the time limit has passed" if timed_out else "the run is stopping")
        try:
            self._dump(timed_out)
        except (OSError, JobError) as error:
            self.output.note(f"its dumps are incomplete: {error}")
        self.end_processes(everything=False, grace=GRACE_AT_TIMEOUT if timed_out else GRACE, stacks=timed_out)
        statuses = []
        for exit, process in zip(exits, processes, strict=True):
            if exit is None:
                exit = replace(process.poll() or _KILLED, timed_out=timed_out, stopped=not timed_out)
            statuses.append(exit)
        return statuses

    def _dump(self, timed_out: bool) -> None:
        """Save the process list and the stacks in the job's `dumps` folder. After a timeout, also run `on_timeout`."""
        self.output.log.restore()
        folder = self.paths.folder / "dumps"
        folder.mkdir(exist_ok=True)
        self.executor.dump_stacks(folder, timed_out)
        if not timed_out:
            return
        try:
            if not self._tearing_down:
                self._run_on_timeout_steps()
        finally:
            self._end_first_processes()
            self._save_python_stacks()  # This comes last, because it kills the processes.

    def _run_on_timeout_steps(self) -> None:
        """Run the job's `on_timeout` commands, with their output going to `dumps/on_timeout.txt`."""
        definition = self.job.definition
        target = self.paths.folder / "dumps" / "on_timeout.txt"
        seconds = min(max(definition.timeout, _MIN_ON_TIMEOUT_SECONDS), _MAX_ON_TIMEOUT_SECONDS)
        deadline = time.monotonic() + seconds
        for step in definition.on_timeout:
            with self._redirections() as files:
                process = self._start(self.spec_for_step(step, stdout=target, stderr=target), files)
                [exit] = self._wait([process], deadline=deadline)
            if exit is None:
                raise JobError(f"on_timeout did not end within {text.duration(seconds)}")
            if exit.code:
                self.output.note(f"on_timeout exited with {exit.code}")

    def _save_python_stacks(self) -> None:
        """Abort the job's Python processes, and copy the stacks that they print from the log to `dumps`."""
        self._drain_pipes()
        self.output.log.restore()
        start = self.output.log.path.stat().st_size
        if not self.executor.abort_python_processes():
            return
        self._wait_until(lambda: False, 2 * TICK)  # The stacks need a moment to reach the log.
        with self.output.log.path.open("rb") as log:
            log.seek(start)
            stacks = log.read(_MAX_STACK_BYTES)
        if b"most recent call first" in stacks:
            with (self.paths.folder / "dumps" / "python-stacks.txt").open("ab") as file:
                file.write(stacks)

    def _wait_until(self, done: Condition, seconds: float) -> bool:
        """Keep logging output until `done()` is true, and return whether that happened within `seconds`."""
        deadline = time.monotonic() + seconds
        pause = 0.005
        while not done():
            if time.monotonic() >= deadline:
                return False
            next_check = time.monotonic() + pause
            while (left := next_check - time.monotonic()) > 0:
                self._read_pipes(left)
            pause = min(2 * pause, TICK)
        return True

    @property
    def _keyboard(self) -> list[int]:
        """The descriptor on which the user's keys arrive, if the job has the terminal."""
        return self._terminal.descriptors if self._terminal else []

    def _read_pipes(self, seconds: float) -> int:
        """Wait up to `seconds` for output or a signal, log the output that has arrived, and return its size."""
        self.output.flush_events()
        pipes = {pipe.reader: pipe for pipe in self._pipes if pipe.is_open}
        bytes_read = 0
        for descriptor in self.cancellation.waiter.readable([*pipes, *self._keyboard], seconds):
            if descriptor in pipes:
                bytes_read += pipes[descriptor].read_once()
            elif self._terminal:
                self._terminal.read_keys()
        self._show_output()
        return bytes_read

    def _drain_pipes(self) -> None:
        """Read each pipe twice without waiting: once for the output that is left, and once to notice its end."""
        for _ in range(2):
            for pipe in self._pipes:
                if pipe.is_open:
                    pipe.read_once()
        self._show_output()

    def _show_output(self) -> None:
        if self._terminal:
            self._terminal.show_output()
