"""Installs the coverage hook in a job, and then writes the job's record and judges its thresholds."""

import json
import os
import shutil
from pathlib import Path

from lanes import injected
from lanes.combined_coverage import session_thresholds
from lanes.combined_coverage.checkout_files import CheckoutFiles
from lanes.combined_coverage.hook_reports import HookReports
from lanes.combined_coverage.job_part import JobPart
from lanes.combined_coverage.record import Record, Threshold, UnusableCoverage, write_record
from lanes.combined_coverage.written_data_files import WrittenDataFiles
from lanes.engine.job_errors import override_outcome
from lanes.engine.supervisor import Supervisor
from lanes.injected import coverage_hook
from lanes.injected.install_sitecustomize import install_as_sitecustomize
from lanes.outcome import FindingKind
from lanes.plan.sharing.coverage_files import CoverageUse, settings_file
from lanes.results import PASSING

_UNFINISHED = (
    "a process ended while coverage.py was measuring it, and saved no data. "
    "For a process that is ended by a signal, turn on coverage.py's 'sigterm' setting"
)


class JobCoverage:
    """The coverage of one job.

    `run_threshold` is None without the `coverage` key, and 0 if that has no threshold. `use` is what the job's commands
    show of their use of coverage.py.
    """

    def __init__(
        self, supervisor: Supervisor, part: JobPart, run_threshold: float | None, use: CoverageUse | None
    ) -> None:
        self._supervisor = supervisor
        self._output = supervisor.output
        self._part = part
        self._run_threshold = run_threshold
        self._hook = supervisor.paths.scratch / coverage_hook.HOOK_FOLDER
        self._folder = self._hook.parent
        self._job_root = supervisor.executor.path(supervisor.workspace.root)
        if not supervisor.job.definition.container:
            self._job_root = os.path.realpath(self._job_root)  # coverage.py resolves links too.
        self._data_files = None
        if run_threshold is not None and use and (use.measures or use.appends):
            self._data_files = WrittenDataFiles(supervisor, use, self._job_root)

    def install_hook(self) -> None:
        """Make every Python process of the job load the hook."""
        (self._hook / coverage_hook.REPORTS).mkdir(parents=True)
        (self._folder / "pyvenv.cfg").touch()  # coverage.py does not measure what lies below such a file.
        install_as_sitecustomize("coverage_hook", self._hook)
        for name in coverage_hook.PATCHES:
            shutil.copyfile(Path(injected.__file__).with_name(f"{name}.py"), self._hook / f"{name}.py")
        default_settings = settings_file(self._supervisor.paths.project)
        run_settings = os.environ.get("COVERAGE_RCFILE") or (default_settings and default_settings.name)
        settings = {
            "job_has_a_part": bool(self._part.narrowed_by) or self._part.is_shard,
            "has_workers": self._part.has_workers,
            "has_retries": self._part.has_partial_retries,
            "reuses_results": self._part.reuses_results,
            "run_threshold": self._run_threshold or 0,
            "run_settings": os.path.join(self._job_root, run_settings) if run_settings else "",
        }
        (self._hook / coverage_hook.SETTINGS).write_text(json.dumps(settings), "utf-8")
        executor = self._supervisor.executor
        executor.send(self._folder)
        self._supervisor.hook_folders.append(executor.path(self._hook))

    def finish(self) -> None:
        """Judge the thresholds that the hook has handed over, and write the record. The job's processes have ended."""
        folder = self._hook / coverage_hook.REPORTS
        self._supervisor.executor.fetch(folder)
        reports = HookReports(folder)
        record = Record(thresholds=self._settle_thresholds(reports))
        if self._run_threshold is not None:
            self._add_data(record, reports)
        # A shard that has measured needs a record even without a threshold, to show that it did not reach one.
        if record != Record() or (self._part.is_shard and reports.has_measured):
            write_record(self._supervisor.paths.folder, record)
            self._output.result.coverage_records = 1

    def _settle_thresholds(self, reports: HookReports) -> list[Threshold]:
        """Judge the thresholds, or say why they are not judged. Return those that are left for the merge."""
        by_worker = reports.thresholds_by_worker()
        if self._part.narrowed_by:
            for thresholds in by_worker.values():
                for threshold in thresholds:
                    self._output.note(
                        f"its coverage threshold of {threshold.fail_under:g}% was not judged, "
                        f"because {self._part.narrowed_by} ran only some tests"
                    )
            return []
        if self._output.result.outcome not in PASSING:
            if not self._output.result.explained_by_tests:
                for total, fail_under in reports.missed_thresholds():
                    self._output.note(session_thresholds.missed_note(total, fail_under))
            return []
        outside_workers = by_worker.pop(0, [])
        parts = [by_worker.get(worker, []) for worker in sorted(reports.measuring_workers | by_worker.keys())]
        try:
            thresholds = session_thresholds.join(parts, "workers") + outside_workers
        except UnusableCoverage as error:
            override_outcome(self._output, FindingKind.MISSING_EVIDENCE, str(error))
            return []
        if self._part.is_shard:
            for threshold in thresholds:
                self._output.note(session_thresholds.left_to_merge_note(threshold))
            return thresholds
        finding, notes = session_thresholds.judge(thresholds, "workers")
        if finding:
            override_outcome(self._output, finding.kind, finding.reason)
        for note in notes:
            self._output.note(note)
        return []

    def _add_data(self, record: Record, reports: HookReports) -> None:
        measured = reports.measured_files()
        if reports.has_unfinished_measurement:
            record.incomplete = _UNFINISHED
        elif self._data_files and not reports.has_measured:
            try:
                measured = self._data_files.read()
            except UnusableCoverage as error:
                record.incomplete = str(error)
        checkout = CheckoutFiles(self._supervisor.paths.project, self._job_root)
        record.files, record.left_out = checkout.map(measured)
