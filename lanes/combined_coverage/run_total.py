"""Combines the coverage records of a run or a merge, and enters the total and its verdict in the run's result."""

import glob
from collections.abc import Callable
from functools import cache
from pathlib import Path

from lanes.combined_coverage.record import MeasuredFile, UnusableCoverage, read_records
from lanes.extras import describe_missing_extra
from lanes.results import PASSING, Coverage, JobResult, RunResult
from lanes.run_dir import COVERAGE_DATA, COVERAGE_XML
from lanes.run_outcome import counts_against
from lanes.secrets.masker import MASK, Masker
from lanes.text import list_briefly, without_full_stop

_MASK = MASK.decode()
_NO_DATA = "no job measured any file of the project. Run the tests with `coverage run` or `pytest --cov`"


def add_total(run: RunResult, run_folder: Path, root: Path, partial: str, masker: Masker) -> None:
    """Fill in `run.coverage`, and write `coverage.xml`. `root` is the project's folder.

    `partial` says why the run is not a whole one, or is empty. A whole run with a threshold gets a problem if the total
    cannot be trusted. Any other run gets a note.
    """
    threshold = run.scope.coverage_threshold or 0
    partial = partial or _cut_short(run)
    faults: list[str] = []
    jobs = _read_jobs(run, run_folder, faults, cache(lambda name: _unmasked_name(name, root, masker)))
    try:
        if jobs:
            _report(run, run_folder, root, jobs)
        if run.coverage is None and not faults and not partial:
            faults.append(_NO_DATA)
    except UnusableCoverage as error:
        faults.append(str(error))
    if run.coverage and masker:
        _remove_secrets(run.coverage, run_folder, masker)
    if run.coverage is None:
        for name in (COVERAGE_DATA, COVERAGE_XML):
            (run_folder / name).unlink(missing_ok=True)
        if threshold and partial:
            run.notes.append(f"The coverage threshold of {threshold:g}% was not judged, because {partial}.")
    elif partial or faults:
        run.coverage.partial = partial or "some of its data is lost"
        run.coverage.verdict = "not judged"
    for fault in map(without_full_stop, map(masker.mask_text, faults)):
        if threshold and not partial:
            run.problems.append(f"The coverage threshold of {threshold:g}% cannot be judged: {fault}.")
        else:
            run.notes.append(f"Coverage: {fault}.")


def _remove_secrets(coverage: Coverage, run_folder: Path, masker: Masker) -> None:
    """Mask secrets in the measured paths. Remove the data file if it has one, as masking would ruin it."""
    for file in coverage.files:
        file.path = masker.mask_text(file.path)
    report = run_folder / COVERAGE_XML
    report.write_bytes(masker.mask(report.read_bytes()))
    data = (run_folder / COVERAGE_DATA).read_bytes()
    if masker.mask(data) != data:
        (run_folder / COVERAGE_DATA).unlink()


def _cut_short(run: RunResult) -> str:
    """Return why a run that is red in any case may lack data, or "" if it is green or has all of its data."""
    if run.signal:
        return "the run was stopped"
    without_all_data = []
    for job in filter(counts_against, run.jobs):
        if job.coverage_records or job.tests.total or job.outcome != "failed":
            without_all_data.append(job.id)
    return f"{list_briefly(without_all_data, 3)} did not pass" if without_all_data else ""


def _unmasked_name(name: str, root: Path, masker: Masker) -> str:
    """Return the name of the file that a record means. A secret such as a user's name may be masked in the record."""
    if _MASK not in name:
        return name
    candidates = glob.glob("*".join(map(glob.escape, name.split(_MASK))), root_dir=root)
    matches = [candidate for candidate in candidates if masker.mask_text(candidate) == name]
    return matches[0] if len(matches) == 1 else name


def _read_jobs(
    run: RunResult, run_folder: Path, faults: list[str], unmasked: Callable[[str], str]
) -> dict[str, dict[str, MeasuredFile]]:
    """Return the measured files of each job that has any. Add to `faults` for each job whose data is lost."""
    jobs: dict[str, dict[str, MeasuredFile]] = {}
    left_out: set[str] = set()
    for job in run.jobs:
        try:
            records = read_records(run_folder / job.dir, job.coverage_records)
        except UnusableCoverage as error:
            faults.append(_lost(job, str(error)))
            continue
        for record in records:
            left_out.update(record.left_out)
            if record.incomplete and job.outcome in PASSING:
                faults.append(_lost(job, record.incomplete))
            for name, file in record.files.items():
                jobs.setdefault(job.id, {}).setdefault(unmasked(name), MeasuredFile(checksum=file.checksum)).add(file)
    if left_out:
        run.notes.append(
            f"The coverage leaves out what was measured in {list_briefly(sorted(left_out))}: "
            "the checkout lacks that code, or has another version of it."
        )
    return jobs


def _lost(job: JobResult, cause: str) -> str:
    return f"data of {job.id} is missing, because {cause}"


def _report(run: RunResult, run_folder: Path, root: Path, jobs: dict[str, dict[str, MeasuredFile]]) -> None:
    if run.merged is not None and (problem := describe_missing_extra("coverage")):  # A merge has had no preflight.
        raise UnusableCoverage(problem)
    from lanes.combined_coverage.project_report import SourcesDiffer, make_report

    try:
        run.coverage = make_report(root, jobs, run_folder, run.scope.coverage_threshold or 0)
    except SourcesDiffer as names:
        raise UnusableCoverage(_explain_other_sources(run, root, str(names))) from None


def _explain_other_sources(run: RunResult, root: Path, names: str) -> str:
    if _MASK in names:
        return f"a secret was masked in the names of these source files, so they cannot be found: {names}"
    if run.merged is not None:
        commit = f" at commit {run.scope.commit[:12]}" if run.scope.commit else ""
        return (
            f"the merge needs the project's source files, and these are missing or different in {root}: {names}. "
            f"Run `lanes merge` in a checkout of the project{commit}. If a build generates those files, "
            "repeat it in a job that comes `after` the tests, which runs at the merge"
        )
    if cached := [job.id for job in run.jobs if job.outcome == "cached" and job.coverage_records]:
        return (
            f"source files changed during the run, or since the cached pass of {list_briefly(cached, 3)}: {names}. "
            "The 'inputs' of a cached job must have every file that it measures"
        )
    return f"source files changed during the run: {names}"
