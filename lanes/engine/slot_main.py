"""The entry point of a slot: a process that runs one job at a time, and reaps the job's orphaned processes.

A slot gets all that it needs as data, so it can be forked (`slot.py`) or spawned (`slot_spawn.py`).
"""

from __future__ import annotations

import gc
import os
import time
from typing import TYPE_CHECKING, NoReturn

from msgspec import Struct
from msgspec.structs import asdict, replace

from lanes.engine.bug_report import exit_on_error
from lanes.engine.cancellation import STOP, Cancellation
from lanes.engine.channel import REQUEST_DECODER, EventSender, JobRequest, Receiver
from lanes.engine.exit_status import STOPPED
from lanes.engine.job_context import JobContext, RunContext, RunSettings
from lanes.engine.job_lifecycle import Factories, JobLifecycle
from lanes.engine.journal import Began, Journal
from lanes.events import JobFinished
from lanes.outcome import FindingKind, with_outcome
from lanes.results import JobResult
from lanes.secrets.masker import MaskedValue, Masker
from lanes.system import processes
from lanes.system.signals import signal_at_end_of
from lanes.system.spawn import stop_ignoring_signals

if TYPE_CHECKING:
    from lanes.engine.terminal.link import TerminalLink


class SlotConfig(Struct, frozen=True, kw_only=True):
    """The settings that every slot of a run starts with. They hold secrets, so they must never be written to disk.

    They can be pickled, for a slot that is spawned.
    """

    run: RunSettings
    masked_values: tuple[MaskedValue, ...]
    factories: Factories
    journal: int  # The descriptor of the run's journal.
    lifeline: int  # The reading end of a pipe that closes when the main process dies.
    guardian: int  # The writing end of the pipe on which the guardian waits. A slot only keeps it open.
    terminal: TerminalLink | None = None  # This is set if a job of the run gets the terminal.


class SlotPipes(Struct, frozen=True):
    """The descriptors through which one slot talks to the main process."""

    requests: int
    events: int


def serve(config: SlotConfig, pipes: SlotPipes) -> NoReturn:
    """Run each job that the main process requests, and exit once it closes the pipe.

    The process must have started with every signal blocked, so that it cannot miss a stop.
    """
    # After a fork, a garbage collection would copy every page that is shared with the main process:
    # https://github.com/python/cpython/pull/3705
    gc.freeze()
    masker = Masker.from_values(config.masked_values)
    with exit_on_error("a process that supervises jobs", masker):
        journal = Journal(config.journal, masker)
        run = RunContext(**asdict(config.run), masker=masker, journal=journal, terminal=config.terminal)
        requests = Receiver(pipes.requests, REQUEST_DECODER)
        events = EventSender(pipes.events, masker)
        processes.adopt_orphans()
        stop_ignoring_signals()
        signal_at_end_of(config.lifeline, STOP)
        cancellation = Cancellation()
        with cancellation.waiter.handling(cancellation.handlers()):
            while (received := requests.receive()) is not None:
                for request in received:
                    finished = JobFinished(_run_job(run, config.factories, request, cancellation, events))
                    if request.trial or not run.plan.jobs[request.job].has_missed_cache(finished.result):
                        run.journal.try_write(finished)
                    events.send(finished, wait=True)
            os._exit(0)  # The handlers are still in place, so a late signal cannot look like a crash.


def _run_job(
    run: RunContext, factories: Factories, request: JobRequest, cancellation: Cancellation, events: EventSender
) -> JobResult:
    """Run one job, and return its result."""
    started = round(time.time(), 3)
    job = replace(
        run.plan.jobs[request.job],
        granted_cores=request.granted_cores,
        trial=request.trial,
        spent_before=request.spent_before,
    )
    result = replace(job.result(), started=started, reason=STOPPED)
    run.journal.try_write(Began(request.job, started, request.trial))
    inheritable_variables = factories.inheritable_variables(job.definition)
    try:
        ctx = JobContext(run, job, result, request.needed, cancellation, events, inheritable_variables)
    except OSError as error:
        reason = f"its folder cannot be written: {error.strerror}"
        result.problems = [f"{request.job}: {reason}"]
        return with_outcome(result, FindingKind.UNTRUSTWORTHY, reason)
    return JobLifecycle(ctx, factories).run()
