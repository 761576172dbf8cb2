"""Finishes a run from its journal. The caller holds the run's lock."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.journal import Journal, JournalState, Reported, read_journal
from lanes.errors import UsageError
from lanes.executors.docker.client.socket_client import has_containers
from lanes.publish.upload import publish_reports
from lanes.report.write_reports import write_reports
from lanes.results import LOG, JobResult, RunResult
from lanes.run_dir import JOURNAL, changed_after, is_reported, left_out_of_manifest, read_result, record_contents
from lanes.system.filesystem import remove_drafts, remove_tree
from lanes.system.manifest import list_tree
from lanes.teardown.private_run_dir import discard_if_private
from lanes.teardown.recovery.recover_job import RecoveryTeardown
from lanes.teardown.recovery.recovery_context import RecoveryContext
from lanes.teardown.steps import CLOSING_STEPS, EVIDENCE_STEPS, take_steps


def recover(folder: Path, later: bool = False) -> RecoveryContext | None:
    """None if the run had nothing on record. The journal stays for as long as a repeat has something to do."""
    journal_state = read_journal(folder)
    if journal_state is None:
        (folder / JOURNAL).unlink(missing_ok=True)
        return None
    result = _result(folder, journal_state, ended=(folder / JOURNAL).stat().st_mtime if later else time.time())
    foreign = _added_to_finished_jobs(folder, journal_state) if later else set()
    doubtful = _added_to_unfinished_jobs(folder, journal_state, result.jobs) if later else set()
    with _remains(folder, journal_state, later) as run:
        _finish_jobs(run, [RecoveryTeardown(run, job) for job in result.jobs if job.id in journal_state.began])
        with run.step(result.notes):
            remove_tree(Path(journal_state.opened.spares))
        _report(run, result)
    record_contents(folder, (job.dir for job in result.jobs), without=foreign, doubtful=doubtful)
    if run.all_checked and not journal_state.resources and is_reported(folder):
        (folder / JOURNAL).unlink()
    discard_if_private(folder, run.root)
    return run


def recover_lost_job(folder: Path, result: JobResult) -> JobResult:
    """Does the teardown of one job of a live run, whose slot has died. A result that is on record stands."""
    if journal_state := read_journal(folder):
        result = journal_state.finished.get(result.id, result)
        with _remains(folder, journal_state, later=False) as run:
            _tear_down([RecoveryTeardown(run, result)])
    return result


@contextmanager
def _remains(folder: Path, journal_state: JournalState, later: bool) -> Iterator[RecoveryContext]:
    with (folder / JOURNAL).open("ab") as journal:
        yield RecoveryContext(folder, journal_state, Journal(journal.fileno()), later)


def _added_to_finished_jobs(folder: Path, journal_state: JournalState) -> set[str]:
    """Return the files that somebody has put in the folders of finished jobs since the run's last record."""
    finished = tuple(f"{job.dir}/" for job in journal_state.finished.values())
    paths = [path for path in list_tree(folder) if path.startswith(finished)]
    # An earlier teardown has added records, so what it found is known only from its manifest.
    return changed_after(folder, paths, (folder / JOURNAL).stat().st_mtime) | left_out_of_manifest(folder, paths)


def _added_to_unfinished_jobs(folder: Path, journal_state: JournalState, jobs: list[JobResult]) -> set[str]:
    """Return the files that came after a job's last sign of life. The job may have written them, or the user."""
    found = set()
    for job in jobs:
        if job.id not in journal_state.finished:
            signs = (folder / JOURNAL, folder / job.dir / LOG)
            last_sign = max(path.stat().st_ctime for path in signs if path.exists())
            found |= changed_after(folder, (f"{job.dir}/{path}" for path in list_tree(folder / job.dir)), last_sign)
    return found


def _result(folder: Path, journal_state: JournalState, ended: float) -> RunResult:
    with suppress(UsageError):
        written = read_result(folder)
        # Only a stopped run reports early. A full disk may have kept the last records out of the journal.
        if journal_state.reported or not written.signal:
            journal_state.finished = {job.id: job for job in written.jobs}
            return written
    run = journal_state.opened.run
    jobs = [journal_state.finished.get(job.id) or _as_killed(job, journal_state.began.get(job.id)) for job in run.jobs]
    run = replace(run, jobs=jobs, seconds=round(max(0, ended - run.started), 3))
    if os.getppid() == journal_state.opened.pid:  # it is alive, and waits for this guardian before it shows its error
        return replace(run, problems=[*run.problems, "The run was cut short by the error that the console shows."])
    return replace(run, signal=signal.SIGKILL)


def _as_killed(job: JobResult, started: float | None) -> JobResult:
    return replace(job, reason="Lanes was killed while it ran", started=started, attempts=1) if started else job


def _finish_jobs(run: RecoveryContext, jobs: list[RecoveryTeardown]) -> None:
    used_docker = any(resource.kind != "folder" for resource in run.journal_state.resources)
    lost = [job for job in jobs if not job.finished]
    if jobs and (used_docker or has_containers(run.id)):
        last = max(lost or jobs, key=lambda job: job.result.started or 0)
        last.removes_strays = True
        jobs.sort(key=lambda job: job is last)  # by its turn, every job's own containers are gone
    _tear_down(jobs)


def _tear_down(jobs: list[RecoveryTeardown]) -> None:
    take_steps((*EVIDENCE_STEPS, *CLOSING_STEPS), jobs)
    for job in jobs:
        job.record_result()


def _report(run: RecoveryContext, result: RunResult) -> None:
    with run.step(result.notes):
        remove_drafts(run.folder)
    write_reports(result, run.folder)
    if not is_reported(run.folder):
        run.problems.append(f"{result.problems[-1]}. Once there is room, run: lanes teardown {run.folder}")
        return
    if run.all_checked:
        run.journal.note(Reported())
    if run.all_checked and (target := run.journal_state.opened.publish):
        known = len(result.problems)
        with run.step(result.problems):
            publish_reports(target, run.root, run.folder, run.id)
        if len(result.problems) > known:
            write_reports(result, run.folder)
