"""Finishes a run from its journal. The caller holds the run's lock."""

import time
from pathlib import Path

from msgspec.structs import replace

from lanes.engine.journal import Account, read_journal
from lanes.report.files import write_reports
from lanes.results import JobResult
from lanes.runs import JOURNAL
from lanes.system.files import remove_tree

SIGKILL = 9


def recover(folder: Path) -> None:
    if account := read_journal(folder):
        run = account.opened.run
        run.jobs = [_result(account, job) for job in run.jobs]
        run.signal, run.seconds = SIGKILL, round(time.time() - run.started, 3)
        for resource in reversed(account.resources):
            remove_tree(Path(resource.name))
        if not account.reported:
            write_reports(run, folder)
    (folder / JOURNAL).unlink()


def salvage(folder: Path, result: JobResult) -> None:
    """Does the teardown of one job of a live run, whose slot has died. Its processes are already gone."""
    account = read_journal(folder)
    for resource in reversed(account.resources if account else {}):
        if resource.job == result.id:
            remove_tree(Path(resource.name))


def _result(account: Account, job: JobResult) -> JobResult:
    if job.id in account.began and job.id not in account.finished:
        return replace(job, reason="Lanes was killed while it ran", started=account.began[job.id], attempts=1)
    return account.finished.get(job.id, job)
