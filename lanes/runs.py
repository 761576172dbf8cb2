"""Run folders: where a new one goes, which ones may be replaced or pruned, and reading one."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes.errors import UsageError
from lanes.results import FORMAT, RunResult
from lanes.system.files import remove_tree, try_lock

JOURNAL = "journal.ndjson"  # there, and locked, while the run lives; it stays only if teardown is unfinished
KEPT_RUNS = 20

_OWN_NAMES = frozenset({"result.json", "junit.xml", "report.html", "jobs", "dumps", JOURNAL, ".DS_Store"})


class _Versioned(msgspec.Struct):
    format: int


def new_run_id() -> str:
    """Sorts by time."""
    now = time.time()
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}{int(now % 1 * 1000):03}-{os.urandom(3).hex()}"


def state_folder(root: Path) -> Path:
    state = root / ".lanes"
    state.mkdir(exist_ok=True)
    ignore = state / ".gitignore"
    if not ignore.exists() or not ignore.stat().st_size:
        ignore.write_text("*\n")
    return state


def claim(folder: Path) -> int:
    """Makes `folder` an empty run folder, and returns its journal's descriptor, which holds the lock."""
    if os.path.lexists(folder) and not _may_replace(folder):
        raise UsageError(f"{folder} holds something besides an earlier run. Give --out a new or empty folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, PermissionError) as error:
        raise UsageError(f"{folder} cannot be made: {error.strerror}. Give --out another folder.") from None
    journal = try_lock(folder / JOURNAL)
    if journal is None:
        raise UsageError(f"Another run is writing to {folder}. Wait for it, or give --out another folder.")
    if os.fstat(journal).st_size:
        os.close(journal)
        raise UsageError(f"The run in {folder} has not finished its teardown. Run `lanes teardown {folder}` first.")
    for path in sorted(folder.iterdir(), reverse=True):  # result.json first: no old verdict may outlive its evidence
        if path.name != JOURNAL:
            remove_tree(path)
    return journal


def _may_replace(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    names = {name for name in os.listdir(folder) if not (name.startswith(".") and name.endswith(".part"))}
    return not names or (names <= _OWN_NAMES and (JOURNAL in names or is_run_folder(folder)))


def is_reported(folder: Path) -> bool:
    """Ask again after each write of the reports: one that fails takes the earlier version with it."""
    return (folder / "result.json").exists()


def is_run_folder(folder: Path) -> bool:
    try:
        read_result(folder)
    except UsageError:
        return False
    return True


def read_result(folder: Path) -> RunResult:
    path = folder / "result.json"
    try:
        data = path.read_bytes()
        if (found := msgspec.json.decode(data, type=_Versioned).format) > FORMAT:
            raise UsageError(f"{path} has format {found}, and this Lanes reads up to {FORMAT}. Upgrade Lanes.")
        return msgspec.json.decode(data, type=RunResult)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not the result of a run: {error}.") from None


def announce(state: Path, run_id: str, folder: Path) -> None:
    """Points `latest` at the run, and lists it under `runs/` wherever its folder is."""
    listed = state / "runs" / run_id
    if folder != listed:
        listed.parent.mkdir(exist_ok=True)
        listed.symlink_to(folder)
    draft = state / f"latest-{run_id}"
    draft.symlink_to(Path("runs", run_id))
    if not (state / "latest").is_symlink():
        remove_tree(state / "latest")  # a copy of the project has turned the link into a folder
    draft.replace(state / "latest")


def known_runs(state: Path) -> list[Path]:
    """Oldest first. An entry for a run with `--out` is a link."""
    runs = state / "runs"
    return sorted(runs.iterdir()) if runs.is_dir() else []


def latest_run(root: Path) -> Path:
    """The newest run that has ended."""
    for folder in reversed(known_runs(root / ".lanes")):
        if is_reported(folder):
            return folder.resolve()
    raise UsageError(f"There is no earlier run in {root}. Start one with `lanes run`.")


def outdated(state: Path, live_id: str) -> list[Path]:
    """A folder with a journal is live, or waits for its teardown, unless the live run has taken it over by `--out`."""
    live = state / "runs" / live_id
    old = (entry for entry in known_runs(state)[:-KEPT_RUNS] if entry != live)
    return [entry for entry in old if not (entry / JOURNAL).exists() or entry.resolve() == live.resolve()]


def prune(folders: list[Path]) -> None:
    """Of an `--out` run, only the link goes."""
    for folder in folders:
        with suppress(OSError):  # another run is pruning too
            remove_tree(folder)
