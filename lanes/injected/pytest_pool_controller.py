"""Runs the workers of a pool until its schedule has no work left, and replaces those that crash."""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import pytest

from .pytest_pool_channel import Channel
from .pytest_pool_coverage import add_coverage
from .pytest_pool_dealing import Schedule, WorkerEnd
from .pytest_pool_interruption import Interruption
from .pytest_pool_launcher import Launcher
from .pytest_pool_output import CapturedOutput
from .pytest_pool_reports import Event, ReportDelivery
from .pytest_stream import Stream

_TICK_SECONDS = 0.1
_SECONDS_FOR_CTRL_C = 0.5  # A terminal sends it to the workers too, and a second one would cut their teardown short.


class _Worker:
    """What the controller knows about one process."""

    def __init__(self, slot: int, channel: Channel, node: Any) -> None:
        self.slot = slot
        self.channel = channel
        self.node = node
        self.process = 0
        self.output = CapturedOutput()
        self.is_connected = True
        self.is_idle = False  # It has left its loop over the tests.
        self.is_waiting = False  # It waits for the other workers, before it ends its session.
        self.is_interrupted = False
        self.has_collection_error = False
        self.in_hand: deque[str] = deque()  # These are the running test and the next one.
        self.is_running = False
        self.finished_count = 0
        self.failures: list[pytest.TestReport] = []  # These belong to the running test.
        self.records: list[str] = []
        self.ending: Mapping[str, Any] | None = None
        self.coverage: Any = None
        self.has_announced_exit = False
        self.dependencies: Any = None  # A unit sends these when it announces its exit.


class Controller:
    """Answers the workers' requests for tests, and passes their reports on.

    `find_item` returns the controller's item for one of Lanes' ids, if the controller has collected it.
    """

    def __init__(
        self,
        session: pytest.Session,
        stream: Stream,
        launcher: Launcher,
        delivery: ReportDelivery,
        find_item: Callable[[str], pytest.Item | None],
    ) -> None:
        self.failed_status = 0  # Something other than a test has failed in a worker, with this exit status.
        self._session = session
        self._stream = stream
        self._launcher = launcher
        self._delivery = delivery
        self._find_item = find_item
        self._workers: dict[int, _Worker] = {}  # The keys are the server's serials.
        self._interruption = Interruption(session)

    def run(self, schedule: Schedule, slots: int) -> None:
        """Run the tests. Raise what pytest's own loop would raise for `-x`, `pytest.exit` or Ctrl-C."""
        self._schedule = schedule
        try:
            with self._interruption.deferring_ctrl_c():
                for slot in range(slots):
                    self._fill(slot)
                while self._workers:
                    self._handle_messages()
                    self._release_waiting_workers()
                    self._pass_on_ctrl_c()
        finally:
            self._launcher.close()
            for worker in self._workers.values():
                worker.channel.close()
                worker.output.close()
        self._interruption.raise_if_any()

    def _fill(self, slot: int) -> None:
        if not self._interruption and self._schedule.open(slot):
            serial, channel, node = self._launcher.launch(slot, self._schedule.files(slot))
            self._workers[serial] = _Worker(slot, channel, node)

    def _handle_messages(self) -> None:
        events = self._launcher.server.events
        connected = {worker.channel: worker for worker in self._workers.values() if worker.is_connected}
        ready, _, _ = select.select([*connected, events], [], [], _TICK_SECONDS)
        for channel in ready:
            if channel in connected:
                self._read(connected[channel])
        if events not in ready:
            return
        try:
            messages = events.receive_available()
        except EOFError:
            self._signal(signal.SIGKILL, lambda worker: True)
            raise RuntimeError("the process that starts Lanes' workers has died") from None
        for kind, serial, value in messages:
            if kind == "started":
                self._workers[serial].process = value
            else:
                self._handle_exit(self._workers.pop(serial), value)

    def _read(self, worker: _Worker) -> None:
        try:
            messages = worker.channel.receive_available()
        except EOFError:
            worker.is_connected = False
            return
        for kind, value, events, records in messages:
            worker.records += records
            if kind in ("first", "next", "done"):
                self._deal(worker, kind)  # The worker goes on while its reports are delivered.
            self._deliver(worker, events)
            if kind == "done":
                worker.finished_count += 1
                worker.failures.clear()
            else:
                self._note(worker, kind, value)

    def _deal(self, worker: _Worker, request: str) -> None:
        if request == "done":
            worker.in_hand.popleft()
        test = None
        if not self._interruption and (worker.in_hand or request == "first"):
            test = self._schedule.next_test(worker.slot)
        worker.is_running = bool(worker.in_hand) and not self._interruption
        if test:
            worker.in_hand.append(test)
        self._answer(worker, request, False if self._interruption else test)

    def _deliver(self, worker: _Worker, events: list[Event]) -> None:
        worker.has_collection_error |= any(event[0] == "not_collected" for event in events)
        if not self._schedule.has_tests(worker.slot):
            return
        # pytest-rerunfailures tells the runs of a test apart by these attributes, which xdist adds.
        origin = {"worker_id": f"gw{worker.slot}", "item_index": worker.finished_count}
        worker.failures += self._delivery.deliver(events, origin)

    def _note(self, worker: _Worker, kind: str, value: Any) -> None:
        if kind == "ready":
            self._schedule.collected(worker.slot, *value)
        elif kind == "capturing":
            worker.output.open(*value)
        elif kind == "hook_raised":
            reason, stack = value
            if self._schedule.has_tests(worker.slot) and not self._interruption:
                sys.stderr.write(f"\n{stack}")
            self._note(worker, "interrupted", ("exit", reason, int(pytest.ExitCode.INTERNAL_ERROR)))
        elif kind == "stop":
            self._interruption.stop_like_a_worker(*value)
        elif kind == "idle":
            worker.is_idle = worker.is_waiting = True
            worker.is_running = False
        elif kind == "interrupted":
            worker.is_interrupted = True
            worker.is_running = False
            if self._schedule.has_tests(worker.slot):
                self._interruption.add(*value)
        elif kind == "missing":
            self._fail(1, f"A worker did not collect {value}, although the controller did.")
        elif kind == "session_ended":
            worker.ending, output, worker.coverage = value
            add_coverage(self._session.config, worker.coverage)
            self._launcher.report_output(worker.node, output)
        elif kind == "exiting":
            worker.has_announced_exit = True
            worker.dependencies = value

    def _fail(self, status: int, note: str) -> None:
        """Fail the run for a reason other than a test. Only the first reason is noted."""
        if not self.failed_status and not self._interruption.is_ctrl_c:
            self._stream.write("note", text=note)
        self.failed_status = self.failed_status or status

    def _answer(self, worker: _Worker, request: str, answer: object) -> None:
        with suppress(OSError):  # The server is going to report the worker's death.
            worker.channel.send(request, answer)

    def _release_waiting_workers(self) -> None:
        workers = self._workers.values()
        are_all_idle = all(worker.is_idle for worker in workers)
        for worker in workers:
            if worker.is_waiting and (are_all_idle or self._schedule.files(worker.slot) is not None):
                worker.is_waiting = False
                self._answer(worker, "idle", None)

    def _pass_on_ctrl_c(self) -> None:
        moment = self._interruption.ctrl_c_at
        if moment is not None and time.monotonic() > moment + _SECONDS_FOR_CTRL_C:
            self._interruption.ctrl_c_at = None
            self._signal(signal.SIGINT, lambda worker: worker.is_running and not worker.is_interrupted)

    def _signal(self, number: int, is_wanted: Callable[[_Worker], bool]) -> None:
        for worker in self._workers.values():
            if worker.process and is_wanted(worker):
                with suppress(ProcessLookupError):
                    os.kill(worker.process, number)

    def _handle_exit(self, worker: _Worker, code: int) -> None:
        """Account for a worker whose process has exited with `code`, and start the next one."""
        while worker.is_connected and select.select([worker.channel], [], [], 0)[0]:
            self._read(worker)
        worker.channel.close()
        has_crashed = worker.is_running and worker.ending is None
        problem = None
        if has_crashed:
            self._report_crash(worker, worker.in_hand.popleft(), code)
        elif worker.ending is None or code:
            problem = (1, f"A worker ended with {_describe(code)} while no test was running.")
        elif worker.ending["failed_by_a_hook"]:
            problem = (worker.ending["code"], worker.ending["reason"])
        worker.output.close()
        if problem and self._schedule.has_tests(worker.slot):
            self._fail(*problem)
        flaws = (problem, worker.is_interrupted, worker.has_collection_error, worker.in_hand)
        is_clean = worker.has_announced_exit and not any(flaws)
        end = WorkerEnd(has_crashed, is_clean, worker.in_hand, worker.records, worker.coverage, worker.dependencies)
        self._schedule.ended(worker.slot, end)
        self._fill(worker.slot)
        self._schedule.settle()

    def _report_crash(self, worker: _Worker, test: str, code: int) -> None:
        item = self._find_item(test)
        pytest_id = item.nodeid if item else test
        file, line, name = item.location if item else (test.partition("::")[0], None, test.partition("::")[2])
        message = f"the worker's process ended with {_describe(code)} while this test was running"
        details = "\n\n".join(
            [*(failure.longreprtext for failure in worker.failures), *worker.output.sections(), message]
        )
        fields = {"id": test, "pytest_id": pytest_id, "status": "failed", "message": message, "details": details}
        self._stream.write("finished", **fields, file=file, line=None if line is None else line + 1)
        worker.records.append(json.dumps({"type": "finished", **fields}))
        self._delivery.crashed(pytest_id, (file, line, name), message, has_failed=bool(worker.failures))


def _describe(code: int) -> str:
    if code >= 0:
        return f"exit code {code}"
    try:
        return f"signal {signal.Signals(-code).name}"
    except ValueError:
        return f"signal {-code}"
