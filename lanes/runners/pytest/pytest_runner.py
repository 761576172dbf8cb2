"""Runs a job's share of a pytest suite, through the injected plugin."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain, count, product
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.engine.protocols import ExitStatus, Launcher, ProcessSpec
from lanes.errors import JobError
from lanes.injected.pytest_worker_config import WorkerConfig
from lanes.junit.writer import write_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, decide_outcome, findings_of
from lanes.results import Case
from lanes.runners.junit_files import JUnitFiles
from lanes.runners.pytest.diagnose import trouble
from lanes.runners.pytest.plugin_injection import install, with_plugin
from lanes.runners.pytest.result_collector import ResultCollector
from lanes.runners.pytest.worker_events import Worker
from lanes.runners.suites.junit_cases import read_reports
from lanes.runners.suites.selection import rules_for
from lanes.runners.suites.suite_results import SuiteResults
from lanes.runners.suites.workers import as_worker, erase_earlier_coverage

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext
    from lanes.engine.supervisor import Supervisor

_FOLLOWED = ("stream", "stacks")
_LOG_END = 1 << 16
_WHY_MISSING = "Likely cause: a plugin or hook drops tests, or the workers do not make the same pytest calls."


class PytestRunner:
    def __init__(self, ctx: JobContext, launcher: Launcher) -> None:
        self._ctx = ctx
        self._launcher = launcher
        self._suite_results = SuiteResults(ctx, rules_for(ctx))
        self._tally = ResultCollector(ctx, self._suite_results)
        self._unfinished: list[int] = []  # the workers that a retry has to start
        self._run_numbers = count(1)
        self._other_cases: list[Case] = []
        self._absent: list[str] = []  # of the declared JUnit

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        report = self._run_and_audit(supervisor)
        if self._suite_results.widen_to_whole_share(report):
            self._unfinished = []
            report = self._run_and_audit(supervisor)
        return report

    def _run_and_audit(self, supervisor: Supervisor) -> AttemptReport:
        ctx, suite_results, tally = self._ctx, self._suite_results, self._tally
        if not self._unfinished:  # the first attempt, or the job's `check` has failed
            self._unfinished = self._every_worker()
            suite_results.ledgers.clear()
            erase_earlier_coverage(supervisor)
        for ledger, worker in product(suite_results.ledgers.values(), self._unfinished):
            ledger.reopen(worker)
        tally.final = supervisor.attempt > ctx.job.definition.retries
        evidence = JUnitFiles(supervisor)
        workers, exits = self._run(supervisor)
        troubles = [*findings_of(FindingKind.UNTRUSTWORTHY, tally.faults), *self._troubles(supervisor, workers, exits)]
        if ctx.run.plan.request.list_tests:
            return suite_results.listing_report(troubles)
        flaws = self._read_other_junit(supervisor, evidence, workers)
        cases = chain(tally.cases(), self._other_cases)
        summary = write_cases(cases, ctx.paths.folder / "junit.xml", job=ctx.job.id, label=ctx.job.label)
        complete = not any(exit.code for exit in exits)
        report = suite_results.report(supervisor, summary, troubles + flaws, _WHY_MISSING, complete)
        if tally.final or not decide_outcome(report).retry:
            tally.announce_the_rest()
        return report

    def _every_worker(self) -> list[int]:
        return list(range(1, self._suite_results.rules.workers + 1))

    def _run(self, supervisor: Supervisor) -> tuple[list[Worker], list[ExitStatus]]:
        folder = self._ctx.paths.scratch / f"pytest-{next(self._run_numbers)}"
        plugin = install(folder)
        attempt_id = os.urandom(14).hex()
        launches = [self._launch(supervisor, folder, plugin, number, attempt_id) for number in self._unfinished]
        supervisor.executor.send(folder)
        workers = [
            Worker(number, *(supervisor.executor.follow(folder / f"{name}-{number}") for name in _FOLLOWED))
            for number in self._unfinished
        ]
        try:
            exits = supervisor.execute(*launches, on_tick=lambda: self._tally.read(workers))
            self._tally.close(workers)
        except JobError:
            job = self._ctx.job
            write_cases(self._tally.cases(), self._ctx.paths.folder / "junit.xml", job=job.id, label=job.label)
            raise
        self._keep_stacks(workers)
        return workers, exits

    def _read_other_junit(self, supervisor: Supervisor, evidence: JUnitFiles, workers: list[Worker]) -> list[Finding]:
        """What other tools of the job wrote counts too. pytest's own report would count its tests twice."""
        own = {call.started.junit or "" for worker in workers for call in worker.calls.values()}
        others = {
            name: path
            for name, path in evidence.files().items()
            if supervisor.executor.path(path) not in own and not any(report.endswith(f"/{name}") for report in own)
        }
        reports, flaws = read_reports(others)
        if reports:
            self._other_cases = [self._suite_results.masked(case) for cases in reports.values() for case in cases]
            if self._unfinished:  # a retry's reports replace these, so every worker has to write its own again
                self._unfinished = self._every_worker()
        # Only the first worker's report has the declared name, and a retry may not need that worker.
        if workers[0].number == 1 or self._absent:
            self._absent = evidence.absent
        if not any(worker.calls for worker in workers):  # without pytest, as in a session that skips, no report is owed
            return flaws
        return [*findings_of(FindingKind.MISSING_EVIDENCE, self._absent), *flaws]

    def _launch(self, supervisor: Supervisor, folder: Path, plugin: Path, worker: int, attempt_id: str) -> ProcessSpec:
        for name in _FOLLOWED:
            (folder / f"{name}-{worker}").touch()
        orders = WorkerConfig(
            rules=self._suite_results.rules,
            worker=worker,
            again={str(call): ledger.unproven(worker) for call, ledger in self._suite_results.ledgers.items()},
            list_only=self._ctx.run.plan.request.list_tests,
            may_be_empty=self._ctx.job.definition.min_tests == 0,
            inherited_addopts=self._inherited_addopts(),
            attempt_id=attempt_id,
            temp=supervisor.executor.path(self._ctx.paths.scratch / "tmp"),
            stream=supervisor.executor.path(folder / f"stream-{worker}"),
            stacks=supervisor.executor.path(folder / f"stacks-{worker}"),
        )
        path = folder / f"orders-{worker}.json"
        orders.write(path)
        launch = with_plugin(supervisor, self._launcher.launch(supervisor, worker), supervisor.executor.path(plugin))
        return as_worker(supervisor, launch, worker, {"LANES_PYTEST": supervisor.executor.path(path)})

    def _inherited_addopts(self) -> str:
        """Return the job's $PYTEST_ADDOPTS, unless it comes from the job's own `env`."""
        if "PYTEST_ADDOPTS" in self._ctx.job.definition.env:
            return ""
        return self._ctx.env.get("PYTEST_ADDOPTS", "")

    def _troubles(self, supervisor: Supervisor, workers: list[Worker], exits: list[ExitStatus]) -> Iterator[Finding]:
        """Also works out which workers a retry has to start."""
        ledgers = self._suite_results.ledgers.values()
        partial = any(len(part) < len(ledger.inventory.tests) for ledger in ledgers for part in ledger.division.parts)
        log_end = self._log_end() if any(exit.code for exit in exits) else ""
        self._unfinished = []
        for worker, exit in zip(workers, exits, strict=True):
            judged = self._launcher.judge(supervisor, exit, worker.number)
            if found := trouble(worker, exit, judged, log_end, partial or supervisor.attempt > 1):
                yield found
            if found or exit.code or any(ledger.unproven(worker.number) for ledger in ledgers):
                self._unfinished.append(worker.number)

    def _log_end(self) -> str:
        with self._ctx.output.log.path.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_END))
            return log.read().decode(errors="replace")

    def _keep_stacks(self, workers: list[Worker]) -> None:
        for worker in workers:
            if stacks := worker.read_stacks():
                (self._ctx.paths.folder / "dumps").mkdir(exist_ok=True)
                (self._ctx.paths.folder / "dumps" / f"pytest-{worker.number}.txt").write_bytes(
                    self._ctx.output.masker.mask(stacks)
                )
