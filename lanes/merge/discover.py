"""What the paths on the command line hold: run folders, or plain JUnit files."""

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
    parts: list[InputRun] = []
    files: dict[str, Path] = {}  # by the name that the user knows
    problems: list[str] = []
    notes: list[str] = []


def find(paths: Sequence[Path], out: Path) -> Inputs:
    """Whatever is reached twice counts once. Refuses an `out` that would overwrite any of it."""
    finder = _Finder(Path(os.path.realpath(out)))
    for path in paths:
        finder.add(path)
    return finder.inputs


class _Finder:
    def __init__(self, out: Path) -> None:
        self.inputs = Inputs()
        self._out = out
        self._taken: set[Path] = set()

    def add(self, path: Path) -> None:
        if path.name == "result.json":
            path = path.parent
        self._guard(path)
        if not os.path.isdir(path):
            self._add_file(path)
        elif _is_run(path):
            self._add_run(path)
        else:
            self._add_folder(path)

    def _add_folder(self, top: Path) -> None:
        """Its runs, else its earlier merges, else its XML files. But a merge of plain files only repeats such files."""
        folders, files = self._walk(top)
        merged = {folder: self._merged_in(folder) for folder in folders}
        merges = [folder for folder in folders if merged[folder] is not None]
        folders = [folder for folder in folders if folder not in merges]
        merges = [folder for folder in merges if Path(os.path.realpath(folder)) != self._out]
        if not folders and (not files or any(merged[folder] for folder in merges)):
            folders = merges
        elif merges:
            self.inputs.notes.append(
                f"{count(len(merges), 'earlier merge')} in {top} did not count: "
                f"{list_briefly([str(folder) for folder in merges], 3)}. Name a folder to merge it too."
            )
        for folder in folders:
            self._add_run(folder)
        if not folders:
            for file in files:
                self._add_file(file)
        elif files:
            self.inputs.notes.append(
                f"{top} holds run folders, so {count(len(files), 'XML file')} beside them did not count: "
                f"{list_briefly([str(file) for file in files], 3)}. Name a file to merge it too."
            )
        if not folders and not files:
            self.inputs.problems.append(f"{top} holds no run folder and no XML file.")

    def _walk(self, top: Path) -> tuple[list[Path], list[Path]]:
        folders, files, seen = [], [], set()
        for parent, below, names in os.walk(top, onerror=self._cannot_list, followlinks=True):
            folder, real = Path(parent), os.path.realpath(parent)
            below.sort()
            if real in seen:
                below.clear()
            elif _is_run(folder):
                below.clear()
                folders.append(folder)
            else:
                files += [folder / name for name in sorted(names) if name.lower().endswith(".xml")]
                self._name_dangling_links(folder, [name for name in names if not name.lower().endswith(".xml")])
            seen.add(real)
        return folders, files

    def _name_dangling_links(self, folder: Path, names: list[str]) -> None:
        """Each may have led to a run folder, or to a folder of JUnit files."""
        for path in (folder / name for name in names):
            if not os.path.exists(path):
                self.inputs.problems.append(f"{path} is a link that leads nowhere. Repair it or remove it.")

    def _merged_in(self, folder: Path) -> list[str] | None:
        """The ids of its runs. None where it is no merge."""
        try:
            return run_dir.read_result(folder).merged
        except UsageError:  # `--out` itself may be left from a merge that was interrupted
            return [] if Path(os.path.realpath(folder)) == self._out and not run_dir.is_reported(folder) else None

    def _cannot_list(self, error: OSError) -> None:
        self.inputs.problems.append(f"{error.filename} cannot be read: {error.strerror}.")

    def _add_file(self, path: Path) -> None:
        if self._take(path):
            self.inputs.files[str(path)] = path

    def _add_run(self, folder: Path) -> None:
        if not self._take(folder):
            return
        if (folder / run_dir.JOURNAL).exists():
            self.inputs.problems.append(
                f"The run in {folder} has not finished. Wait for it, or if it has died, run `lanes teardown {folder}`."
            )
            if not run_dir.is_reported(folder):
                return
        try:
            part = _checked(InputRun(result=run_dir.read_result(folder), folder=folder))
        except UsageError as error:
            self.inputs.problems.append(str(error))
            return
        if part.result.merged == []:  # of plain files alone
            self._add_file(folder / "junit.xml")
        else:
            self.inputs.parts.append(part)

    def _take(self, path: Path) -> bool:
        real = self._guard(path)
        if _is_run(path) and self._out.is_relative_to(real):
            raise UsageError(f"--out lies inside the run folder {path}. Give --out a folder beside it.")
        is_new = real not in self._taken
        self._taken.add(real)
        return is_new

    def _guard(self, path: Path) -> Path:
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self._out):
            raise UsageError(f"--out would overwrite {path}, which is to be merged. Give --out another folder.")
        return real


def _is_run(folder: Path) -> bool:
    """Also one that is unfinished or damaged, so that it is named and not taken for a folder of JUnit files."""
    if os.path.exists(folder / run_dir.JOURNAL):
        return True
    has = {name for name in ("result.json", "jobs", "report.html") if os.path.exists(folder / name)}
    return len(has) > 1 or ("result.json" in has and run_dir.is_run_folder(folder))


def _checked(part: InputRun) -> InputRun:
    """A run folder comes from another machine, and its paths decide where the merge writes."""
    index, size = part.shard
    faults = [f"{job.dir!r} is no job folder" for job in part.result.jobs if not _JOB_FOLDER.fullmatch(job.dir)]
    if not 1 <= index <= size <= _MAX_SHARDS:
        faults.append(f"{index}/{size} is no shard")
    if faults:
        raise UsageError(f"{part.folder / 'result.json'} is not the result of a run: {faults[0]}.")
    return part
