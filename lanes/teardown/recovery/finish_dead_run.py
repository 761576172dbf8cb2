"""Starts crash recovery from a later command, such as `lanes teardown`, after making sure that the run is dead."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from lanes.engine.journal import Opened, read_journal
from lanes.errors import UsageError
from lanes.run_dir import JOURNAL
from lanes.system.filesystem import try_lock
from lanes.teardown.private_run_dir import private_runs
from lanes.teardown.recovery.recover_run import recover
from lanes.teardown.recovery.recovery_context import RecoveryContext

_MAX_WAIT_SECONDS = 180  # The time to wait for a killed run's slots and guardian to finish their own teardown.


class RunStillLiveError(UsageError):
    """The run has not ended, so no other process may tear it down."""


def finish_dead_run(folder: Path) -> RecoveryContext | None:
    """Finish a dead run's teardown. Return the recovery's notes and problems, or None if there was nothing to do.

    Raises `RunStillLiveError` if the run's main process is alive, or if the run's other processes still hold the
    journal's lock after three minutes.
    """
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while opened := _read_opening_record(folder):
        _refuse_a_copy(folder, opened)
        if (lock := try_lock(folder / JOURNAL)) is not None:
            try:
                return recover(folder, is_late=True)
            finally:
                os.close(lock)
        if _is_main_process_running(opened) or time.monotonic() > deadline:
            raise RunStillLiveError(
                f"The run {opened.run.id} is still live, so it is left alone. Wait for it, or stop it."
            )
        time.sleep(0.1)
    return None


def _read_opening_record(folder: Path) -> Opened | None:
    """Return the journal's first record, or None if the journal is gone because the teardown has been finished."""
    try:
        journal_state = read_journal(folder)
    except FileNotFoundError:
        return None
    return journal_state.opened if journal_state else None


def _refuse_a_copy(folder: Path, opened: Opened) -> None:
    """Raise `UsageError` if `folder` is a copy of a run folder, and the original still has its journal.

    Nobody holds the lock of a copied journal, so a live run would look dead.
    """
    root = Path(opened.root)
    for original in (root / ".lanes" / "runs" / opened.run.id, private_runs(root) / folder.name):
        if (original / JOURNAL).exists() and not original.samefile(folder):
            raise UsageError(f"{folder} is a copy. Give the run's own folder: {original.resolve()}.")


def _is_main_process_running(opened: Opened) -> bool:
    with suppress(psutil.Error):
        main = psutil.Process(opened.pid)
        return main.status() != psutil.STATUS_ZOMBIE
    return False
