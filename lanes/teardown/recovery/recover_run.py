"""Finishes a run from its journal. The caller holds the run's lock."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.journal import Account, Journal, Reported, read_journal
from lanes.errors import UsageError
from lanes.executors.docker.client.socket_client import has_containers
from lanes.publish.upload import publish_reports
from lanes.report.write_reports import write_reports
from lanes.results import LOG, JobResult, RunResult
from lanes.run_dir import JOURNAL, changed_after, is_reported, left_out_of_manifest, read_result, record_contents
from lanes.system.filesystem import remove_drafts, remove_tree
from lanes.system.manifest import list_tree
from lanes.teardown.private_run_dir import discard_if_private
from lanes.teardown.recovery.recover_job import JobTeardown
from lanes.teardown.recovery.recovery_context import Remains
from lanes.teardown.steps import CLOSING_STEPS, EVIDENCE_STEPS, take_steps


def recover(folder: Path, later: bool = False) -> Remains | None:
    """None if the run had nothing on record. The journal stays for as long as a repeat has something to do."""
    account = read_journal(folder)
    if account is None:
        (folder / JOURNAL).unlink(missing_ok=True)
        return None
    result = _result(folder, account, ended=(folder / JOURNAL).stat().st_mtime if later else time.time())
    foreign = _added_to_finished_jobs(folder, account) if later else set()
    doubtful = _added_to_unfinished_jobs(folder, account, result.jobs) if later else set()
    with _remains(folder, account, later) as run:
        _finish_jobs(run, [JobTeardown(run, job) for job in result.jobs if job.id in account.began])
        with run.step(result.notes):
            remove_tree(Path(account.opened.spares))
        _report(run, result)
    record_contents(folder, (job.dir for job in result.jobs), without=foreign, doubtful=doubtful)
    if run.all_checked and not account.resources and is_reported(folder):
        (folder / JOURNAL).unlink()
    discard_if_private(folder, run.root)
    return run


def salvage(folder: Path, result: JobResult) -> JobResult:
    """Does the teardown of one job of a live run, whose slot has died. A result that is on record stands."""
    if account := read_journal(folder):
        result = account.finished.get(result.id, result)
        with _remains(folder, account, later=False) as run:
            _tear_down([JobTeardown(run, result)])
    return result


@contextmanager
def _remains(folder: Path, account: Account, later: bool) -> Iterator[Remains]:
    with (folder / JOURNAL).open("ab") as journal:
        yield Remains(folder, account, Journal(journal.fileno()), later)


def _added_to_finished_jobs(folder: Path, account: Account) -> set[str]:
    """Return the files that somebody has put in the folders of finished jobs since the run's last record."""
    finished = tuple(f"{job.dir}/" for job in account.finished.values())
    paths = [path for path in list_tree(folder) if path.startswith(finished)]
    # An earlier teardown has added records, so what it found is known only from its manifest.
    return changed_after(folder, paths, (folder / JOURNAL).stat().st_mtime) | left_out_of_manifest(folder, paths)


def _added_to_unfinished_jobs(folder: Path, account: Account, jobs: list[JobResult]) -> set[str]:
    """Return the files that came after a job's last sign of life. The job may have written them, or the user."""
    found = set()
    for job in jobs:
        if job.id not in account.finished:
            signs = (folder / JOURNAL, folder / job.dir / LOG)
            last_sign = max(path.stat().st_ctime for path in signs if path.exists())
            found |= changed_after(folder, (f"{job.dir}/{path}" for path in list_tree(folder / job.dir)), last_sign)
    return found


def _result(folder: Path, account: Account, ended: float) -> RunResult:
    with suppress(UsageError):
        written = read_result(folder)
        # Only a stopped run reports early. A full disk may have kept the last records out of the journal.
        if account.reported or not written.signal:
            account.finished = {job.id: job for job in written.jobs}
            return written
    run = account.opened.run
    jobs = [account.finished.get(job.id) or _as_killed(job, account.began.get(job.id)) for job in run.jobs]
    run = replace(run, jobs=jobs, seconds=round(max(0, ended - run.started), 3))
    if os.getppid() == account.opened.pid:  # it is alive, and waits for this guardian before it shows its error
        return replace(run, problems=[*run.problems, "The run was cut short by the error that the console shows."])
    return replace(run, signal=signal.SIGKILL)


def _as_killed(job: JobResult, started: float | None) -> JobResult:
    return replace(job, reason="Lanes was killed while it ran", started=started, attempts=1) if started else job


def _finish_jobs(run: Remains, jobs: list[JobTeardown]) -> None:
    used_docker = any(resource.kind != "folder" for resource in run.account.resources)
    lost = [job for job in jobs if not job.finished]
    if jobs and (used_docker or has_containers(run.id)):
        last = max(lost or jobs, key=lambda job: job.result.started or 0)
        last.removes_strays = True
        jobs.sort(key=lambda job: job is last)  # by its turn, every job's own containers are gone
    _tear_down(jobs)


def _tear_down(jobs: list[JobTeardown]) -> None:
    take_steps((*EVIDENCE_STEPS, *CLOSING_STEPS), jobs)
    for job in jobs:
        job.record_result()


def _report(run: Remains, result: RunResult) -> None:
    with run.step(result.notes):
        remove_drafts(run.folder)
    write_reports(result, run.folder)
    if not is_reported(run.folder):
        run.problems.append(f"{result.problems[-1]}. Once there is room, run: lanes teardown {run.folder}")
        return
    if run.all_checked:
        run.journal.note(Reported())
    if run.all_checked and (target := run.account.opened.publish):
        known = len(result.problems)
        with run.step(result.problems):
            publish_reports(target, run.root, run.folder, run.id)
        if len(result.problems) > known:
            write_reports(result, run.folder)
