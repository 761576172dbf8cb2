"""Runs the tests that one job gets from a pytest suite. The injected plugin lists, selects and reports them."""

import os
from io import BytesIO
from itertools import chain, count
from pathlib import Path

from msgspec.structs import asdict

from lanes.engine.executor_protocol import ExitStatus, ProcessSpec
from lanes.engine.job_output import JobOutput
from lanes.engine.protocols import Launcher
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.injected.grouping import file_of
from lanes.injected.import_guard import is_guard_folder
from lanes.injected.pytest_worker_config import WorkerConfig
from lanes.junit.writer import Summary, write_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, decide_outcome, findings_of
from lanes.plan.request import PlannedJob
from lanes.results import Case, HungTest
from lanes.runners.junit_files import JUnitFiles
from lanes.runners.pytest.diagnose import diagnose_worker, read_log_evidence
from lanes.runners.pytest.plugin_bytecode import PluginBytecode
from lanes.runners.pytest.plugin_injection import install_plugin, with_plugin
from lanes.runners.pytest.record_keeper import RecordKeeper
from lanes.runners.pytest.result_collector import ResultCollector
from lanes.runners.pytest.worker_events import Worker
from lanes.runners.suites.junit_cases import read_reports
from lanes.runners.suites.results_by_test import has_failed
from lanes.runners.suites.suite_results import SuiteResults
from lanes.runners.suites.worker_environment import WorkerEnvironment

_MISSING_ADVICE = "Likely cause: a plugin or hook drops tests, or the workers do not make the same pytest calls."


class PytestRunner:
    """Starts the job's command once for each worker, and collects what the plugin streams back.

    It does more than a `SuiteRunner` can: pytest lists and runs its tests in one process, a command may call pytest
    several times, and results are shown as they arrive.
    """

    def __init__(
        self,
        launcher: Launcher,
        suite_results: SuiteResults,
        environment: WorkerEnvironment,
        job: PlannedJob,
        output: JobOutput,
        records: RecordKeeper | None,
    ) -> None:
        self._records = records
        self._is_reusing = False  # This attempt reuses the results of the test files that no change can affect.
        self._launcher = launcher
        self._suite_results = suite_results
        self._environment = environment
        self._job = job
        self._output = output
        self._collector = ResultCollector(job, output, suite_results)
        self._workers_to_start: list[int] = []
        self._collects_all = suite_results.needs_whole_inventory
        self._run_numbers = count(1)
        self._other_tools_cases: list[Case] = []
        self._hung_tests: list[HungTest] = []  # These belong to the latest attempt.
        self._absent_junit: list[str] = []  # There is a sentence for each declared JUnit file that was not written.

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        """Run the job's tests, or in a retry those that have not passed yet, and report on all of the job's tests."""
        self._is_reusing = bool(self._records and self._records.is_reusing) and supervisor.attempt == 1
        report = self._run_and_audit(supervisor)
        if self._suite_results.widen_to_whole_share(report):
            self._workers_to_start = []
            report = self._run_and_audit(supervisor)
        if self._records and (files := self._files_with_failures()):
            self._records.forget_failed(files)
        return report

    def _files_with_failures(self) -> set[str]:
        """Return the test files in which a test has failed, crashed or hung, or that could not be collected."""
        tests = {case.id for case in self._collector.cases() if case.flaky or has_failed([case])}
        for results in self._suite_results.by_call.values():
            tests |= results.interrupted
        return set(map(file_of, tests))

    def _run_and_audit(self, supervisor: Supervisor) -> AttemptReport:
        suite_results = self._suite_results
        collector = self._collector
        if not self._workers_to_start:  # This is the first attempt, or a retry after the job's `check` has failed.
            self._workers_to_start = self._every_worker()
            suite_results.by_call.clear()
            self._environment.erase_earlier_coverage(supervisor)
        for results in suite_results.by_call.values():
            for worker in self._workers_to_start:
                results.prepare_retry(worker)
        collector.is_last_attempt = supervisor.attempt > self._job.definition.retries

        junit_files = JUnitFiles(supervisor)
        folder = supervisor.paths.scratch / f"pytest-{next(self._run_numbers)}"
        records = self._records if self._is_reusing else None
        if records and (stream := records.repeat_idle_session(supervisor, suite_results.rules)):
            records = None
            workers, exits = [Worker(1, BytesIO(stream).read, bytes)], [ExitStatus(0)]
            collector.finish(workers, timed_out=[False])
        else:
            workers, exits = self._run_workers(supervisor, folder)
        if records:
            has_failed_by_itself = any(exit.code and not exit.stopped for exit in exits) or self._files_with_failures()
            if records.was_disturbed(supervisor, folder, bool(has_failed_by_itself)):
                return self._start_over(supervisor)
        if any(map(_needs_all_files, workers, exits)):
            self._collects_all = True
            shortfall = "the files of the selected tests were not enough"
            if any(has_failed(cases) for call in suite_results.by_call.values() for cases in call.cases.values()):
                # Starting again would discard that failure.
                self._output.note(f"{shortfall} for one call of pytest, which ran none, and a test failed in another")
            else:
                self._output.log.say(f"{shortfall}, so pytest now collects all files")
                if records:  # The new record only adds that all files have to be collected.
                    records.store(supervisor, folder, any(map(_has_failed_by_a_hook, workers)))
                return self._start_over(supervisor)
        findings = findings_of(FindingKind.UNTRUSTWORTHY, collector.problems)
        findings += self._judge_workers(supervisor, workers, exits)
        if records:
            has_other_failure = any(finding.kind != FindingKind.STOPPED for finding in findings)
            records.store(supervisor, folder, has_other_failure or any(map(_has_failed_by_a_hook, workers)))
        if suite_results.selection.list_only:
            return suite_results.listing_report(findings)

        findings += self._read_other_junit(supervisor, junit_files, workers)
        summary = self._write_junit(supervisor, self._other_tools_cases)
        complete = not any(exit.code for exit in exits)
        report = suite_results.report(
            supervisor.attempt, summary, findings, _MISSING_ADVICE, complete, self._hung_tests
        )
        if self._job.python and (reason := self._wrong_python(supervisor, workers)):
            # Failures on the wrong Python say nothing about the job, so they do not decide its outcome.
            stops = [finding for finding in report.findings if finding.kind == FindingKind.STOPPED]
            report.findings = [*stops, Finding(FindingKind.UNTRUSTWORTHY, reason, shown_by_tests=bool(report.failures))]
        if collector.is_last_attempt or not decide_outcome(report).retry:
            collector.announce_remaining()
        return report

    def _start_over(self, supervisor: Supervisor) -> AttemptReport:
        """Discard what the workers have reported, and run the command again within the same attempt."""
        self._workers_to_start = []
        self._collector.forget_collection()
        return self._run_and_audit(supervisor)

    def _every_worker(self) -> list[int]:
        return list(range(1, self._suite_results.rules.workers + 1))

    def _run_workers(self, supervisor: Supervisor, folder: Path) -> tuple[list[Worker], list[ExitStatus]]:
        """Start the workers, and pass their records to the collector until all have ended."""
        executor = supervisor.executor
        plugin_entry = install_plugin(folder, self._is_reusing)
        bytecode = PluginBytecode(plugin_entry / "lanes_injected", supervisor.paths.state / "plugin-bytecode")
        if executor.sees_host_files:
            bytecode.restore()
        processes = self._prepare_processes(supervisor, folder, executor.path(plugin_entry))
        executor.send(folder)
        workers = [
            Worker(number, executor.follow(folder / f"stream-{number}"), executor.follow(folder / f"stacks-{number}"))
            for number in self._workers_to_start
        ]
        try:
            exits = supervisor.execute(*processes, on_tick=lambda: self._collector.read(workers))
            self._collector.finish(workers, [exit.timed_out for exit in exits])
        except JobError:
            self._write_junit(supervisor, [])  # The results that have arrived are still evidence.
            raise
        if not self._job.definition.isolated:  # What a sandbox has written must not become code of other jobs.
            bytecode.save()
        self._hung_tests = []
        for worker, exit in zip(workers, exits, strict=True):
            if exit.timed_out or exit.stopped:
                from lanes.runners.pytest.hung_tests import save_stacks

                self._hung_tests += save_stacks(supervisor, worker, folder)
        return workers, exits

    def _prepare_processes(self, supervisor: Supervisor, folder: Path, plugin_entry: str) -> list[ProcessSpec]:
        """Write each worker's files into `folder`, and return the processes to start."""
        attempt_id = os.urandom(14).hex()
        configs = {}
        for worker in self._workers_to_start:
            configs[worker] = self._write_worker_config(supervisor, folder, worker, attempt_id)
        if self._records and self._is_reusing:
            self._records.hand_over(supervisor, folder, configs, self._collects_all)
        processes = []
        for worker, config_path in configs.items():
            process = self._launcher.launch(supervisor, worker)
            process = with_plugin(process, supervisor, plugin_entry, self._is_reusing)
            env = {"LANES_PYTEST": supervisor.executor.path(config_path)}
            processes.append(self._environment.apply(supervisor, process, worker, env))
        return processes

    def _write_worker_config(self, supervisor: Supervisor, folder: Path, worker: int, attempt_id: str) -> Path:
        """Create the worker's config and the two files that its plugin appends to, and return the config's path."""
        stream = folder / f"stream-{worker}"
        stacks = folder / f"stacks-{worker}"
        stream.touch()
        stacks.touch()
        inherited_addopts = ""
        if "PYTEST_ADDOPTS" not in self._job.definition.env:
            inherited_addopts = supervisor.base_env.get("PYTEST_ADDOPTS", "")
        by_call = self._suite_results.by_call
        config = WorkerConfig(
            rules=self._suite_results.rules,
            worker=worker,
            retry_tests={str(call): results.unproven(worker) for call, results in by_call.items()},
            list_only=self._suite_results.selection.list_only,
            collects_all=self._collects_all,
            edited_between=(self._suite_results.earlier_start, self._suite_results.started),
            may_be_empty=self._job.definition.min_tests == 0,
            needs_import_guard=any(map(is_guard_folder, supervisor.workspace_pythonpath)),
            inherited_addopts=inherited_addopts,
            attempt_id=attempt_id,
            temp=supervisor.executor.path(supervisor.paths.scratch / "tmp"),
            stream=supervisor.executor.path(stream),
            stacks=supervisor.executor.path(stacks),
        )
        path = folder / f"config-{worker}.json"
        config.write(path)
        return path

    def _judge_workers(self, supervisor: Supervisor, workers: list[Worker], exits: list[ExitStatus]) -> list[Finding]:
        """Return each worker's problem other than failed tests, and remember the workers that a retry has to start."""
        calls = self._suite_results.by_call.values()
        ran_a_part = False
        for results in calls:
            ran_a_part |= any(len(part) < len(results.inventory.tests) for part in results.division.parts)
        log = read_log_evidence(self._output.log.path)
        findings = []
        self._workers_to_start = []
        for worker, exit in zip(workers, exits, strict=True):
            exit_finding = self._launcher.judge(supervisor, exit, worker.number)
            if self._job.only_lists_tests and not worker.calls and not log.lost_plugin:
                finding = exit_finding  # No session was meant to start, and `--version` does not even load the plugin.
            else:
                finding = diagnose_worker(worker, exit, exit_finding, log, ran_a_part)
            if finding:
                findings.append(finding)
            if finding or exit.code or any(results.unproven(worker.number) for results in calls):
                self._workers_to_start.append(worker.number)
        return findings

    def _wrong_python(self, supervisor: Supervisor, workers: list[Worker]) -> str | None:
        """Return a reason if any call of pytest ran on another Python than the job's."""
        from lanes.runners.python_check import wrong_python

        interpreters = [call.started.interpreter for worker in workers for call in worker.calls.values()]
        for interpreter in dict.fromkeys(filter(None, interpreters)):
            if reason := wrong_python(self._job, supervisor.paths.project, **asdict(interpreter)):
                return reason
        return None

    def _read_other_junit(
        self, supervisor: Supervisor, junit_files: JUnitFiles, workers: list[Worker]
    ) -> list[Finding]:
        """Read the JUnit that other tools of the job wrote, and return the problems with those files.

        pytest's own reports are left out, because they would count its tests twice.
        """
        pytest_reports: set[str] = set()
        for worker in workers:
            pytest_reports.update(call.started.junit or "" for call in worker.calls.values())
        other_files = {}
        for name, path in junit_files.files().items():
            is_from_pytest = any(report.endswith(f"/{name}") for report in pytest_reports)
            if not is_from_pytest and supervisor.executor.path(path) not in pytest_reports:
                other_files[name] = path
        reports, findings = read_reports(other_files)
        if reports:
            cases = chain.from_iterable(reports.values())
            self._other_tools_cases = list(map(self._suite_results.masker.mask_case, cases))
            if self._workers_to_start:  # A retry's reports replace these, so every worker has to write its own again.
                self._workers_to_start = self._every_worker()
        # Only the first worker's report has the declared name, and a retry may not start that worker.
        if workers[0].number == 1 or self._absent_junit:
            self._absent_junit = junit_files.absent
        if not any(worker.calls for worker in workers):  # pytest never started, as in a Nox session that skips.
            return findings
        return [*findings_of(FindingKind.MISSING_EVIDENCE, self._absent_junit), *findings]

    def _write_junit(self, supervisor: Supervisor, other_cases: list[Case]) -> Summary:
        cases = chain(self._collector.cases(), other_cases)
        return write_cases(cases, supervisor.paths.folder / "junit.xml", job=self._job.id, label=self._job.label)


def _needs_all_files(worker: Worker, exit: ExitStatus) -> bool:
    """Return whether the worker left test files out, and then did not confirm that the others are enough."""
    if exit.timed_out or exit.stopped or exit.quit_debugger:
        return False
    return any(call.is_restricted and call.pending is None for call in worker.calls.values())


def _has_failed_by_a_hook(worker: Worker) -> bool:
    return any(call.ended and call.ended.failed_by_a_hook for call in worker.calls.values())
