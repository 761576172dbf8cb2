"""Supervises a job's processes: their output, their time limit and their end."""

import math
import os
import signal
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from lanes import text
from lanes.config.model.field_types import InvokeTask, Step
from lanes.engine.cancellation import Stopped
from lanes.engine.job_context import JobContext
from lanes.engine.job_log import Log, Output
from lanes.engine.journal import OutputKind, Snapshot
from lanes.engine.protocols import Executor, ExitStatus, Process, ProcessSpec, Workspace
from lanes.engine.snapshots import record_snapshot
from lanes.errors import JobError

TICK = 0.1
GRACE = 2.0  # between TERM and KILL; a stopped run has 5 seconds in all
GRACE_AT_TIMEOUT = 5.0
TEARDOWN_AFTER_STOP = 60.0
_MAX_STACK_BYTES = 2**20


class Supervisor:
    def __init__(self, ctx: JobContext, workspace: Workspace, executor: Executor) -> None:
        self.ctx = ctx
        self.job = ctx.job
        self.paths = ctx.paths
        self.output = ctx.output
        self.cancellation = ctx.cancellation
        self.base_env = ctx.env  # What the job inherits and declares, before the workspace and the executor add theirs.
        self.workspace = workspace
        self.executor = executor
        self.attempt = 1
        self._deadline = math.inf
        self._tearing_down = False
        self._outputs: list[Output] = []  # a background child may keep one open from command to command

    @property
    def env(self) -> dict[str, str]:
        """The job's whole environment."""
        ctx, path = self.ctx, self.executor.path
        own = {
            "TMPDIR": path(ctx.paths.scratch / "tmp"),
            "LANES_JOB_DIR": path(ctx.paths.folder),
            "LANES_JUNIT": path(ctx.paths.scratch / f"junit-{self.attempt}.xml"),
            "LANES_ATTEMPT": str(self.attempt),
        }
        if ctx.needed:
            own["LANES_NEEDS"] = path(ctx.paths.scratch / "needs")
        given = {str(name): value for name, value in ctx.job.definition.env.items() if name == "TMPDIR"}
        return ctx.env | own | given | self.workspace.env | self.executor.env

    def limit(self, seconds: float, tearing_down: bool = False) -> None:
        """Starts the clock for the commands that follow."""
        self._deadline = math.inf if self.ctx.run.plan.request.hold else time.monotonic() + seconds
        self._tearing_down = tearing_down

    def execute(self, *launches: ProcessSpec, on_tick: Callable[[], None] | None = None) -> list[ExitStatus]:
        """Runs them at once, and waits for their exits, never for the end of their output."""
        if self._must_stop():
            raise Stopped
        files: list[Log] = []
        try:
            processes = [self._start(launch, files) for launch in launches]
            exits = self._wait(processes, lambda: self._must_stop() or time.monotonic() >= self._deadline, on_tick)
            return [exit for exit in exits if exit] if all(exits) else self._cut_short(processes, exits)
        finally:
            self._pump_all()
            for file in files:
                self._close(file)
            self.output.log.restore()

    def step(self, step: Step, **launch: object) -> ProcessSpec:
        if isinstance(step, InvokeTask):
            step = [*self.executor.python_tools, "invoke", *step.invoke.split(), *step.args]
        return replace(ProcessSpec(command=step), **launch)

    def record_snapshot(self, kind: OutputKind, globs: Sequence[str], confined: bool = False) -> Snapshot:
        """Record in the journal which files match `globs` now. Call this before the commands that may write them."""
        return record_snapshot(self.ctx, kind, globs, self.executor.stamps(globs, confined))

    def hold(self) -> None:
        self._until(lambda: self.cancellation.released, math.inf)

    def end_processes(self, everything: bool, grace: float = GRACE, stacks: bool = False) -> None:
        def gone() -> bool:
            return not self.executor.signal(0, everything)

        if not self.executor.signal(signal.SIGTERM, everything) or self._until(gone, grace, yields_to_stop=True):
            return
        if stacks:
            self._python_stacks()
        if not self._until(lambda: not self.executor.signal(signal.SIGKILL, everything), 10):
            raise JobError("some of its processes outlived SIGKILL. They may belong to another user.")

    def close(self) -> None:
        self._pump_all()
        for output in self._outputs:
            output.close()

    def _must_stop(self) -> bool:
        cancellation = self.cancellation
        if cancellation.stopped_at is None or not self._tearing_down:
            return cancellation.stopped_at is not None
        return cancellation.abandoned or time.monotonic() > cancellation.stopped_at + TEARDOWN_AFTER_STOP

    def _start(self, launch: ProcessSpec, files: list[Log]) -> Process:
        outputs = {}
        for path in {launch.stdout, launch.stderr}:
            log = Log(path, self.output.masker) if path else self.output.log
            files += [log] if path else []
            outputs[path] = Output(log, self.output.masker, "" if path else launch.label)
        if launch.unmasked_stdout:
            files.append(Log(launch.unmasked_stdout, self.output.masker))
            outputs[launch.stdout].unmasked = files[-1]
        self._outputs += outputs.values()
        try:
            stdout, stderr = outputs[launch.stdout].inlet, outputs[launch.stderr].inlet
            return self.executor.start(launch.command, self.env | launch.env, stdout, stderr)
        finally:
            for output in outputs.values():
                os.close(output.inlet)

    def _wait(
        self, processes: Sequence[Process], give_up: Callable[[], bool], on_tick: Callable[[], None] | None = None
    ) -> list[ExitStatus | None]:
        exits: list[ExitStatus | None] = [None] * len(processes)
        next_tick = time.monotonic() + TICK
        while True:
            self._pump(TICK)
            exits = [exit or process.poll() for exit, process in zip(exits, processes, strict=True)]
            if all(exits) or give_up():
                return exits
            if on_tick and time.monotonic() >= next_tick:
                on_tick()
                next_tick = time.monotonic() + TICK

    def _cut_short(self, processes: Sequence[Process], exits: Sequence[ExitStatus | None]) -> list[ExitStatus]:
        timed_out = not self._must_stop()
        self.output.log.say("the time limit has passed" if timed_out else "the run is stopping")
        try:
            self._dump(timed_out)
        except (OSError, JobError) as error:
            self.output.note(f"its dumps are incomplete: {error}")
        self.end_processes(False, GRACE_AT_TIMEOUT if timed_out else GRACE, stacks=timed_out)
        return [
            exit or replace(process.poll() or ExitStatus(-signal.SIGKILL), timed_out=timed_out, stopped=not timed_out)
            for exit, process in zip(exits, processes, strict=True)
        ]

    def _dump(self, timed_out: bool) -> None:
        self.output.log.restore()
        folder = self.paths.folder / "dumps"
        folder.mkdir(exist_ok=True)
        self.executor.dump(folder, timed_out)
        if timed_out:
            try:
                self._on_timeout()
            finally:
                self._python_stacks()  # last, because it kills

    def _on_timeout(self) -> None:
        definition, target = self.job.definition, self.paths.folder / "dumps" / "on_timeout.txt"
        seconds = min(max(definition.timeout, 10), 60)
        deadline = time.monotonic() + seconds
        for step in () if self._tearing_down else definition.on_timeout:
            files: list[Log] = []
            try:
                process = self._start(self.step(step, stdout=target, stderr=target), files)
                [exit] = self._wait([process], lambda: self._must_stop() or time.monotonic() >= deadline)
            finally:
                self._pump_all()
                for file in files:
                    self._close(file)
            if exit is None:
                raise JobError(f"on_timeout did not end within {text.duration(seconds)}")
            if exit.code:
                self.output.note(f"on_timeout exited with {exit.code}")

    def _python_stacks(self) -> None:
        """They arrive on the processes' stderr, so they are copied from the log."""
        self._pump_all()
        self.output.log.restore()
        start = self.output.log.path.stat().st_size
        if not self.executor.signal(signal.SIGABRT, False):
            return
        self._until(lambda: False, 2 * TICK)
        with self.output.log.path.open("rb") as log:
            log.seek(start)
            stacks = log.read(_MAX_STACK_BYTES)
        if b"most recent call first" in stacks:
            with (self.paths.folder / "dumps" / "python-stacks.txt").open("ab") as file:
                file.write(stacks)

    def _until(self, done: Callable[[], bool], seconds: float, yields_to_stop: bool = False) -> bool:
        deadline, pause = time.monotonic() + seconds, 0.005
        while not done():
            if yields_to_stop and self.cancellation.stopped_at:
                deadline, yields_to_stop = min(deadline, time.monotonic() + GRACE), False
            if time.monotonic() >= deadline:
                return False
            next_look = time.monotonic() + pause
            while (left := next_look - time.monotonic()) > 0:
                self._pump(left)
            pause = min(2 * pause, TICK)
        return True

    def _pump(self, seconds: float) -> None:
        self.output.flush_events()
        outputs = {output.descriptor: output for output in self._outputs if output.open}
        for descriptor in self.cancellation.waiter.readable(outputs, seconds):
            outputs[descriptor].pump()

    def _pump_all(self) -> None:
        """Twice: for what is left in each pipe, then for its end."""
        for output in self._outputs * 2:
            if output.open:
                output.pump()

    def _close(self, file: Log) -> None:
        for output in self._outputs:
            if output.log is file:
                output.close()
        file.close()
        self.output.log.fault = self.output.log.fault or file.fault
