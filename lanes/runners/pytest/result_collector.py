"""Enters what pytest workers report into the job's ledgers, as it comes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes.events import TestFinished, TestsPlanned
from lanes.junit.markup import labelled
from lanes.results import Case
from lanes.runners.pytest.unused_snapshots import SnapshotUse
from lanes.runners.pytest.worker_events import (
    Broken,
    Call,
    Collected,
    Depends,
    Ended,
    Finished,
    Listed,
    Running,
    Snapshots,
    Started,
    Unwinding,
    Unwound,
    Worker,
)
from lanes.runners.suites.results_by_test import Inventory, ResultsByTest, has_failed
from lanes.runners.suites.suite_results import SuiteResults
from lanes.text import count, list_briefly

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext


class ResultCollector:
    def __init__(self, ctx: JobContext, suite_results: SuiteResults) -> None:
        self._ctx = ctx
        self._suite_results = suite_results
        self._ledgers = suite_results.ledgers
        self._first_call: dict[str, int] = {}
        self._announced: set[tuple[int, str, bool]] = set()
        self._broken: dict[str, Case] = {}
        self.faults: list[str] = []
        self.final = True  # no attempt can follow, so a failure or a skip is a test's last word too

    def cases(self) -> Iterator[Case]:
        yield from self._broken.values()
        for ledger in self._ledgers.values():
            for cases in ledger.cases.values():
                yield from cases

    def read(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            self._read(worker)

    def close(self, workers: Iterable[Worker]) -> None:
        """Once their processes have ended."""
        for worker in workers:
            self._read(worker)
            for number, call in worker.calls.items():
                if call.absent_prerequisites:
                    self.faults.append(_skipped_by_the_split(call.absent_prerequisites))
                if ledger := self._ledgers.get(number):
                    ledger.interrupted |= call.running
                    ledger.whole &= not call.broken
                    if call.unwinding or (call.ended and call.ended.failed_by_a_hook):  # any test may be the cause
                        ledger.cut_short.update(ledger.division.parts[worker.number - 1])

    def announce_the_rest(self) -> None:
        for case in self._broken.values():
            self._emit(case)
        for number, ledger in self._ledgers.items():
            for test in ledger.cases:
                self._announce(number, test)

    def _read(self, worker: Worker) -> None:
        for record in worker.records():
            if isinstance(record, Started):
                worker.calls[record.call] = Call(record)
                continue
            if isinstance(record, Listed):
                worker.has_listed = True
                continue
            call = worker.calls[record.call]
            match record:
                case Running():
                    call.running.add(record.id)
                case Finished():
                    self._finish(call, record)
                case Depends():
                    self._ledgers[record.call].observed_groups.add((record.id, *record.prerequisites))
                    if record.absent:
                        call.absent_prerequisites[record.id] = record.absent
                case Snapshots():
                    use = SnapshotUse(
                        passed=record.passed, skipped=record.skipped, used=record.used, unused=record.unused
                    )
                    self._ledgers[record.call].snapshot_uses.append(use)
                case Unwinding():
                    call.unwinding.add(record.process)
                case Unwound():
                    call.unwinding.discard(record.process)
                case Collected():
                    self._collect(worker, call, record)
                case Broken():
                    call.broken.append(record.id or "the tests")
                    error = Finished(call=record.call, id=record.id, status="error").case()
                    self._broken[record.id] = self._suite_results.masked(
                        replace(error, message=record.message, details=record.details)
                    )
                case Ended():
                    call.ended = record

    def _collect(self, worker: Worker, call: Call, record: Collected) -> None:
        number, rules = record.call, self._suite_results.rules
        inventory = Inventory(
            tests=record.tests,
            deselected=record.deselected,
            deselected_count=record.deselected_count,
            skipped_modules=record.skipped_modules,
            hash_seed=call.started.hash_seed,
            declared=record.declared,
            in_first_worker=record.in_first_worker,
        )
        if (ledger := self._ledgers.get(number)) is None:
            ledger = self._ledgers[number] = ResultsByTest(inventory, rules, number)
            self._ctx.output.emit(TestsPlanned(self._ctx.job.id, sum(map(len, ledger.division.parts))))
            for test in ledger.inventory.tests:
                self._first_call.setdefault(test, number)
        elif inventory.tests != ledger.inventory.tests and not call.broken:
            odd = sorted(set(inventory.tests) ^ set(ledger.inventory.tests))
            self.faults.append(
                f"two pytest processes collected different tests: {list_briefly(odd, 3)}. Give each test an id that stays "
                "the same: no time, process id, address, random value or path of the worker's own."
            )
        if record.in_first_worker and rules.workers > 1:
            self._ctx.output.note("One worker ran all its tests, because they rewrite snapshot files that they share.")
        for description in map(self._ctx.output.masker.clean, record.narrowed_by):
            if description not in self._ctx.output.result.narrowed:
                self._ctx.output.result.narrowed.append(description)
        divided = rules.workers > 1 or rules.shard[1] > 1
        if divided and not (inventory.hash_seed.isdecimal() and inventory.hash_seed == ledger.inventory.hash_seed):
            self.faults.append(
                "the command changes PYTHONHASHSEED, so one id may stand for different tests in different processes. "
                "Pass it on unchanged."
            )
        if call.due is None:  # each xdist worker reports the inventory
            call.due = set(ledger.unproven(worker.number))
            for module in sorted(call.due.intersection(record.skipped_modules)):
                skip = Finished(call=number, id=module, status="skipped", message=record.skipped_modules[module])
                self._finish(call, skip)

    def _finish(self, call: Call, record: Finished) -> None:
        test, case = record.id, record.case()
        call.running.discard(record.pytest_id or test)
        call.failed |= has_failed([case])
        if self._first_call.get(test, record.call) != record.call:
            case.name += f" (call {record.call})"
        case = self._suite_results.masked(case)
        if call.due is None:
            self.faults.append("pytest ran tests without reporting its inventory, as with xdist on other machines.")
            self._broken[test] = case
        elif test in call.due:
            call.due.remove(test)
            ledger = self._ledgers[record.call]
            if case.status == "skipped" and test in call.absent_prerequisites:
                return  # That skip proves nothing, so the test has still not run.
            ledger.enter(test, [case])
            if self.final or case.status == "passed":
                self._announce(record.call, test)
        else:
            cause = "a plugin or hook repeats tests, or adds some after the selection"
            self._ledgers[record.call].add_repeat(test, [case], cause)

    def _announce(self, call: int, test: str) -> None:
        """Once, unless a test that has passed runs again and fails."""
        case = self._ledgers[call].cases[test][0]
        if (news := (call, test, has_failed([case]))) not in self._announced:
            self._announced.add(news)
            self._emit(case)

    def _emit(self, case: Case) -> None:
        job = self._ctx.job
        self._ctx.output.emit(TestFinished(job.id, replace(case, name=labelled(case.name, job.label))))


def _skipped_by_the_split(absent_prerequisites: dict[str, list[str]]) -> str:
    tests = sorted(absent_prerequisites)
    return (
        f"a plugin skipped {count(len(tests), 'test')} whose prerequisite did not run in the same process: "
        f"{list_briefly(tests[:1], 1)} needs {list_briefly(absent_prerequisites[tests[0]], 3)}. Name the prerequisite in the test's "
        "marker, keep it out of 'local_only', and use 'workers' in place of pytest's -n."
    )
