"""The main process's loop: hands jobs to slots, and their events to the reporters."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from msgspec.structs import replace

from lanes.engine.channel import JobRequest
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
from lanes.events import JobFinished, JobStarted, Tick
from lanes.plan.request import PlannedJob
from lanes.plan.sharing.footprints import Footprints
from lanes.plan.skips import skipped
from lanes.results import LOG, JobResult
from lanes.run_outcome import counts_against
from lanes.secrets.masker import Masker
from lanes.system import processes
from lanes.system.signals import Waiter, alarm_in


class Director(Protocol):
    """What the loop asks of the layer above it."""

    def next_jobs(self) -> Collection[str]:
        """The held jobs to start, now that nothing runs."""

    def report_early(self) -> None:
        """The run was stopped, and its teardown may outlast the time that a CI server gives."""

    def salvage(self, result: JobResult) -> JobResult:
        """Does the teardown of a job whose slot has died."""


class Dispatcher:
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
        self.interrupts = Interrupts(run.plan.on_ci, self._tell_slots, event_bus.give_up_if_stuck)
        self._run = run
        self._masker = masker
        self._journal = journal
        self._start_slot = start_slot
        self._factories = factories
        self._event_bus = event_bus
        self._scheduler = scheduler
        self._slots: dict[int, Slot] = {}  # by the descriptor of their events
        self._leaving: list[int] = []  # idle slots, which exit while the reports are written
        self._waiter = Waiter()
        self._strangers = _children()  # of the Nox process that the run is in

    @contextmanager
    def in_charge(self, finish: Callable[[], object]) -> Iterator[None]:
        """Of signals and orphans. Unless the block comes to its end, the guardian calls `finish`."""
        processes.adopt_orphans()
        try:
            with self._waiter.handling(self.interrupts.handlers()), guarded(finish, self._masker) as guardian:
                self._strangers.add(guardian.pid)
                self._guardian = guardian
                try:
                    yield
                finally:
                    alarm_in(0)
                    for pid in self._leaving:
                        processes.wait_for(pid)
        finally:
            processes.adopt_orphans(False)

    def run(self, director: Director) -> None:
        lifeline, self._lifeline_writer = os.pipe()
        self._slot_config = SlotConfig(
            run=self._run,
            masked_values=self._masker.masked_values,
            factories=self._factories,
            journal=self._journal.descriptor,
            lifeline=lifeline,
            guardian=self._guardian.descriptor,
        )
        with suppress(OSError):  # on a full disk, each job says so
            self._run.spares.mkdir(0o700)
        try:
            self._announce(self._scheduler.begin(Footprints.of(self._run.plan).by_job))
            self._loop(director)
            while self.interrupts.order is None and (wanted := director.next_jobs()):
                self._announce(self._scheduler.release(wanted))
                self._loop(director)
        finally:
            self._dismiss_slots()
            remove_spares(self._run.spares)
        for id, job in self._run.plan.jobs.items():
            if id not in self._scheduler.results:
                unasked = job.result() if self.interrupts.order else skipped(job, "bisect", "--bisect did not need it")
                self._scheduler.results[id] = unasked
                self._event_bus.handle(JobFinished(unasked))

    def _loop(self, director: Director) -> None:
        """Until nothing runs and nothing can start."""
        next_tick = time.monotonic() + TICK
        while self._start_jobs():
            for descriptor in self._waiter.readable(self._slots, next_tick - time.monotonic()):
                self._receive(self._slots[descriptor], director)
            while self.interrupts.news:
                self._event_bus.handle(self.interrupts.news.pop(0))
            if self.interrupts.reports_due:
                self.interrupts.reports_due = False
                director.report_early()
            if time.monotonic() >= next_tick:
                self.interrupts.kill_stuck_slots()
                self._event_bus.handle(Tick())
                next_tick = time.monotonic() + TICK

    def results(self) -> list[JobResult]:
        """Of every job, as things stand."""
        running = {slot.job: slot.started for slot in self._slots.values()}
        return [
            self._scheduler.results.get(id)
            or (replace(job.result(), reason=STOPPED, started=running[id]) if id in running else job.result())
            for id, job in self._run.plan.jobs.items()
        ]

    def _start_jobs(self) -> bool:
        """Returns whether any job is running."""
        while self.interrupts.order is None and (job := self._scheduler.take()):
            try:
                slot = next((slot for slot in self._slots.values() if slot.job is None), None) or self._new_slot()
            except OSError as error:
                self._finish(replace(job.result(), outcome="error", reason=f"it could not start: {error.strerror}"))
            else:
                self._start(slot, job)
        return any(slot.job for slot in self._slots.values())

    def _start(self, slot: Slot, job: PlannedJob) -> None:
        if self.interrupts.order:  # it came while the slot was being made
            processes.send(slot.pid, self.interrupts.order)
        slot.start_job(JobRequest(job.id, [self._scheduler.results[id] for id in (*job.needs, *job.after)]))
        self._event_bus.handle(JobStarted(job.id, self._run.folder / "jobs" / job.folder / LOG))

    def _new_slot(self) -> Slot:
        main_process_only = [self._lifeline_writer, *self._waiter.descriptors]
        for other in self._slots.values():
            main_process_only += other.descriptors
        slot = Slot(self._slot_config, self._start_slot, close=main_process_only)
        self._slots[slot.events.descriptor] = slot
        return slot

    def _receive(self, slot: Slot, director: Director) -> None:
        events = slot.events.receive()
        if events is None:
            self._bury(slot, director)
        for event in events or ():
            if isinstance(event, JobFinished):
                slot.job, result = None, event.result
                if result.outcome == "cancelled" and self.interrupts.order is None:
                    # The stop came from elsewhere, and the slot would cancel every later job too.
                    self._bury(slot, director)
                    result = replace(result, outcome="inconclusive", reason="its supervisor was told to stop")
                    self._journal.note(JobFinished(result))
                self._finish(result)
            else:
                self._event_bus.handle_masked(event)

    def _finish(self, result: JobResult) -> None:
        self._announce(self._scheduler.finish(result))

    def _announce(self, results: Iterable[JobResult]) -> None:
        for result in results:
            if result.started is None:
                self._journal.note(JobFinished(result))
            self._event_bus.handle(JobFinished(result))
            if self._run.plan.request.fail_fast and counts_against(result):
                self.interrupts.stop(f"--fail-fast, after {result.id}")

    def _bury(self, slot: Slot, director: Director) -> None:
        """A slot has died, so this process has adopted its job's processes."""
        del self._slots[slot.events.descriptor]
        slot.close_pipes()
        code = processes.wait_for(slot.pid)
        if slot.job is None:
            return
        job = self._run.plan.jobs[slot.job]
        self._kill_orphans(job)
        how = f"was killed by {processes.signal_name(-code)}" if code < 0 else "crashed, which is a bug in Lanes"
        result = replace(
            job.result(),
            outcome="inconclusive" if code < 0 else "error",
            reason=f"the process that supervised it {how}",
            attempts=1,
            started=slot.started,
            seconds=round(time.time() - slot.started, 3),
        )
        result = director.salvage(result)
        self._journal.note(JobFinished(result))
        self._finish(result)

    def _kill_orphans(self, job: PlannedJob) -> None:
        from lanes.system.process_table import kill_descendants

        others = {*self._strangers, *(slot.pid for slot in self._slots.values())}
        kill_descendants(lambda process: process.pid in others or process.matches(job.definition.keep_processes))

    def _tell_slots(self, order: int) -> None:
        for slot in tuple(self._slots.values()):
            processes.send(slot.pid, order)

    def _dismiss_slots(self) -> None:
        """One that still has a job, after a fault in this process, takes the end of its lifeline as a stop."""
        slots, self._slots = list(self._slots.values()), {}
        for slot in slots:
            slot.close_pipes()
        os.close(self._lifeline_writer)
        for slot in slots:
            if slot.job:
                processes.wait_for(slot.pid)
            else:
                self._leaving.append(slot.pid)
        os.close(self._slot_config.lifeline)


def _children() -> set[int]:
    if not processes.may_have_descendants():
        return set()
    from lanes.system.process_table import descendants

    return {process.pid for process in descendants(lambda process: process.depth > 0)}
