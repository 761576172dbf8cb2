"""Copies a job's evidence into the merged run folder, and checks that all of it arrived."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from os.path import lexists
from pathlib import Path, PurePath

from msgspec.structs import replace

from lanes.audit.suites import has_suite_record
from lanes.engine.trial_verdict import is_completed
from lanes.globs import files_below
from lanes.junit.gather import gather
from lanes.merge.combine import CombinedJob, ShardResult
from lanes.results import LOG, PASSING, Counts
from lanes.runners.suites.suite_record import RECORD
from lanes.system.filesystem import make_folders
from lanes.text import list_briefly

_POOLED = ("artifacts", "dumps")  # The merged job has one such folder, with the files of all shards.
_JOINED = ("junit.xml", LOG)  # The merged job has one such file, with the content of all shards.


def copy_job_outputs(job: CombinedJob, run_folder: Path) -> list[str]:
    """Copy a job's files from the input runs into `run_folder`, and return a message for each problem."""
    target = run_folder / job.result.dir
    shards = [shard for shard in job.shards if shard.folder.is_dir()]
    problems: list[str] = []
    for shard in job.shards:
        problems += _report_lost_files(shard)
    try:
        if len(job.shards) > 1:
            _join_shard_folders(job, shards, target)
        elif shards:
            _copy_folder(shards[0].folder, target, leave_out=["junit.xml"])
        problems += _merge_junit_files(job, target)
    except OSError as error:
        problems.append(f"The folder of {job.result.id} could not be copied: {error}")
    return problems


def _report_lost_files(shard: ShardResult) -> Iterator[str]:
    """Yield a message if the shard's folder lacks its `suite.json`, or an artifact that its result lists."""
    if shard.is_divided and shard.job.outcome in PASSING and not has_suite_record(shard.folder):
        yield f"{shard.folder} has lost its {RECORD}, so its tests cannot be audited. Copy the whole run folder."
    for trial in shard.job.trial_results:
        if is_completed(trial) and not (shard.run.folder / trial.dir).is_dir():
            yield f"{shard.folder} has lost the folder of trial {trial.number}. Copy the whole run folder."
            break
    lost = []
    for artifact in shard.job.artifacts:
        if not lexists(shard.folder / "artifacts" / artifact.path):
            lost.append(artifact.path)
    if lost:
        yield f"{shard.folder} has lost artifacts: {list_briefly(lost)}. Copy the whole run folder, hidden files too."


def _merge_junit_files(job: CombinedJob, target: Path) -> list[str]:
    """Write the job's `junit.xml` from those of its shards, update its test counts, and return any problems."""
    sources = {}
    for shard in job.shards:
        path = shard.folder / "junit.xml"
        if shard.job.tests.total or path.exists():  # `gather` reports a file that should exist and does not.
            sources[str(path)] = path
    if not sources:
        return []
    target.mkdir(parents=True, exist_ok=True)
    gathered = gather(sources, target / "junit.xml", job="", label="", mask=None)
    stated = job.result.tests
    job.result.tests = replace(gathered.counts, deselected=stated.deselected)  # JUnit has no case for these tests.
    if not gathered.unreadable and _counts_by_status(stated) != _counts_by_status(gathered.counts):
        return [
            f"The tests in {list_briefly(list(sources))} are not those that result.json counts. "
            "It was changed after the run."
        ]
    return gathered.unreadable


def _counts_by_status(tests: Counts) -> tuple[int, ...]:
    return tests.passed, tests.failed, tests.errors, tests.skipped, tests.reused


def _join_shard_folders(job: CombinedJob, shards: Sequence[ShardResult], target: Path) -> None:
    """Build the merged folder of a job whose tests were divided among shards.

    The shards' logs are joined into one, and their artifacts and dumps go into common folders. Their other files,
    except `junit.xml`, go into a subfolder for each shard.
    """
    target.mkdir(parents=True)
    with (target / LOG).open("wb") as log:
        # The shards that decided the outcome come last, because reports show the end of a log.
        for shard in sorted(shards, key=lambda shard: shard.job.outcome == job.result.outcome):
            _copy_folder(shard.folder, target / shard.name, leave_out=[*_POOLED, *_JOINED])
            log.write(f"--- {shard.name}: {shard.job.outcome} ---\n".encode())
            if (shard.folder / LOG).is_file():
                with (shard.folder / LOG).open("rb") as shard_log:
                    shutil.copyfileobj(shard_log, log)
    _pool_files(shards, "dumps", target)
    moved = _pool_files(shards, "artifacts", target)
    job.result.artifacts = []
    for shard in shards:
        for artifact in shard.job.artifacts:
            if new_path := moved.get((shard.name, artifact.path)):
                job.result.artifacts.append(replace(artifact, path=new_path))


def _pool_files(shards: Sequence[ShardResult], subfolder: str, target: Path) -> dict[tuple[str, str], str]:
    """Copy the files of each shard's `subfolder` into one, and return their new paths by shard name and old path.

    If several shards have a file of the same name, each copy gets its shard's name, so that none of them is mistaken
    for the complete result.
    """
    files = []
    uses: Counter[str] = Counter()  # Names are counted in lower case, because some file systems ignore case.
    for shard in shards:
        for name in files_below(shard.folder / subfolder):
            files.append((shard, name))
            uses[name.lower()] += 1
    moved = {}
    for shard, name in files:
        path = PurePath(name)
        if uses[name.lower()] > 1:
            path = path.with_name(f"{path.stem}.{shard.name}{path.suffix}")
        make_folders((target / subfolder / path).parent)
        shutil.copy2(shard.folder / subfolder / name, target / subfolder / path, follow_symlinks=False)
        moved[shard.name, name] = path.as_posix()
    return moved


def _copy_folder(source: Path, target: Path, *, leave_out: Sequence[str]) -> None:
    """Copy a folder, except for its direct entries that `leave_out` names."""

    def ignored_names(folder: str, _names: list[str]) -> Sequence[str]:
        return leave_out if Path(folder) == source else ()

    shutil.copytree(source, target, symlinks=True, ignore=ignored_names)
    target.chmod(target.stat().st_mode | 0o700)  # The source may be a read-only download.
