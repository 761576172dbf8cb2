"""A slot: the process that runs one job at a time, and adopts whatever that job leaves running."""

import gc
import os
import time
from collections.abc import Sequence

from msgspec.structs import replace

from lanes.engine.cancellation import STOP, Cancellation
from lanes.engine.channel import EVENTS, ORDERS, Order, Receiver, Sender
from lanes.engine.exit_status import STOPPED
from lanes.engine.job_context import Factories, JobContext, RunContext
from lanes.engine.job_lifecycle import JobLifecycle
from lanes.engine.journal import Began
from lanes.events import JobFinished
from lanes.results import JobResult
from lanes.system import processes
from lanes.system.signals import signal_at_end_of
from lanes.system.spawn import stop_ignoring_signals


class Slot:
    """The main process's hold on one. `lifeline` is a pipe that ends when the main process dies."""

    def __init__(self, run: RunContext, factories: Factories, lifeline: int, close: Sequence[int]) -> None:
        orders, order_inlet = os.pipe()
        events, event_inlet = os.pipe()
        self.descriptors = (order_inlet, events)
        try:
            self.pid = processes.fork(
                lambda: _serve(run, factories, lifeline, Receiver(orders, ORDERS), Sender(event_inlet)),
                close=[*close, *self.descriptors],
            )
        finally:
            os.close(orders)
            os.close(event_inlet)
        self.orders = Sender(order_inlet)
        self.events = Receiver(events, EVENTS)
        self.job: str | None = None
        self.started = 0.0

    def start(self, order: Order) -> None:
        self.job, self.started = order.job, time.time()
        self.orders.send(order, wait=True)

    def dismiss(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


def _serve(run: RunContext, factories: Factories, lifeline: int, orders: Receiver, events: Sender) -> None:
    gc.freeze()  # a collection would copy every page that is shared with the main process
    processes.adopt_orphans()
    stop_ignoring_signals()
    signal_at_end_of(lifeline, STOP)
    cancellation = Cancellation()
    with cancellation.waiter.handling(cancellation.handlers()):
        while (received := orders.receive()) is not None:
            for order in received:
                finished = JobFinished(_run(run, factories, order, cancellation, events))
                run.journal.note(finished)
                events.send(finished, wait=True)
        os._exit(0)  # with its handlers in place: a late signal must not look like a crash


def _run(run: RunContext, factories: Factories, order: Order, cancellation: Cancellation, events: Sender) -> JobResult:
    started = round(time.time(), 3)
    result = replace(run.plan.jobs[order.job].result(), started=started, reason=STOPPED)
    run.journal.note(Began(order.job, started))
    try:
        ctx = JobContext(run, result, order.needed, cancellation, events)
    except OSError as error:
        reason = f"its folder cannot be written: {error.strerror}"
        return replace(result, outcome="error", reason=reason, problems=[f"{order.job}: {reason}"])
    return JobLifecycle(ctx, factories).run()
