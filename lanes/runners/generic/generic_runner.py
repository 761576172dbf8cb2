"""Runs the tests that one job gets from a suite through a `SuiteRunner`, and audits the results."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from lanes.engine.executor_protocol import ExitStatus
from lanes.engine.protocols import Launcher
from lanes.engine.supervisor import Supervisor
from lanes.junit.gather import gather
from lanes.junit.writer import Summary, write_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, findings_of
from lanes.results import Case
from lanes.runners.generic.batch_process import BatchProcess
from lanes.runners.generic.suite_job import CaptureFailed, SupervisedSuiteJob
from lanes.runners.junit_files import JUnitFiles
from lanes.runners.suite_runner import SuiteRunner
from lanes.runners.suites.case_ids import find_id
from lanes.runners.suites.junit_cases import read_reports
from lanes.runners.suites.results_by_test import Inventory, ResultsByTest, has_failed
from lanes.runners.suites.suite_results import SuiteResults
from lanes.runners.suites.worker_environment import WorkerEnvironment
from lanes.text import count, list_briefly

# These options stop at a failure in Jest, Mocha, Vitest, RSpec, Go, unittest, pytest, nextest, PHPUnit and Maven.
_FAIL_FAST_OPTION = re.compile(r"(?<!\S)(-x\b|--?(bail|fail-?fast|exitfirst|max-?fail|stop-on-))|skipAfterFailureCount")

_CaseName = tuple[str, str]  # This is a case's class and name.
_CasesByReport = dict[str, list[Case]]


class GenericRunner:
    """Divides a `SuiteRunner`'s tests among workers, runs and retries them, and checks that each ran exactly once."""

    def __init__(
        self, runner: SuiteRunner, launcher: Launcher, suite_results: SuiteResults, environment: WorkerEnvironment
    ) -> None:
        self._runner = runner
        self._launcher = launcher
        self._suite_results = suite_results
        self._environment = environment
        self._suite = suite_results.selection.suite
        self._unlisted: dict[_CaseName, list[Case]] = {}  # These cases match no id of the inventory.

    @property
    def _results(self) -> ResultsByTest:
        return self._suite_results.by_call[1]

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        """Run the job's tests, or in a retry those that have not passed yet, and report on all of the job's tests."""
        try:
            report = self._run_and_audit(supervisor)
            if self._suite_results.widen_to_whole_share(report):
                report = self._run_and_audit(supervisor)
        except CaptureFailed as error:
            return AttemptReport(findings=[error.finding])
        return report

    def _run_and_audit(self, supervisor: Supervisor) -> AttemptReport:
        command_title = "the suite's 'list' command"
        if self._suite.runner:
            command_title = f"a command of the runner plugin {self._suite.runner!r}"
        job = SupervisedSuiteJob(supervisor, command_title)
        for worker in self._tests_by_worker():
            self._results.prepare_retry(worker)
        if not self._tests_by_worker():  # This is the first attempt, or a retry after the job's `check` has failed.
            tests = sorted(set(self._runner.list_tests(job)))
            job.raise_any_failure()
            if not tests:
                return AttemptReport(findings=[self._no_tests_finding()])
            self._suite_results.by_call[1] = ResultsByTest(Inventory(tests=tests), self._suite_results.rules)
            self._environment.erase_earlier_coverage(supervisor)
        if self._suite_results.selection.list_only:
            return self._suite_results.listing_report([])
        batches = [
            BatchProcess(supervisor, self._runner, job, worker, tests)
            for worker, tests in self._tests_by_worker().items()
        ]
        if not batches:  # The command must not start, because a tool that is given no test runs all of them.
            return self._suite_results.report(supervisor.attempt, Summary(), [], "", complete=True)
        report = self._run_batches(supervisor, batches)
        job.raise_any_failure()
        return report

    def _no_tests_finding(self) -> Finding:
        cause = "its 'list' command printed nothing"
        if self._suite.runner:
            cause = f"the runner plugin {self._suite.runner!r} listed none"
        return Finding(FindingKind.NO_TESTS, f"the suite has no tests: {cause}.")

    def _tests_by_worker(self) -> dict[int, list[str]]:
        """Return the tests that still have to run, for each worker that has any."""
        if not self._suite_results.by_call or self._results.division.disputed:
            return {}
        tests_by_worker = {}
        for worker in range(1, self._suite_results.rules.workers + 1):
            if tests := self._results.unproven(worker):
                tests_by_worker[worker] = tests
        return tests_by_worker

    def _run_batches(self, supervisor: Supervisor, batches: list[BatchProcess]) -> AttemptReport:
        """Run the batches at the same time, record their results, and return the attempt's report."""
        junit_files = JUnitFiles(supervisor, chain.from_iterable(process.command.junit for process in batches))
        specs = []
        for process in batches:
            specs.append(self._environment.apply(supervisor, process.prepare(self._launcher), process.batch.worker, {}))
        exits = supervisor.execute(*specs)

        files = junit_files.files()
        parsed: _CasesByReport = {}
        for process in batches:
            if path := process.fetch_junit():
                files[f"$LANES_JUNIT of worker {process.batch.worker}"] = path
            if (cases := process.parse_cases()) is not None:
                parsed[f"the results of worker {process.batch.worker}"] = cases
        reports, report_findings = read_reports(files)
        every_case_counts = self._record(reports | parsed, supervisor.job.definition.cwd)
        if supervisor.attempt == 1 and every_case_counts and not parsed:
            summary = self._copy_junit(supervisor, files)
        else:
            summary = self._write_junit(supervisor)

        findings = list(self._judge_exits(supervisor, batches, exits))
        report_count = len(files) + len(parsed)
        all_skipped = [finding.kind for finding in findings] == [FindingKind.SKIPPED] * len(batches)
        if supervisor.attempt == 1 and all_skipped and not files and not any(parsed.values()):
            return AttemptReport(findings=findings)  # The job's Nox session skipped itself.
        findings += report_findings + findings_of(FindingKind.MISSING_EVIDENCE, junit_files.absent)
        if not findings and report_count < len(batches):
            findings.append(Finding(FindingKind.MISSING_EVIDENCE, self._too_few_reports(report_count, len(batches))))
        return self._suite_results.report(supervisor.attempt, summary, findings, self._missing_advice(), complete=True)

    def _record(self, reports: _CasesByReport, cwd: str) -> bool:
        """Record each reported case under its test's id, and return whether every case was kept.

        A skip is dropped if this job was not meant to run the test, or already has a result for it.
        """
        results = self._results
        share = set(results.share())
        recorded = 0
        for test, by_name in _group_cases(reports, set(results.inventory.tests), cwd).items():
            cases: list[Case] = []
            ran_twice = False
            for name, by_report in by_name.items():
                runs = _separate_runs(by_report)
                ran_twice |= len(runs) > 1
                named_cases = list(chain.from_iterable(runs))
                cases += named_cases
                if test is None:
                    self._unlisted[name] = named_cases
            if test is not None:
                if _all_skipped(cases) and (test not in share or test in results.cases):
                    continue  # Some tools report the tests that they were not asked for as skipped.
                if test not in share:
                    results.record_duplicate(test, cases, self._why_outside_share())
                else:
                    results.record(test, cases)
                    if ran_twice:
                        results.duplicated[test] = "several workers ran it, or two JUnit files hold the same run"
            recorded += len(cases)
        return recorded == sum(map(len, reports.values()))

    def _unlisted_cases(self) -> list[Case]:
        return list(chain.from_iterable(self._unlisted.values()))

    def _copy_junit(self, supervisor: Supervisor, files: dict[str, Path]) -> Summary:
        """Make the job's `junit.xml` from the tool's own files, which hold more detail than the parsed cases."""
        job = supervisor.job
        masker = supervisor.output.masker
        mask = masker.mask_text if masker else None
        return gather(files, supervisor.paths.folder / "junit.xml", job=job.id, label=job.label, mask=mask)

    def _write_junit(self, supervisor: Supervisor) -> Summary:
        """Make the job's `junit.xml` from the recorded cases of all attempts."""
        job = supervisor.job
        cases = map(self._suite_results.masker.mask_case, chain(self._results.all_cases(), self._unlisted_cases()))
        return write_cases(cases, supervisor.paths.folder / "junit.xml", job=job.id, label=job.label)

    def _judge_exits(
        self, supervisor: Supervisor, batches: list[BatchProcess], exits: list[ExitStatus]
    ) -> Iterator[Finding]:
        """Yield a finding for each failed process or case that no failure of a listed test explains.

        Where a process may have stopped partway through a test's class or file, that test is marked to run again.
        """
        results = self._results
        unlisted = self._unlisted_cases()
        unlisted_failures = [case.title for case in unlisted if has_failed([case])]
        if unlisted_failures:
            results.fully_loaded = False
            titles = list_briefly(unlisted_failures, 3)
            yield Finding(FindingKind.COMMAND_FAILED, f"no id of the inventory matches the failure of {titles}")
        elif unlisted:
            titles = list_briefly([case.title for case in unlisted], 3)
            supervisor.output.note(
                f"No id of the inventory matches {count(len(unlisted), 'case')} of its JUnit: {titles}."
            )
        for process, exit in zip(batches, exits, strict=True):
            tests = process.batch.tests
            finding = self._launcher.judge(supervisor, exit, process.batch.worker)
            if finding is None:
                continue
            if finding.kind != FindingKind.COMMAND_FAILED:
                results.cut_short.update(tests)
                yield finding
                continue
            has_failure = unlisted_failures or any(has_failed(results.cases.get(test, ())) for test in tests)
            if exit.code <= 0 or not has_failure:
                yield Finding(FindingKind.COMMAND_FAILED, f"{finding.reason}, which no test explains")
            elif self._may_have_stopped_early(supervisor, process):
                results.cut_short.update(filter(self._may_hold_several_cases, tests))

    def _may_have_stopped_early(self, supervisor: Supervisor, process: BatchProcess) -> bool:
        """Return whether a tool that reported a failure may have stopped at it, partway through a class or a file."""
        if self._suite.files and not all(test in self._results.cases for test in process.batch.tests):
            return True
        definition = supervisor.job.definition
        command = process.command.command or definition.run or ()
        if not isinstance(command, str):
            command = " ".join([*command, *definition.args])
        return bool(_FAIL_FAST_OPTION.search(command))

    def _may_hold_several_cases(self, test: str) -> bool:
        """Return whether the id is a file or a class, and not the name of one case."""
        if self._suite.files:
            return True
        return not all(case.name and test.endswith(case.name) for case in self._results.cases.get(test, ()))

    def _why_outside_share(self) -> str:
        if self._suite.runner:
            return f"the command of the runner plugin {self._suite.runner!r} runs more than its batch"
        return "the command ignores ${{ tests }} and $LANES_TESTS_FILE"

    def _missing_advice(self) -> str:
        """Return the sentence that follows the names of listed tests that have no result."""
        if unlisted := self._unlisted_cases():
            case = unlisted[0]
            return (
                "An id has to be a case's class, full name or file, but the JUnit has "
                f"class {case.classname!r}, name {case.name!r} and file {case.file!r}."
            )
        if self._suite.runner:
            return f"The runner plugin {self._suite.runner!r} listed them, but gave no result for them."
        return "The runner's JUnit has no case for them."

    def _too_few_reports(self, reports: int, workers: int) -> str:
        if self._suite.runner:
            plugin = f"the runner plugin {self._suite.runner!r}"
            return f"{plugin} got {count(reports, 'report')} from {count(workers, 'worker')}."
        if not reports:
            return "it wrote no JUnit. Write it to $LANES_JUNIT, or name the files in the job's 'junit'."
        return (
            f"{workers} workers left {count(reports, 'JUnit file')}. "
            "Write to $LANES_JUNIT, or put $LANES_WORKER in the name."
        )


def _group_cases(reports: _CasesByReport, ids: set[str], cwd: str) -> dict[str | None, dict[_CaseName, _CasesByReport]]:
    """Group the cases by their test's id, then by their name, then by their report. None stands for no id."""
    grouped: dict[str | None, dict[_CaseName, _CasesByReport]] = defaultdict(dict)
    for report, cases in reports.items():
        for case in cases:
            by_name = grouped[find_id(case, ids, cwd)]
            by_report = by_name.setdefault((case.classname, case.name), {})
            by_report.setdefault(report, []).append(case)
    return grouped


def _separate_runs(by_report: _CasesByReport) -> list[list[Case]]:
    """Return the cases that share one name, divided into one list for each time that the test was run.

    Each report counts as one run, because a repeat within a report may be a retry or a reused title. A report that
    only skips the case counts only if no other has it, because it may come from a worker that was not asked for it.
    """
    runs = list(by_report.values())
    executed = [cases for cases in runs if not _all_skipped(cases)]
    return executed or runs[:1]


def _all_skipped(cases: Sequence[Case]) -> bool:
    return all(case.status == "skipped" for case in cases)
