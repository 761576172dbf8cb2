"""Records what pytest workers report as it arrives, and emits a `TestFinished` event for each finished test."""

from collections.abc import Iterable, Iterator

from msgspec.structs import asdict, replace

from lanes.engine.job_output import JobOutput
from lanes.events import TestFinished, TestsPlanned
from lanes.junit.markup import labelled
from lanes.plan.request import PlannedJob
from lanes.results import Case
from lanes.runners.pytest.worker_events import (
    Assigned,
    Broken,
    Call,
    Collected,
    Depends,
    Ended,
    Finished,
    Listed,
    Note,
    Restricted,
    Running,
    Snapshots,
    Started,
    Unwinding,
    Unwound,
    Worker,
)
from lanes.runners.suites.results_by_test import Inventory, ResultsByTest, has_failed
from lanes.runners.suites.suite_results import SuiteResults
from lanes.runners.suites.unused_snapshots import SnapshotUse
from lanes.text import count, list_briefly

_GUARD_LOST = (
    "pytest ran without the check against imports from the checkout, so it may not have tested the job's copy. "
    "Keep the value that PYTHONPATH has in the job, and put no folder with a sitecustomize module in front of it."
)


class ResultCollector:
    """Turns the records of a job's pytest workers into its `SuiteResults`, over all attempts."""

    def __init__(self, job: PlannedJob, output: JobOutput, suite_results: SuiteResults) -> None:
        self.problems: list[str] = []  # Each sentence is a reason why the results cannot be trusted.
        # In the last attempt a failure or a skip is final, so it is announced at once.
        self.is_last_attempt = True
        self._job = job
        self._output = output
        self._suite_results = suite_results
        self._by_call = suite_results.by_call
        self._first_call_of: dict[str, int] = {}
        self._announced: set[tuple[int, str, bool]] = set()
        self._cases_outside_inventory: dict[str, Case] = {}  # These are mostly collection errors.

    def cases(self) -> Iterator[Case]:
        """Yield the cases that no inventory lists, such as collection errors, and the latest cases of every test."""
        yield from self._cases_outside_inventory.values()
        for results in self._by_call.values():
            yield from results.all_cases()

    def read(self, workers: Iterable[Worker]) -> None:
        """Process the records that the workers have written since the last call."""
        for worker in workers:
            self._read_worker(worker)

    def finish(self, workers: Iterable[Worker], timed_out: Iterable[bool]) -> None:
        """Process the last records of workers that have ended, and mark the tests that a retry has to run again.

        `timed_out` says for each worker whether the time limit has ended it.
        """
        for worker, has_timed_out in zip(workers, timed_out, strict=True):
            if has_timed_out:
                # Nothing is read after the time limit. A test that started later is not the one that the stacks show.
                for call in worker.calls.values():
                    call.hung = set(call.running)
            self._read_worker(worker)
            for number, call in worker.calls.items():
                call.hung &= call.running
                if call.absent_prerequisites:
                    self.problems.append(_describe_absent_prerequisites(call.absent_prerequisites))
                results = self._by_call.get(number)
                if results is None:
                    continue
                results.interrupted |= call.running
                if call.collection_errors:
                    results.fully_loaded = False
                if call.in_shared_teardown or (call.ended and call.ended.failed_by_a_hook):
                    # Any of the worker's tests may have caused that failure, so a retry has to run them all.
                    results.cut_short.update(results.division.parts[worker.number - 1])

    def forget_collection(self) -> None:
        """Drop the errors and problems of a collection that is going to be repeated with all files."""
        self._cases_outside_inventory.clear()
        self._first_call_of.clear()
        self.problems.clear()

    def announce_remaining(self) -> None:
        """Emit `TestFinished` for the failures and skips that were held back in case a retry would change them."""
        for case in self._cases_outside_inventory.values():
            self._emit(case)
        for number, results in self._by_call.items():
            for test in results.cases:
                self._announce(number, test)

    def _read_worker(self, worker: Worker) -> None:
        for record in worker.records():
            if isinstance(record, Started):
                worker.calls[record.call] = Call(record)
                if record.lost_import_guard and _GUARD_LOST not in self.problems:
                    self.problems.append(_GUARD_LOST)
                continue
            if isinstance(record, Listed):
                worker.has_listed = True
                continue
            call = worker.calls[record.call]
            match record:
                case Running():
                    call.running.add(record.id)
                case Finished():
                    self._record_result(call, record)
                case Assigned():
                    call.node_tests[record.process] = record.id
                case Depends():
                    self._by_call[record.call].observed_groups.add((record.id, *record.prerequisites))
                    if record.absent:
                        call.absent_prerequisites[record.id] = record.absent
                case Snapshots():
                    use = SnapshotUse(
                        passed=record.passed, skipped=record.skipped, used=record.used, unused=record.unused
                    )
                    self._by_call[record.call].snapshot_uses.append(use)
                case Unwinding():
                    call.in_shared_teardown.add(record.process)
                case Unwound():
                    call.in_shared_teardown.discard(record.process)
                case Note():
                    self._output.note(record.text)
                case Restricted():
                    call.is_restricted = True
                case Collected():
                    self._record_inventory(worker, call, record)
                case Broken():
                    self._record_collection_error(call, record)
                case Ended():
                    call.ended = record

    def _record_collection_error(self, call: Call, record: Broken) -> None:
        call.collection_errors.append(record.id or "the tests")
        error = Finished(status="error", **asdict(record))
        self._cases_outside_inventory[record.id] = self._suite_results.masker.mask_case(error.case())

    def _record_inventory(self, worker: Worker, call: Call, record: Collected) -> None:
        """Record the tests that a pytest process has collected.

        For each invocation of pytest in the job's command, the first process to report sets the inventory. The other
        workers and later attempts are checked against it.
        """
        if record.call not in self._by_call:
            self._start_results(call, record)
        results = self._by_call[record.call]
        self._check_inventory(call, record, results.inventory)
        if record.in_first_worker and self._suite_results.rules.workers > 1:
            self._output.note("One worker ran all its tests, because they rewrite snapshot files that they share.")
        for description in record.narrowed_by:
            if description not in self._output.result.narrowed:
                self._output.result.narrowed.append(description)
        if call.pending is not None:  # Under pytest-xdist, each process of the call reports the inventory.
            return
        call.pending = set(results.unproven(worker.number))
        for module in sorted(call.pending.intersection(record.skipped_modules)):
            skip = Finished(call=record.call, id=module, status="skipped", message=record.skipped_modules[module])
            self._record_result(call, skip)

    def _start_results(self, call: Call, record: Collected) -> None:
        inventory = Inventory(
            tests=record.tests,
            deselected=record.deselected,
            deselected_count=record.deselected_count,
            skipped_modules=record.skipped_modules,
            hash_seed=call.started.hash_seed,
            declared=record.declared,
            in_first_worker=record.in_first_worker,
            is_partial=call.is_restricted,
            marked_skip=record.marked_skip,
            marked_xfail=record.marked_xfail,
        )
        results = ResultsByTest(inventory, self._suite_results.rules, record.call)
        self._by_call[record.call] = results
        self._output.emit(TestsPlanned(self._job.id, sum(map(len, results.division.parts))))
        for test in inventory.tests:
            self._first_call_of.setdefault(test, record.call)

    def _check_inventory(self, call: Call, record: Collected, first: Inventory) -> None:
        """Add a problem if this process collected other tests than the first one did, or has another `PYTHONHASHSEED`.

        The seed matters only if the tests are divided among workers or shards, and then it must not be random either.
        """
        if record.tests != first.tests and not call.collection_errors:
            differing = sorted(set(record.tests) ^ set(first.tests))
            self.problems.append(
                f"two pytest processes collected different tests: {list_briefly(differing, 3)}. Give each test an id "
                "that stays the same: no time, process id, address, random value or path of the worker's own."
            )
        rules = self._suite_results.rules
        seed = call.started.hash_seed
        is_divided = rules.workers > 1 or rules.shard[1] > 1
        if is_divided and not (seed.isdecimal() and seed == first.hash_seed):
            self.problems.append(
                "the command changes PYTHONHASHSEED, so one id may stand for different tests in different processes. "
                "Pass it on unchanged."
            )

    def _record_result(self, call: Call, record: Finished) -> None:
        test = record.id
        case = record.case()
        call.running.discard(record.pytest_id or test)
        call.failed |= has_failed([case])
        if self._first_call_of.get(test, record.call) != record.call:
            case.name += f" (call {record.call})"
        case = self._suite_results.masker.mask_case(case)
        if call.pending is None:
            self.problems.append("pytest ran tests without reporting its inventory, as with xdist on other machines.")
            self._cases_outside_inventory[test] = case
            return
        results = self._by_call[record.call]
        if record.reused and test in results.inventory.skipped_modules:  # The inventory has already given its result.
            for skip in results.cases.get(test, ()):
                skip.reused = True
            return
        if test not in call.pending:
            results.record_duplicate(test, [case], "a plugin or hook repeats tests, or adds some after the selection")
            return
        call.pending.remove(test)
        if case.status == "skipped" and test in call.absent_prerequisites:
            return  # The test skipped only because a prerequisite ran elsewhere or not at all, so it counts as not run.
        results.record(test, [case])
        if self.is_last_attempt or case.status == "passed":
            self._announce(record.call, test)

    def _announce(self, call: int, test: str) -> None:
        """Send a test's result to the reporters. It is sent again only if a test that passed runs again and fails."""
        case = self._by_call[call].cases[test][0]
        key = (call, test, has_failed([case]))
        if key not in self._announced:
            self._announced.add(key)
            self._emit(case)

    def _emit(self, case: Case) -> None:
        name = labelled(case.name, self._job.label)
        if name != case.name:
            case = replace(case, name=name)
        self._output.queue_event(TestFinished(self._job.id, case))  # The supervisor sends many of them at once.


def _describe_absent_prerequisites(absent_prerequisites: dict[str, list[str]]) -> str:
    first = min(absent_prerequisites)
    return (
        f"a plugin skipped {count(len(absent_prerequisites), 'test')} whose prerequisite did not run in the same "
        f"process: {list_briefly([first], 1)} needs {list_briefly(absent_prerequisites[first], 3)}. Name the "
        "prerequisite in the test's marker, keep it out of 'local_only', and use 'workers' in place of pytest's -n."
    )
