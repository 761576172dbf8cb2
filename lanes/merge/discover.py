"""Finds the inputs of `lanes merge` at the paths on its command line: run folders and plain JUnit files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from lanes import run_dir
from lanes.audit.input_run import InputRun
from lanes.errors import UsageError
from lanes.text import count, list_briefly

_JOB_FOLDER = re.compile(r"jobs/(?!\.\.?$)[^/\x00]+")
_MAX_SHARDS = 100_000


class Inputs(Struct, kw_only=True):
    """The runs and JUnit files that a merge was given, with the problems and notes that came up in finding them."""

    runs: list[InputRun] = []
    files: dict[str, Path] = {}  # The plain JUnit files, by the path that messages show.
    problems: list[str] = []
    notes: list[str] = []


def find_inputs(paths: Sequence[Path], out: Path) -> Inputs:
    """Return the inputs at these paths. An input that several paths lead to counts once.

    Raises `UsageError` if writing the merged run to `out` would change an input.
    """
    finder = _Finder(Path(os.path.realpath(out)))
    for path in paths:
        finder.add(path)
    finder.note_skipped_inputs()
    return finder.inputs


class _Finder:
    """Collects the inputs of a merge, one command-line path at a time."""

    def __init__(self, out: Path) -> None:
        self.inputs = Inputs()
        self._out = out
        self._taken: set[Path] = set()  # This holds the real path of each input.
        # These hold what each searched folder had to skip. Another argument may still name it.
        self._skipped_merges: dict[Path, list[Path]] = {}
        self._skipped_files: dict[Path, list[Path]] = {}

    def add(self, path: Path) -> None:
        """Add a JUnit file, a run folder or its `result.json`, or the inputs that a search of another folder finds."""
        if path.name == "result.json":
            path = path.parent
        self._refuse_if_inside_out(path)
        if not os.path.isdir(path):
            self._add_file(path)
        elif _looks_like_run_folder(path):
            self._add_run(path)
        else:
            self._add_folder(path)

    def note_skipped_inputs(self) -> None:
        """Add a note about the earlier merges and XML files that a search skipped, and that no other path added."""
        for top, skipped in self._skipped_merges.items():
            if merges := self._not_taken(skipped):
                self.inputs.notes.append(
                    f"{count(len(merges), 'earlier merge')} in {top} did not count: "
                    f"{list_briefly(merges, 3)}. Name a folder to merge it too."
                )
        for top, skipped in self._skipped_files.items():
            if files := self._not_taken(skipped):
                self.inputs.notes.append(
                    f"{top} holds run folders, so {count(len(files), 'XML file')} beside them did not count: "
                    f"{list_briefly(files, 3)}. Name a file to merge it too."
                )

    def _not_taken(self, paths: Sequence[Path]) -> list[str]:
        return [str(path) for path in paths if Path(os.path.realpath(path)) not in self._taken]

    def _add_folder(self, top: Path) -> None:
        """Search a folder, and add one kind of input: its run folders, or else earlier merges, or else XML files.

        If the earlier merges combined only plain JUnit files, any XML files are added in their place, because such a
        merge would repeat the files.
        """
        run_folders, files = self._walk(top)
        runs = []
        merges = []
        has_merge_of_runs = False
        for folder in run_folders:
            merged_ids = self._merged_run_ids(folder)
            if merged_ids is None:
                runs.append(folder)
            elif Path(os.path.realpath(folder)) != self._out:
                merges.append(folder)
                if merged_ids:
                    has_merge_of_runs = True

        if not runs and (has_merge_of_runs or not files):
            runs = merges
        else:
            self._skipped_merges[top] = merges
        if runs:
            self._skipped_files[top] = files
            for folder in runs:
                self._add_run(folder)
        elif files:
            for file in files:
                self._add_file(file)
        else:
            self.inputs.problems.append(f"{top} holds no run folder and no XML file.")

    def _walk(self, top: Path) -> tuple[list[Path], list[Path]]:
        """Return the run folders below `top`, and the XML files that are outside them. Links are followed."""
        folders = []
        files = []
        seen = set()
        for parent, subfolders, names in os.walk(top, onerror=self._report_unreadable_folder, followlinks=True):
            folder = Path(parent)
            real = os.path.realpath(parent)
            subfolders.sort()
            if real in seen:
                subfolders.clear()
            elif _looks_like_run_folder(folder):
                subfolders.clear()
                folders.append(folder)
            else:
                for name in sorted(names):
                    if name.lower().endswith(".xml"):
                        files.append(folder / name)
                    else:
                        self._report_if_dangling(folder / name)
            seen.add(real)
        return folders, files

    def _report_if_dangling(self, path: Path) -> None:
        """Report a broken link as a problem, because it may have led to a run folder or to JUnit files."""
        if not os.path.exists(path):
            self.inputs.problems.append(f"{path} is a link that leads nowhere. Repair it or remove it.")

    def _merged_run_ids(self, folder: Path) -> list[str] | None:
        """Return the ids of the runs that an earlier merge combined, or None if the folder is not a merge."""
        try:
            return run_dir.read_result(folder).merged
        except UsageError:
            if Path(os.path.realpath(folder)) == self._out and not run_dir.is_reported(folder):
                return []  # The `--out` folder is left from a merge that was interrupted.
            return None

    def _report_unreadable_folder(self, error: OSError) -> None:
        self.inputs.problems.append(f"{error.filename} cannot be read: {error.strerror}.")

    def _add_file(self, path: Path) -> None:
        if self._take_if_new(path):
            self.inputs.files[str(path)] = path

    def _add_run(self, folder: Path) -> None:
        """Add a run folder. An unfinished or unreadable run becomes a problem, so that the merge cannot pass."""
        if not self._take_if_new(folder):
            return
        if (folder / run_dir.JOURNAL).exists():
            self.inputs.problems.append(
                f"The run in {folder} has not finished. Wait for it, or if it has died, run `lanes teardown {folder}`."
            )
            if not run_dir.is_reported(folder):
                return
        try:
            run = _validated(InputRun(result=run_dir.read_result(folder), folder=folder))
        except UsageError as error:
            self.inputs.problems.append(str(error))
            return
        if run.result.merged == []:  # This is an earlier merge of plain JUnit files only.
            self._add_file(folder / "junit.xml")
        else:
            self.inputs.runs.append(run)

    def _take_if_new(self, path: Path) -> bool:
        """Mark the path as an input, and return whether it was not one already."""
        real = self._refuse_if_inside_out(path)
        if _looks_like_run_folder(path) and self._out.is_relative_to(real):
            raise UsageError(f"--out lies inside the run folder {path}. Give --out a folder beside it.")
        is_new = real not in self._taken
        self._taken.add(real)
        return is_new

    def _refuse_if_inside_out(self, path: Path) -> Path:
        """Return the path with its links resolved. Raises `UsageError` if it is inside the `--out` folder."""
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self._out):
            raise UsageError(f"--out would overwrite {path}, which is to be merged. Give --out another folder.")
        return real


def _looks_like_run_folder(folder: Path) -> bool:
    """Return whether the folder is a run folder, even an unfinished or damaged one.

    A damaged run must be reported. It must not be merged as if it were a folder of plain JUnit files.
    """
    if os.path.exists(folder / run_dir.JOURNAL):
        return True
    present = {name for name in ("result.json", "jobs", "report.html") if os.path.exists(folder / name)}
    if len(present) > 1:
        return True
    # Other tools write a result.json too, so on its own it counts only if it is that of a run.
    return "result.json" in present and run_dir.is_run_folder(folder)


def _validated(run: InputRun) -> InputRun:
    """Return the run. Raise `UsageError` if a job's folder is not `jobs/<name>`, or the shard is out of range.

    A run folder comes from another machine, and its job folders decide where the merge writes.
    """
    refusal = f"{run.folder / 'result.json'} is not the result of a run"
    for job in run.result.jobs:
        if not _JOB_FOLDER.fullmatch(job.dir):
            raise UsageError(f"{refusal}: {job.dir!r} is no job folder.")
        for trial in job.trial_results:
            if not re.fullmatch(rf"{re.escape(job.dir)}(/shard-\d+-of-\d+)*/trials/\d+", trial.dir):
                raise UsageError(f"{refusal}: {trial.dir!r} is no trial folder.")
    index, shard_count = run.shard
    if not 1 <= index <= shard_count <= _MAX_SHARDS:
        raise UsageError(f"{refusal}: {index}/{shard_count} is no shard.")
    return run
