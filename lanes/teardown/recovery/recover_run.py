"""Recovers a killed run, or one job whose slot was killed, from the journal. The caller holds the journal's lock."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.journal import JournalState, Reported, read_journal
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
from lanes.teardown.recovery.recover_trials import finish_repeated_job, started_trials
from lanes.teardown.recovery.recovery_context import RecoveryContext
from lanes.teardown.steps import ALL_STEPS, run_steps


def recover(folder: Path, is_late: bool = False) -> RecoveryContext | None:
    """Tear down a killed run's jobs and write its reports.

    Return the recovery's notes and problems, or None if the journal is empty. `is_late` means that a later command such
    as `lanes teardown` calls this, and not the run itself. The journal is deleted only when nothing is left for another
    recovery to do.
    """
    journal_state = read_journal(folder)
    if journal_state is None:
        (folder / JOURNAL).unlink(missing_ok=True)
        return None
    ended = (folder / JOURNAL).stat().st_mtime if is_late else time.time()
    result = _run_result(folder, journal_state, ended)
    # The user may have put files into the folder since the run died. The next run with `--out` must not delete those.
    foreign: set[str] = set()
    doubtful: set[str] = set()
    if is_late:
        foreign = _added_to_finished_jobs(folder, journal_state)
        doubtful = _added_to_unfinished_jobs(folder, journal_state, result.jobs)
    with _open_recovery(folder, journal_state, is_late) as run:
        trials = started_trials(journal_state)
        # A job with trials has begun as a whole only for its cache look-up, which had ended before the first trial.
        started_jobs = [job for job in result.jobs if job.id in journal_state.began and job.id not in trials]
        for by_number in trials.values():
            started_jobs += by_number.values()
        _tear_down_whole_run(run, started_jobs)
        for index, job in enumerate(result.jobs):
            if job.id in trials:
                result.jobs[index] = finish_repeated_job(run, job, trials[job.id])
        with run.reporting_failure(result.notes):
            remove_tree(Path(journal_state.opened.spares))
            remove_drafts(run.root / ".lanes")  # Only the jobs' durations are written there, and a run can lose those.
        _write_and_publish_reports(run, result)
    record_contents(folder, (job.dir for job in result.jobs), without=foreign, doubtful=doubtful)
    if run.all_checked and not journal_state.resources and is_reported(folder):
        (folder / JOURNAL).unlink()
    discard_if_private(folder, run.root)
    return run


def recover_lost_job(folder: Path, result: JobResult) -> JobResult:
    """Tear down one job of a live run after the job's slot has died, and return the job's result.

    If the journal already has a result for the job, that result replaces `result`.
    """
    if journal_state := read_journal(folder):
        result = journal_state.finished.get(result.id, result)
        with _open_recovery(folder, journal_state, is_late=False) as run:
            _tear_down([RecoveryTeardown(run, result)])
    return result


@contextmanager
def _open_recovery(folder: Path, journal_state: JournalState, is_late: bool) -> Iterator[RecoveryContext]:
    with (folder / JOURNAL).open("ab") as journal:
        yield RecoveryContext(folder, journal_state, journal.fileno(), is_late)


def _added_to_finished_jobs(folder: Path, journal_state: JournalState) -> set[str]:
    """Return the files that somebody has put in the folders of finished jobs since the journal was last written."""
    job_folders = tuple(f"{job.dir}/" for job in journal_state.finished.values())
    paths = [path for path in list_tree(folder) if path.startswith(job_folders)]
    added = changed_after(folder, paths, (folder / JOURNAL).stat().st_mtime)
    # An earlier recovery may have appended to the journal, so that the files added before it no longer look new. That
    # recovery left them out of the run folder's manifest.
    return added | left_out_of_manifest(folder, paths)


def _added_to_unfinished_jobs(folder: Path, journal_state: JournalState, jobs: list[JobResult]) -> set[str]:
    """Return the files in unfinished jobs' folders that changed after the last write to the journal or the log.

    Either the job or the user may have written them.
    """
    added = set()
    for job in jobs:
        if job.id in journal_state.finished:
            continue
        activity_files = (folder / JOURNAL, folder / job.dir / LOG, *(folder / job.dir).glob(f"trials/*/{LOG}"))
        last_activity = max(path.stat().st_ctime for path in activity_files if path.exists())
        paths = [f"{job.dir}/{path}" for path in list_tree(folder / job.dir)]
        added |= changed_after(folder, paths, last_activity)
    return added


def _run_result(folder: Path, journal_state: JournalState, ended: float) -> RunResult:
    """Return the run's result: its final `result.json` if it wrote one, and otherwise one built from the journal."""
    with suppress(UsageError):
        written = read_result(folder)
        # Prefer result.json to the journal, which may be cut short if the disk filled up. The exception is a run
        # stopped by a signal: it writes a provisional result.json before teardown ends.
        if journal_state.reported or not written.signal:
            journal_state.finished |= {job.id: job for job in written.jobs}
            return written
    run = journal_state.opened.run
    jobs = [journal_state.last_known_result(job) for job in run.jobs]
    run = replace(run, jobs=jobs, seconds=round(max(0, ended - run.started), 3))
    if os.getppid() == journal_state.opened.pid:
        # The main process was not killed. It has failed, and waits for this guardian before it shows its error.
        return replace(run, problems=[*run.problems, "The run was cut short by the error that the console shows."])
    return replace(run, signal=signal.SIGKILL)


def _tear_down_whole_run(run: RecoveryContext, started_jobs: list[JobResult]) -> None:
    """Tear down the jobs, and remove the containers that their tests have leaked.

    Any job may have leaked a container. The containers' logs go to the folder of the unfinished job that started last,
    or of the job that started last if all have finished.
    """
    jobs = [RecoveryTeardown(run, result) for result in started_jobs]
    if jobs and (run.has_docker_resources or has_containers(run.id)):
        unfinished = [job for job in jobs if not job.finished]
        last = max(unfinished or jobs, key=lambda job: job.result.started or 0)
        last.removes_leaked_containers = True
        # That job goes last, so that the other jobs' own containers are gone and are not mistaken for leaked ones.
        jobs.sort(key=lambda job: job is last)
    _tear_down(jobs)


def _tear_down(jobs: list[RecoveryTeardown]) -> None:
    """Run every teardown step for the jobs, and write their results to the journal."""
    run_steps(ALL_STEPS, jobs)
    for job in jobs:
        job.record_result()


def _write_and_publish_reports(run: RecoveryContext, result: RunResult) -> None:
    """Write the run's reports, and publish them if every job's files have been checked for secrets."""
    with run.reporting_failure(result.notes):
        remove_drafts(run.folder)
    write_reports(result, run.folder, run.masker)
    if not is_reported(run.folder):
        run.problems.append(f"{result.problems[-1]}. Once there is room, run: lanes teardown {run.folder}")
        return
    if not run.all_checked:
        return
    run.journal.try_write(Reported())
    if target := run.journal_state.opened.publish:
        problem_count = len(result.problems)
        with run.reporting_failure(result.problems):
            publish_reports(target, run.root, run.folder, run.id)
        if len(result.problems) > problem_count:
            write_reports(result, run.folder, run.masker)  # The local reports must show that the upload failed.
