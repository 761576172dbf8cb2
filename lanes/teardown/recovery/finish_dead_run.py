"""Teardown from another process, which must first make sure that the run is dead."""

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

PATIENCE = 180  # seconds, for a killed run whose slots and guardian are still at their teardown


class StillLive(UsageError):
    pass


def finish(folder: Path) -> RecoveryContext | None:
    """None if there was nothing to do. Raises `StillLive` for a run that is not over."""
    deadline = time.monotonic() + PATIENCE
    while opened := _opened(folder):
        _refuse_a_copy(folder, opened)
        if (lock := try_lock(folder / JOURNAL)) is not None:
            try:
                return recover(folder, later=True)
            finally:
                os.close(lock)
        if _is_running(opened) or time.monotonic() > deadline:
            raise StillLive(f"The run {opened.run.id} is still live, so it is left alone. Wait for it, or stop it.")
        time.sleep(0.1)
    return None


def _opened(folder: Path) -> Opened | None:
    try:
        journal_state = read_journal(folder)
    except FileNotFoundError:
        return None
    return journal_state.opened if journal_state else None


def _refuse_a_copy(folder: Path, opened: Opened) -> None:
    """A copy's journal is not locked, so the run that it describes may well be live."""
    root = Path(opened.root)
    for original in (root / ".lanes" / "runs" / opened.run.id, private_runs(root) / folder.name):
        if (original / JOURNAL).exists() and not original.samefile(folder):
            raise UsageError(f"{folder} is a copy. Give the run's own folder: {original.resolve()}.")


def _is_running(opened: Opened) -> bool:
    with suppress(psutil.Error):
        main = psutil.Process(opened.pid)
        return main.status() != psutil.STATUS_ZOMBIE
    return False
