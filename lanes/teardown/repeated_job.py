"""Fills the folder of a repeated job whose trials have ended, so that it can be read like that of any other job.

The job's tests are those of all trials. Its artifacts, coverage data and suite record are those of one trial.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from lanes.combined_coverage.record import RECORD as COVERAGE_RECORD
from lanes.engine.mask_files import MASKED_ARTIFACTS
from lanes.engine.trial_verdict import is_completed
from lanes.junit.reader import Unreadable, read_cases
from lanes.junit.repeated_cases import RepeatedCases
from lanes.junit.writer import write_cases
from lanes.results import GREEN, MAX_TEST_RATES, Audit, HungTest, JobResult
from lanes.runners.suites.suite_record import read_record, write_record
from lanes.system.filesystem import remove_tree


def gather_evidence(job: JobResult, trials: Mapping[int, JobResult], run_folder: Path) -> None:
    """Write the files of the job's own folder, and complete the job's result. `trials` are by number.

    Evidence that cannot be read or written becomes a problem, which fails the run.
    """
    chosen = job.representative_trial()
    assert chosen
    trial = trials[chosen.number]
    job.min_tests = trial.min_tests
    job.received = trial.received
    job.notified = trial.notified
    job.posargs = trial.posargs
    job.rerun = trial.rerun
    try:
        _adopt_files(job, trial, run_folder)
        _combine_tests(job, trials, run_folder)
    except (OSError, Unreadable) as error:
        job.problems.append(f"The evidence of the trials of {job.id} could not be combined: {error}")
    job.tests.deselected = trial.tests.deselected
    if job.outcome not in GREEN:
        _add_audits_and_hangs(job, trials)


def _adopt_files(job: JobResult, trial: JobResult, run_folder: Path) -> None:
    """Give the job the artifacts, the coverage data and the suite record of one of its trials."""
    source = run_folder / trial.dir
    target = run_folder / job.dir
    target.mkdir(parents=True, exist_ok=True)
    for name in ("artifacts", MASKED_ARTIFACTS, COVERAGE_RECORD):
        remove_tree(target / name)  # Crash recovery may find that this was begun before.
        if (source / name).is_symlink():
            continue
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name, symlinks=True, copy_function=_link_or_copy)
        elif (source / name).is_file():
            shutil.copyfile(source / name, target / name)
    job.artifacts = trial.artifacts
    job.coverage_records = trial.coverage_records
    if record := read_record(source):
        for call in record.calls:  # Other trials may have failed in other tests, so `--failed` must run all of them.
            call.unproven = None
            call.failed = []
        write_record(target, record)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _combine_tests(job: JobResult, trials: Mapping[int, JobResult], run_folder: Path) -> None:
    """Write the job's `junit.xml`, and put its tests into the job's result.

    What an inconclusive trial has recorded counts against no test, unless the job is red and has no other trial.
    """
    with_tests = {number: trial for number, trial in sorted(trials.items()) if trial.tests.total}
    counted = {number: trial for number, trial in with_tests.items() if is_completed(trial) or trial.outcome == "error"}
    cases = RepeatedCases()
    for number, trial in (counted or with_tests).items():
        report = run_folder / trial.dir / "junit.xml"
        if job.outcome in GREEN or report.exists():  # Recovery withholds a report that it cannot check for secrets.
            cases.add_trial(number, read_cases(report))
    combined = list(cases.cases(excuses_failures=job.outcome in GREEN))
    if not combined:
        return
    summary = write_cases(combined, run_folder / job.dir / "junit.xml", job=job.id, label="")
    job.tests = summary.counts
    job.failures = summary.failures
    job.flaky_tests = summary.flaky_tests
    if counted and not job.rule_rates:
        job.rule_rates = cases.failing_rates()[:MAX_TEST_RATES]


def _add_audits_and_hangs(job: JobResult, trials: Mapping[int, JobResult]) -> None:
    """Give a red job the tests that hung in a trial, or that did not run exactly once in it."""
    missing = set()
    duplicated = set()
    hung: dict[str, HungTest] = {}
    for _, trial in sorted(trials.items()):
        missing.update(trial.audit.missing)
        duplicated.update(trial.audit.duplicated)
        for test in trial.hung_tests:
            dump = test.dump and f"{trial.dir.removeprefix(f'{job.dir}/')}/{test.dump}"
            hung.setdefault(test.id, replace(test, dump=dump))
    job.audit = Audit(missing=sorted(missing), duplicated=sorted(duplicated))
    job.hung_tests = list(hung.values())
