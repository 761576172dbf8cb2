"""Creates, finds, reads, replaces and prunes run folders."""

import os
import re
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from lanes.errors import UsageError
from lanes.results import FORMAT, LOG, RunResult
from lanes.system.filesystem import make_folders, remove_tree, try_lock
from lanes.system.manifest import list_tree, read_manifest, write_manifest
from lanes.text import list_briefly

# The journal is locked while its run is alive. It remains afterwards only if the teardown is unfinished.
JOURNAL = "journal.ndjson"
# In an `--out` folder, the manifest lists what the run wrote. The next run may delete only those files.
MANIFEST = ".lanes-manifest"
# In an `--out` folder, this subfolder receives files that may be the user's. Lanes never deletes it.
SET_ASIDE = "set-aside"
KEPT_RUNS = 20

COVERAGE_XML = "coverage.xml"
COVERAGE_DATA = "coverage.sqlite"  # The combined data, as a data file of coverage.py.

_REPORTS = ("result.json", "junit.xml", "report.html", COVERAGE_XML, COVERAGE_DATA)
_CONTAINER_DUMPS = "dumps/container-"
_STAGING = ".lanes-staging"
_DOUBTFUL = "?"  # In the manifest, this prefix marks a file that either a job or the user may have written.
# These files may always be deleted: macOS Finder's settings, and the leftovers of a killed `atomic_write` or `staging`.
_DISPOSABLE = (
    r"(?s)(.*/)?\.DS_Store"
    r"|\.(result\.json|junit\.xml|report\.html|\.lanes-manifest)\.\d+\.part"
    r"|\.lanes-staging/.*"
)
_REPORTING_SECONDS = 60  # A run may still write files this long after the end that its result states.


class _Versioned(msgspec.Struct):
    """The one field of `result.json` that every version of Lanes can read."""

    format: int


def new_run_id() -> str:
    """Return a unique run id. Ids sort by the time of their creation."""
    now = time.time()
    timestamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    milliseconds = int(now % 1 * 1000)
    return f"{timestamp}{milliseconds:03}-{os.urandom(3).hex()}"


def state_folder(root: Path) -> Path:
    """Return the project's `.lanes` folder, and create it if needed. Raise `UsageError` if it cannot be written."""
    state = root / ".lanes"
    try:
        state.mkdir(exist_ok=True)
    except FileExistsError:
        raise UsageError(f"{state} is not a folder, and Lanes keeps its runs and locks there. Remove it.") from None
    except OSError as error:
        raise UsageError(
            f"{state} cannot be made: {error.strerror}. Lanes keeps its locks and caches there, also with --out. "
            "Run from a copy of the project that you can write to."
        ) from None
    for folder in (state, state / "runs"):
        if not os.access(folder, os.W_OK | os.X_OK, effective_ids=True) and folder.is_dir():
            raise UsageError(
                f"{folder} cannot be written. Lanes keeps its locks and caches in .lanes, also with --out. "
                + _how_to_make_writable(state, folder)
            )
    ignore = state / ".gitignore"
    if not ignore.exists() or not ignore.stat().st_size:
        ignore.write_text("*\n")
    return state


def _how_to_make_writable(state: Path, unwritable: Path) -> str:
    import shlex

    if os.statvfs(unwritable).f_flag & os.ST_RDONLY:
        return "Its file system is read-only, so run from a copy of the project that you can write to."
    quoted = shlex.quote(f"{state}/")  # The slash makes both commands follow a `.lanes` that is a link.
    if unwritable.stat().st_uid == os.getuid():
        return f"Run: chmod -R u+rwX {quoted}"
    return f"It belongs to another user. Run as root: chown -R {os.getuid()} {quoted} && chmod -R u+rwX {quoted}"


def lock_and_clear(folder: Path) -> int:
    """Create or empty the run folder, lock its journal, and return the file descriptor that holds the lock.

    An earlier run in the folder is deleted. Nothing is deleted, and `UsageError` is raised, if the folder holds any
    other files, if another run is using it, or if the earlier run's teardown is unfinished.
    """
    if os.path.lexists(folder) and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give --out a new or empty folder.")
    had_journal = os.path.lexists(folder / JOURNAL)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Locking creates the journal. The content is checked first if possible, so a refused folder stays untouched.
        earlier = None if had_journal else _paths_of_earlier_run(folder)
        journal = try_lock(folder / JOURNAL)
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}. Give --out another folder.") from None
    if journal is None:
        raise UsageError(f"Another run is writing to {folder}. Wait for it, or give --out another folder.")
    try:
        if os.fstat(journal).st_size:
            raise UsageError(f"The run in {folder} has not finished its teardown. Run `lanes teardown {folder}` first.")
        if earlier is None:
            earlier = _paths_of_earlier_run(folder)
        _delete_run(folder, earlier)
    except BaseException:
        os.close(journal)
        raise
    return journal


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder whose content moves into the locked run folder `folder` when the block ends.

    A merge writes no journal records. Staging lets the manifest list its files before they are in place, so a merge
    that is killed at any moment leaves a folder that the next merge can replace.
    """
    staged = folder / _STAGING
    staged.mkdir()
    try:
        yield staged
        with suppress(OSError):  # If the disk is full, the next run falls back on result.json.
            write_manifest(folder / MANIFEST, [*list_tree(staged), *_REPORTS])
        for name in os.listdir(staged):
            (staged / name).rename(folder / name)
    finally:
        remove_tree(staged)


def record_contents(
    folder: Path, job_dirs: Iterable[str], without: Collection[str] = (), doubtful: Collection[str] = ()
) -> None:
    """Write the manifest of an `--out` folder, which lists the files that the next run in that folder may delete.

    The paths in `without` are not listed. `doubtful` are files that either a job or the user may have written, which
    the next run moves to `set-aside/` instead of deleting them. A run folder inside `.lanes` gets no manifest.
    """
    if folder.parent.parts[-2:] in ((".lanes", "runs"), (".lanes", "private-runs")):
        return
    with suppress(OSError):  # If the disk is full, the next run falls back on result.json.
        doubtful = {*doubtful, *_doubtful_files(folder)}
        written = [path for path in _paths_in_run_layout(list_tree(folder), job_dirs) if path not in without]
        marked = [_DOUBTFUL + path for path in written if path in doubtful]
        write_manifest(folder / MANIFEST, written + marked)


def left_out_of_manifest(folder: Path, paths: Collection[str]) -> set[str]:
    """Return the files among `paths` that the manifest does not list, although they are older than it."""
    if (listed := read_manifest(folder / MANIFEST)) is None:
        return set()
    written = (folder / MANIFEST).stat().st_mtime
    unlisted = (path for path in paths if path not in listed and not path.endswith("/"))
    return {path for path in unlisted if (folder / path).lstat().st_ctime < written}


def changed_after(folder: Path, paths: Iterable[str], moment: float) -> set[str]:
    """Return the files among `paths` that were made, moved or changed after `moment`."""
    return {path for path in paths if not path.endswith("/") and (folder / path).lstat().st_ctime > moment}


def _paths_in_run_layout(paths: Iterable[str], job_dirs: Iterable[str]) -> list[str]:
    """Return the paths that are in a place where a run with these jobs writes files."""
    jobs = set(job_dirs)
    in_layout = []
    for path in paths:
        in_job = "/".join(path.split("/", 2)[:2]) in jobs
        if in_job or path in (*_REPORTS, "jobs/", "dumps/") or path.startswith(_CONTAINER_DUMPS):
            in_layout.append(path)
    return in_layout


def _paths_of_earlier_run(folder: Path) -> list[str]:
    """Return the paths to delete before the folder is reused. Raise `UsageError` unless Lanes wrote all of them."""
    paths = [path for path in list_tree(folder) if path != JOURNAL and not path.startswith(f"{SET_ASIDE}/")]
    if not paths:
        return []
    listed = read_manifest(folder / MANIFEST)
    written_by_lanes = _written_without_manifest(folder, paths) if listed is None else {MANIFEST, *listed}
    foreign = [path for path in paths if path not in written_by_lanes and not re.fullmatch(_DISPOSABLE, path)]
    if foreign:
        files = [path for path in foreign if not path.endswith("/")]
        raise UsageError(
            f"{folder} holds something besides an earlier run: {list_briefly(files or foreign)}. Nothing was deleted. "
            "Move that away, or give --out a new or empty folder."
        )
    return paths


def _written_without_manifest(folder: Path, paths: list[str]) -> set[str]:
    """Return those of `paths` that a run wrote, for a folder without a manifest, such as one from Lanes 0.1.

    These are the reports, the files that `result.json` names, and any other file that was in a job's folder before the
    run ended.
    """
    try:
        result = read_result(folder)
    except UsageError:
        return set()
    named = set(_REPORTS)
    for job in result.jobs:
        named.update(f"{job.dir}/{name}" for name in (LOG, "junit.xml", "suite.json"))
        named.update(f"{job.dir}/artifacts/{artifact.path}" for artifact in job.artifacts)
    ended = (folder / "result.json").stat().st_mtime
    if result.merged is None:  # In a copy of the folder, result.json may have the time of the copying.
        ended = min(ended, result.started + result.seconds + _REPORTING_SECONDS)
    candidates = set(_paths_in_run_layout(paths, (job.dir for job in result.jobs)))
    return candidates - changed_after(folder, candidates - named, ended)


def _doubtful_files(folder: Path) -> set[str]:
    """Return the files that the manifest marks as written by either a job or the user."""
    listed = read_manifest(folder / MANIFEST) or ()
    return {path.removeprefix(_DOUBTFUL) for path in listed if path.startswith(_DOUBTFUL)}


def _set_aside(folder: Path, paths: list[str]) -> None:
    """Move files that may be the user's into the `set-aside` subfolder, and tell the user."""
    target = folder / SET_ASIDE / new_run_id()
    for path in paths:
        make_folders((target / path).parent)
        (folder / path).rename(target / path)
    print(
        f"lanes: Moved {list_briefly(paths)} to {target}. The earlier run was killed, so Lanes cannot tell "
        "whether a job wrote that or you did. Delete it if you do not need it.",
        file=sys.stderr,
    )


def _delete_run(folder: Path, paths: list[str]) -> None:
    """Delete the earlier run's `paths` from the folder, except for doubtful files, which are set aside."""
    if not paths:
        return
    if doubtful := sorted(_doubtful_files(folder).intersection(paths)):
        _set_aside(folder, doubtful)
    # The manifest is deleted last, so that the next run can finish an interrupted deletion.
    if MANIFEST not in paths:
        with suppress(OSError):  # The disk may be full until the earlier run is deleted.
            write_manifest(folder / MANIFEST, paths)
    remove_tree(folder / "result.json")  # It goes first, so that no old result outlives its evidence.
    for name in {path.partition("/")[0] for path in paths} - {MANIFEST}:
        remove_tree(folder / name)
    remove_tree(folder / MANIFEST)


def is_reported(folder: Path) -> bool:
    """Return whether the folder has a `result.json`.

    Check this again after each write of the reports, because a failed write also removes the earlier version.
    """
    return (folder / "result.json").exists()


def is_run_folder(folder: Path) -> bool:
    """Return whether the folder has a `result.json` that this version of Lanes can read."""
    try:
        read_result(folder)
    except UsageError:
        return False
    return True


def read_result(folder: Path) -> RunResult:
    """Return the folder's `result.json`. Raise `UsageError` if it is missing, damaged or of a newer format."""
    path = folder / "result.json"
    try:
        data = path.read_bytes()
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT:
            raise UsageError(f"{path} has format {version}, and this Lanes reads up to {FORMAT}. Upgrade Lanes.")
        return msgspec.json.decode(data, type=RunResult)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not the result of a run: {error}.") from None


def link_as_latest(state: Path, run_id: str, folder: Path) -> None:
    """Point the symbolic link `.lanes/latest` at the run. `state` is the `.lanes` folder.

    If the run has an `--out` folder, also create the link `.lanes/runs/<id>` to that folder.
    """
    listed = state / "runs" / run_id
    if folder != listed:
        listed.parent.mkdir(exist_ok=True)
        listed.symlink_to(folder)
    new_link = state / f"latest-{run_id}"
    new_link.symlink_to(Path("runs", run_id))
    if not (state / "latest").is_symlink():
        remove_tree(state / "latest")  # Copying the project may have turned the link into a folder.
    new_link.replace(state / "latest")


def known_runs(state: Path) -> list[Path]:
    """Return the entries of `.lanes/runs/`, oldest first. The entry of a run with `--out` is a link."""
    runs = state / "runs"
    return sorted(runs.iterdir()) if runs.is_dir() else []


def runs_to_prune(state: Path, live_id: str) -> list[Path]:
    """Return the entries of `.lanes/runs/` to prune: those older than the newest `KEPT_RUNS`.

    A folder with a journal is kept, because its run is live or awaits its teardown. The exception is an old link to the
    `--out` folder that the run `live_id` is now using.
    """
    live = state / "runs" / live_id
    old = (entry for entry in known_runs(state)[:-KEPT_RUNS] if entry != live)
    return [entry for entry in old if not (entry / JOURNAL).exists() or entry.resolve() == live.resolve()]


def prune(folders: list[Path]) -> None:
    """Delete these entries of `.lanes/runs/`. For a run with `--out`, only the link is deleted."""
    for folder in folders:
        with suppress(OSError):  # Another run may be pruning the same folder.
            remove_tree(folder)
