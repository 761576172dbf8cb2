"""Runs the main process's loop, which hands jobs to slots and passes the slots' events to the reporters."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from lanes.engine.channel import JobRequest, KeyboardRequest, ScreenOutput
from lanes.engine.event_bus import EventBus
from lanes.engine.exit_status import STOPPED
from lanes.engine.guardian import guarded
from lanes.engine.interrupts import Interrupts
from lanes.engine.job_context import RunSettings
from lanes.engine.job_lifecycle import Factories
from lanes.engine.journal import Journal
from lanes.engine.scheduler import Scheduler
from lanes.engine.scratch_dir import remove_spares
from lanes.engine.slot import Slot, SlotStarter
from lanes.engine.slot_main import SlotConfig
from lanes.engine.supervisor import TICK
from lanes.events import JobFinished, JobProgress, JobStarted, Tick
from lanes.outcome import FindingKind, with_outcome
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.footprints import Footprints
from lanes.plan.skips import skipped_result
from lanes.results import LOG, JobResult
from lanes.run_outcome import counts_against
from lanes.secrets.masker import Masker
from lanes.system import processes
from lanes.system.signals import Waiter, alarm_in

if TYPE_CHECKING:
    from lanes.engine.terminal.keyboard_relay import KeyboardRelay
    from lanes.engine.trial_series import TrialSeries


class RunCallbacks(Protocol):
    """The work that the dispatcher leaves to its caller, because it needs packages that the engine must not import."""

    def next_jobs(self) -> Collection[str]:
        """Return the ids of further jobs to start, as `--bisect` chooses them, or an empty collection to end the run.

        This is called only when no job is running.
        """

    def report_early(self) -> None:
        """Write provisional reports once the run is cancelled, in case a CI server kills it before teardown ends."""

    def tear_down_lost_job(self, result: JobResult) -> JobResult:
        """Tear down a job whose slot has died, and return the job's final result."""

    def gather_trials(self, result: JobResult, trials: Mapping[int, JobResult]) -> None:
        """Complete the folder and the result of a repeated job from those of its trials, which are given by number."""


class Dispatcher:
    """Starts slots as they are needed, gives each the job that the scheduler picks, and collects the results."""

    def __init__(
        self,
        run: RunSettings,
        *,
        masker: Masker,
        journal: Journal,
        factories: Factories,
        event_bus: EventBus,
        scheduler: Scheduler,
        start_slot: SlotStarter,
    ) -> None:
        self.interrupts = Interrupts(run.plan.on_ci, self._signal_slots, event_bus.give_up_if_stuck)
        self._run = run
        self._masker = masker
        self._journal = journal
        self._start_slot = start_slot
        self._factories = factories
        self._event_bus = event_bus
        self._scheduler = scheduler
        self._slots: dict[int, Slot] = {}  # The key is the descriptor from which the slot's events are read.
        self._exiting_slots: list[int] = []  # The pids of idle slots, which exit while the reports are written.
        self._repeated: dict[str, TrialSeries] = {}  # The repeated jobs that have started and not finished, by id.
        self._missed_lookups: dict[str, JobResult] = {}  # By id. Their notes say why the job's trials have to run.
        self._waiter = Waiter()
        self._unrelated_pids = _child_pids()  # A run inside Nox must not kill what earlier sessions have started.
        self._keyboard: KeyboardRelay | None = None
        if run.plan.terminal_job:
            from lanes.engine.terminal import keyboard_relay

            self._keyboard = keyboard_relay.KeyboardRelay()

    @contextmanager
    def supervising(self, finish: Callable[[], object]) -> Iterator[None]:
        """Handle signals, adopt orphaned processes and keep a guardian running for the duration of the block.

        If the block raises or this process is killed, the guardian calls `finish`.
        """
        handlers = self.interrupts.handlers()
        if self._keyboard:
            handlers[signal.SIGTSTP] = self._keyboard.suspend

        def restore_terminal_and_finish() -> None:
            if self._keyboard:
                self._keyboard.user.restore_modes()
            finish()

        processes.adopt_orphans()
        try:
            with self._waiter.handling(handlers), guarded(restore_terminal_and_finish, self._masker) as guardian:
                self._unrelated_pids.add(guardian.pid)
                self._guardian = guardian
                try:
                    yield
                finally:
                    alarm_in(0)
                    for pid in self._exiting_slots:
                        processes.wait_for(pid)
        finally:
            processes.adopt_orphans(False)
            if self._keyboard:
                os.close(self._keyboard.user.descriptor)

    def run(self, callbacks: RunCallbacks) -> None:
        """Run the plan's jobs, and send one `JobFinished` for each. Call this inside `supervising`."""
        self._gather_trials = callbacks.gather_trials
        lifeline, self._lifeline_writer = os.pipe()
        self._slot_config = SlotConfig(
            run=self._run,
            masked_values=self._masker.masked_values,
            factories=self._factories,
            journal=self._journal.descriptor,
            lifeline=lifeline,
            guardian=self._guardian.descriptor,
            terminal=self._keyboard.open_link() if self._keyboard else None,
        )
        with suppress(OSError):  # If the disk is full, each job reports that itself.
            self._run.spares.mkdir(0o700)
        try:
            self._report_finished(self._scheduler.begin(Footprints.of(self._run.plan).by_job))
            self._run_until_idle(callbacks)
            while self.interrupts.order is None and (job_ids := callbacks.next_jobs()):
                self._report_finished(self._scheduler.release(job_ids))
                self._run_until_idle(callbacks)
        finally:
            if self._keyboard:
                self._keyboard.close_link()
            self._dismiss_slots()
            remove_spares(self._run.spares)
        for series in tuple(self._repeated.values()):  # The run was stopped between two of their trials.
            self._finish_repeated_job(series)
        self._finish_unstarted_jobs()

    def results(self) -> list[JobResult]:
        """Return the current result of every job. A job that has not finished is reported as cancelled."""
        start_times = {slot.job: slot.started for slot in self._slots.values()}
        results = []
        for job in self._run.plan.reported_jobs():
            if job.id in self._scheduler.results:
                results.append(self._scheduler.results[job.id])
            elif job.id in self._repeated:
                results.append(self._repeated[job.id].result())
            elif job.id in start_times:
                results.append(replace(job.result(), reason=STOPPED, started=start_times[job.id]))
            else:
                results.append(job.result())
        return results

    def _run_until_idle(self, callbacks: RunCallbacks) -> None:
        """Start jobs and handle events until no job is running and none can start."""
        next_tick = time.monotonic() + TICK
        while True:
            self._start_ready_jobs()
            if not any(slot.job for slot in self._slots.values()):
                return
            keyboard = self._keyboard.prepare() if self._keyboard else []
            for descriptor in self._waiter.readable([*self._slots, *keyboard], next_tick - time.monotonic()):
                if descriptor in self._slots:
                    self._receive(self._slots[descriptor], callbacks)
                elif self._keyboard:
                    self._keyboard.pass_on()
            while self.interrupts.pending_events:
                self._event_bus.handle(self.interrupts.pending_events.pop(0))
            if self.interrupts.reports_due:
                self.interrupts.reports_due = False
                callbacks.report_early()
            if time.monotonic() >= next_tick:
                self.interrupts.kill_stuck_slots()
                self._event_bus.handle(Tick())
                next_tick = time.monotonic() + TICK

    def _start_ready_jobs(self) -> None:
        while self.interrupts.order is None and (job := self._scheduler.take()):
            if job.trial:
                job = self._register_trial(job)
            try:
                slot = self._idle_slot()
            except OSError as error:
                reason = f"it could not start: {error.strerror}"
                self._finish(job, with_outcome(job.result(), FindingKind.UNTRUSTWORTHY, reason))
            else:
                self._start_job(slot, job)
        for event in self._scheduler.explain_waits():
            self._event_bus.handle(event)

    def _start_job(self, slot: Slot, job: PlannedJob) -> None:
        if self.interrupts.order:  # A slot that was still being started has missed this order.
            processes.send(slot.pid, self.interrupts.order)
        awaited = [self._scheduler.results[job_id] for job_id in (*job.needs, *job.after)]
        slot.start_job(JobRequest(job.id, awaited, job.granted_cores, job.trial, job.spent_before))
        if job.trial <= 1 and job.id not in self._missed_lookups:
            log = self._run.folder / "jobs" / job.folder / LOG
            self._event_bus.handle(JobStarted(job.id, log, is_listing=job.only_lists_tests))
        if job.trial:
            self._event_bus.handle(JobProgress(job.id, f"trial {job.trial} of {job.trial_count}"))

    def _register_trial(self, trial: PlannedJob) -> PlannedJob:
        """Count a trial as running, and return it with what its job has spent so far."""
        from lanes.engine.trial_series import TrialSeries

        if trial.id not in self._repeated:
            self._repeated[trial.id] = TrialSeries(self._run.plan.jobs[trial.id], self._run.plan.request.fail_fast)
        series = self._repeated[trial.id]
        series.start(trial)
        return replace(trial, spent_before=series.spent)

    def _job_in(self, slot: Slot) -> PlannedJob:
        """Return the job or the trial that a slot is running."""
        assert slot.job
        job = self._run.plan.jobs[slot.job]
        return replace(job, trial=slot.trial) if slot.trial else job

    def _idle_slot(self) -> Slot:
        """Return a slot that has no job, and start one if all are busy."""
        for slot in self._slots.values():
            if slot.job is None:
                return slot
        main_process_only = [self._lifeline_writer, *self._waiter.descriptors]
        if self._keyboard:
            main_process_only.append(self._keyboard.writer)
        for other in self._slots.values():
            main_process_only += other.descriptors
        slot = Slot(self._slot_config, self._start_slot, close=main_process_only)
        self._slots[slot.events.descriptor] = slot
        return slot

    def _receive(self, slot: Slot, callbacks: RunCallbacks) -> None:
        """Handle the events that a slot has sent, or the slot's death."""
        events = slot.events.receive()
        if events is None:
            exit_code = self._retire(slot)
            if self._keyboard and slot.job == self._run.plan.terminal_job:
                self._keyboard.obey(KeyboardRequest(is_wanted=False))
            if slot.job is not None:
                self._finish_lost_job(self._job_in(slot), slot.started, exit_code, callbacks)
            return
        for event in events:
            if isinstance(event, JobFinished):
                self._accept_result(slot, event.result)
            elif isinstance(event, ScreenOutput):
                self._event_bus.show(replace(event, job=slot.job) if slot.trial else event)
            elif isinstance(event, KeyboardRequest):
                assert self._keyboard
                self._keyboard.obey(event)
            elif not slot.trial:
                self._event_bus.handle_masked(event)
            elif isinstance(event, JobProgress):  # A trial's tests are not final results, so no reporter gets them.
                self._event_bus.handle_masked(replace(event, job=slot.job, text=f"trial {slot.trial}: {event.text}"))

    def _accept_result(self, slot: Slot, result: JobResult) -> None:
        job = self._job_in(slot)
        slot.job = None
        if result.outcome == "cancelled" and self.interrupts.order is None:
            # Another program has signalled the slot, which would now cancel every later job too.
            self._retire(slot)
            result = with_outcome(result, FindingKind.CUT_SHORT, "its supervisor was told to stop")
            self._journal.try_write(JobFinished(result))
        self._finish(job, result)

    def _finish(self, job: PlannedJob, result: JobResult) -> None:
        if job.trial:
            self._finish_trial(job, result)
        elif job.has_missed_cache(result):
            self._missed_lookups[job.id] = result
            self._scheduler.finish_missed_lookup(job)
        else:
            self._report_finished(self._scheduler.finish(result))

    def _finish_trial(self, trial: PlannedJob, result: JobResult) -> None:
        from lanes.engine.trial_log import log_trial

        series = self._repeated[trial.id]
        series.end(trial.trial, result)
        log_trial(self._run.folder, series.job.result().dir, trial.trial, result, self._masker)
        wants_more = series.wants_more and self.interrupts.order is None
        self._scheduler.finish_trial(trial, wants_more)
        if not (wants_more or series.running):
            self._finish_repeated_job(series)

    def _finish_repeated_job(self, series: TrialSeries) -> None:
        result = series.result()
        if lookup := self._missed_lookups.get(result.id):
            result.notes = list(dict.fromkeys(lookup.notes + result.notes))
            result.problems += lookup.problems
        self._gather_trials(result, series.ended)
        del self._repeated[result.id]
        self._journal.try_write(JobFinished(result))
        self._report_finished(self._scheduler.finish(result))

    def _report_finished(self, results: Iterable[JobResult]) -> None:
        """Tell the reporters about each finished job. Under `--fail-fast`, stop the run if a result makes it red."""
        for result in results:
            if self._run.plan.jobs[result.id].is_received:
                continue
            if result.started is None:  # The result of a job that has started is in the journal already.
                self._journal.try_write(JobFinished(result))
            self._event_bus.handle(JobFinished(result))
            if self._run.plan.request.fail_fast and counts_against(result):
                self.interrupts.stop(f"--fail-fast, after {result.id}")

    def _finish_unstarted_jobs(self) -> None:
        """Give a result to each job that never started, because the run was stopped or `--bisect` did not need it."""
        for job in self._run.plan.jobs.values():
            if job.id in self._scheduler.results:
                continue
            result = (
                job.result() if self.interrupts.order else skipped_result(job, "bisect", "--bisect did not need it")
            )
            self._scheduler.results[job.id] = result
            self._event_bus.handle(JobFinished(result))

    def _retire(self, slot: Slot) -> int:
        """Stop using a slot, wait for it to exit, and return its exit code, which is negative for a signal."""
        del self._slots[slot.events.descriptor]
        slot.close_pipes()
        return processes.wait_for(slot.pid)

    def _finish_lost_job(self, job: PlannedJob, started: float, slot_exit_code: int, callbacks: RunCallbacks) -> None:
        """End the processes of a job whose slot has died, tear the job down, and record its result."""
        self._kill_orphans(job)
        if slot_exit_code < 0:
            kind = FindingKind.CUT_SHORT
            reason = f"the process that supervised it was killed by {processes.signal_name(-slot_exit_code)}"
        else:
            kind = FindingKind.UNTRUSTWORTHY
            reason = "the process that supervised it crashed, which is a bug in Lanes"
        result = replace(job.result(), attempts=1, started=started, seconds=round(time.time() - started, 3))
        result = callbacks.tear_down_lost_job(with_outcome(result, kind, reason))
        self._journal.try_write(JobFinished(result))
        self._finish(job, result)

    def _kill_orphans(self, job: PlannedJob) -> None:
        """Kill the processes that this process has adopted from a dead slot, except for the job's `keep_processes`."""
        from lanes.system.process_table import kill_descendants

        spared_pids = self._unrelated_pids | {slot.pid for slot in self._slots.values()}
        kept = job.definition.keep_processes
        # A kept daemon may need its observer, which ends as soon as nothing does.
        kill_descendants(lambda process: process.pid in spared_pids or process.is_observer or process.matches(kept))

    def _signal_slots(self, number: int) -> None:
        for slot in tuple(self._slots.values()):
            processes.send(slot.pid, number)

    def _dismiss_slots(self) -> None:
        """Make every slot exit, and wait for those that still have a job.

        A slot still has a job only after an error in this process. Closing the lifeline pipe makes it stop the job.
        """
        slots = list(self._slots.values())
        self._slots = {}
        for slot in slots:
            slot.close_pipes()
        os.close(self._lifeline_writer)
        for slot in slots:
            if slot.job:
                processes.wait_for(slot.pid)
            else:
                self._exiting_slots.append(slot.pid)
        os.close(self._slot_config.lifeline)


def _child_pids() -> set[int]:
    """Return the ids of this process's direct children."""
    if not processes.may_have_descendants():
        return set()
    from lanes.system.process_table import descendants

    return {process.pid for process in descendants(lambda process: process.depth > 0)}
