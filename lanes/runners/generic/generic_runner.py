"""Runs a job's share of a suite that has `list` or `files`, and audits it by the runner's JUnit."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from lanes.engine.protocols import ExitStatus, Launcher, ProcessSpec
from lanes.junit.gather import gather
from lanes.junit.writer import Summary, write_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, findings_of
from lanes.results import Case
from lanes.runners.generic.case_ids import id_of
from lanes.runners.generic.inventory import as_arguments, check_length, take_inventory
from lanes.runners.junit_files import JUnitFiles
from lanes.runners.suites.junit_cases import read_reports
from lanes.runners.suites.results_by_test import ResultsByTest, has_failed
from lanes.runners.suites.selection import rules_for, suite_of
from lanes.runners.suites.suite_results import SuiteResults
from lanes.runners.suites.workers import as_worker, erase_earlier_coverage
from lanes.text import count, list_briefly

if TYPE_CHECKING:
    from lanes.engine.job_context import JobContext
    from lanes.engine.supervisor import Supervisor

# How runners are told to stop at a failure: Jest, Mocha, Vitest, RSpec, Go, unittest, pytest, nextest, PHPUnit, Maven.
_STOP_OPTION = re.compile(
    r"(?<!\S)(-x\b|--?(bail|fail-?fast|exitfirst|max-?fail|stop-on-))|skipAfterFailureCount",
)


class GenericRunner:
    def __init__(self, ctx: JobContext, launcher: Launcher) -> None:
        self._ctx = ctx
        self._launcher = launcher
        _, self._suite = suite_of(ctx)
        self._suite_results = SuiteResults(ctx, rules_for(ctx))
        self._strays: dict[tuple[str, str], list[Case]] = {}  # cases that belong to no id

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        report = self._run_and_audit(supervisor)
        if self._suite_results.widen_to_whole_share(report):
            report = self._run_and_audit(supervisor)
        return report

    def _run_and_audit(self, supervisor: Supervisor) -> AttemptReport:
        ctx, suite_results = self._ctx, self._suite_results
        for worker in self._due():
            suite_results.ledgers[1].reopen(worker)
        if not self._due():  # the first attempt, or the job's `check` has failed
            inventory = take_inventory(supervisor, self._suite)
            if isinstance(inventory, Finding):
                return AttemptReport(findings=[inventory])
            suite_results.ledgers[1] = ResultsByTest(inventory, suite_results.rules)
            erase_earlier_coverage(supervisor)
        if ctx.run.plan.request.list_tests:
            return suite_results.listing_report([])
        due = self._due()
        if not due:  # a runner that is given no test runs all of them
            return suite_results.report(supervisor, Summary(), [], "", complete=True)

        evidence = JUnitFiles(supervisor)
        exits = supervisor.execute(*(self._launch(supervisor, worker, tests) for worker, tests in due.items()))
        files = evidence.files() | dict(self._given_reports(supervisor, due))
        reports, flaws = read_reports(files)
        kept = self._enter(reports)
        summary = self._write_junit(files, whole=supervisor.attempt == 1 and kept == sum(map(len, reports.values())))
        troubles = list(self._troubles(supervisor, due, exits))
        if (
            supervisor.attempt == 1
            and not files
            and [each.kind for each in troubles] == [FindingKind.SKIPPED] * len(due)
        ):
            return AttemptReport(findings=troubles)  # its Nox session skipped itself
        flaws += findings_of(FindingKind.MISSING_EVIDENCE, evidence.absent)
        if not flaws and len(files) < len(due) and not troubles:
            flaws.append(Finding(FindingKind.MISSING_EVIDENCE, _too_few_reports(len(files), len(due))))
        return suite_results.report(supervisor, summary, troubles + flaws, self._why_missing(), complete=True)

    def _due(self) -> dict[int, list[str]]:
        ledger = self._suite_results.ledgers.get(1)
        if ledger is None or ledger.division.disputed:
            return {}
        parts = {worker: ledger.unproven(worker) for worker in range(1, self._suite_results.rules.workers + 1)}
        return {worker: tests for worker, tests in parts.items() if tests}

    def _launch(self, supervisor: Supervisor, worker: int, tests: list[str]) -> ProcessSpec:
        arguments = as_arguments(tests, self._suite, self._ctx.job.definition.cwd)
        launch = self._launcher.launch(supervisor, worker, arguments)
        check_length(launch, len(tests))
        tests_file = self._ctx.paths.scratch / f"tests-{supervisor.attempt}-{worker}.txt"
        tests_file.write_text("".join(f"{argument}\n" for argument in arguments), "utf-8", "surrogateescape")
        supervisor.executor.send(tests_file)
        files = {"LANES_TESTS_FILE": tests_file, "LANES_JUNIT": self._report_path(supervisor, worker)}
        env = {name: supervisor.executor.path(path) for name, path in files.items()}
        return as_worker(supervisor, launch, worker, env)

    def _report_path(self, supervisor: Supervisor, worker: int) -> Path:
        return self._ctx.paths.scratch / f"junit-{supervisor.attempt}-{worker}.xml"

    def _given_reports(self, supervisor: Supervisor, due: dict[int, list[str]]) -> Iterator[tuple[str, Path]]:
        for worker in due:
            supervisor.executor.fetch(path := self._report_path(supervisor, worker))
            if path.exists():
                yield f"$LANES_JUNIT of worker {worker}", path

    def _enter(self, reports: dict[str, list[Case]]) -> int:
        """Returns how many of the cases count."""
        ledger = self._suite_results.ledgers[1]
        ids, share = set(ledger.inventory.tests), set(ledger.share())
        # A repeat within one file may be a retry or a reused title. Only one in another file proves a second run.
        found: dict[str | None, dict[tuple[str, str], dict[str, list[Case]]]] = defaultdict(dict)
        for file, cases in reports.items():
            for case in cases:
                named = found[id_of(case, ids, self._ctx.job.definition.cwd)]
                named.setdefault((case.classname, case.name), {}).setdefault(file, []).append(case)
        kept = 0
        for test, named in found.items():
            runs = {name: _runs(by_file) for name, by_file in named.items()}
            cases = [case for groups in runs.values() for group in groups for case in group]
            if test is None:
                self._strays |= {name: [case for group in groups for case in group] for name, groups in runs.items()}
            elif _all_skipped(cases) and (test not in share or test in ledger.cases):
                continue  # some runners report what they were not asked for as skipped
            elif test not in share:
                ledger.add_repeat(test, cases, "the command ignores ${{ tests }} and $LANES_TESTS_FILE")
            else:
                ledger.enter(test, cases)
                if any(len(groups) > 1 for groups in runs.values()):
                    ledger.duplicated[test] = "several workers ran it, or two JUnit files hold the same run"
            kept += len(cases)
        return kept

    def _stray_cases(self) -> list[Case]:
        return [case for cases in self._strays.values() for case in cases]

    def _write_junit(self, files: dict[str, Path], whole: bool) -> Summary:
        """The runner's own files hold more than cases do, so they are copied where all that is in them counts."""
        ctx, job = self._ctx, self._ctx.job
        if whole:
            mask = ctx.output.masker.mask_text if ctx.output.masker else None
            return gather(files, ctx.paths.folder / "junit.xml", job=job.id, label=job.label, mask=mask)
        entered = (case for cases in self._suite_results.ledgers[1].cases.values() for case in cases)
        cases = map(self._suite_results.masked, (*entered, *self._stray_cases()))
        return write_cases(cases, ctx.paths.folder / "junit.xml", job=job.id, label=job.label)

    def _troubles(
        self, supervisor: Supervisor, due: dict[int, list[str]], exits: list[ExitStatus]
    ) -> Iterator[Finding]:
        ledger, strays = self._suite_results.ledgers[1], self._stray_cases()
        if failed := [case.title for case in strays if has_failed([case])]:
            ledger.whole = False
            yield Finding(
                FindingKind.COMMAND_FAILED, f"no id of the inventory matches the failure of {list_briefly(failed, 3)}"
            )
        elif strays:
            titles = list_briefly([case.title for case in strays], 3)
            self._ctx.output.note(
                f"No id of the inventory matches {count(len(strays), 'case')} of its JUnit: {titles}."
            )
        for (worker, tests), exit in zip(due.items(), exits, strict=True):
            judged = self._launcher.judge(supervisor, exit, worker)
            if judged and judged.kind == FindingKind.COMMAND_FAILED:
                if not (exit.code > 0 and (failed or any(has_failed(ledger.cases.get(test, ())) for test in tests))):
                    yield Finding(FindingKind.COMMAND_FAILED, f"{judged.reason}, which no test explains")
                elif self._stopped_early(tests):
                    # It may have been halfway through any id that stands for several tests.
                    ledger.cut_short.update(test for test in tests if self._may_hold_several(test))
            elif judged:
                ledger.cut_short.update(tests)
                yield judged

    def _stopped_early(self, tests: list[str]) -> bool:
        """Return whether a runner that has failed may have stopped at that failure."""
        if self._suite.files and not all(test in self._suite_results.ledgers[1].cases for test in tests):
            return True
        job = self._ctx.job.definition
        words = [job.run] if isinstance(job.run, str) else [*(job.run or ()), *job.args]
        return bool(_STOP_OPTION.search(" ".join(words)))

    def _may_hold_several(self, test: str) -> bool:
        """Return whether the id is a file or a class, and not the name of one case."""
        cases = self._suite_results.ledgers[1].cases.get(test, ())
        return bool(self._suite.files) or not all(case.name and test.endswith(case.name) for case in cases)

    def _why_missing(self) -> str:
        if strays := self._stray_cases():
            case = strays[0]
            return (
                "An id has to be a case's class, full name or file, but the JUnit has "
                f"class {case.classname!r}, name {case.name!r} and file {case.file!r}."
            )
        return "The runner's JUnit has no case for them."


def _all_skipped(cases: list[Case]) -> bool:
    return all(case.status == "skipped" for case in cases)


def _runs(by_file: dict[str, list[Case]]) -> list[list[Case]]:
    """One case's runs. A skip beside a run, or beside another skip, comes from a worker that was not asked for it."""
    groups = list(by_file.values())
    return [group for group in groups if not _all_skipped(group)] or groups[:1]


def _too_few_reports(files: int, workers: int) -> str:
    if not files:
        return "it wrote no JUnit. Write it to $LANES_JUNIT, or name the files in the job's 'junit'."
    return (
        f"{workers} workers left {count(files, 'JUnit file')}. Write to $LANES_JUNIT, or put $LANES_WORKER in the name."
    )
