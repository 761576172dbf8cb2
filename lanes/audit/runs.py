"""Audits the input runs of a merge: one commit and config, and a result for every lane, shard, job and matrix cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from lanes.audit.input_run import InputRun
from lanes.errors import UsageError, suggest
from lanes.results import JobResult
from lanes.run_outcome import counts_against
from lanes.text import list_briefly

Wanted = tuple[str, str]  # A lane, and the operating system that it must have run on ("" for any).


def required_lanes(runs: Sequence[InputRun], named: Sequence[Wanted]) -> list[Wanted]:
    """Return the lanes that the merge must find: those that the user named, or else every lane of the config.

    Raises `UsageError` if a named lane is not in the runs' config.
    """
    defined: list[str] = []
    for run in runs:
        defined += [lane for lane in run.scope.defined if lane not in defined]
    for lane, _ in named:
        if defined and lane not in defined:
            raise UsageError(f"The runs know no lane {lane!r}. {suggest(lane, defined)}")
    if named:
        return list(dict.fromkeys(named))
    return [(lane, "") for lane in defined]


def audit_runs(runs: Sequence[InputRun], required: Sequence[Wanted]) -> Iterator[str]:
    """Yield a message for each reason why the input runs do not add up to one complete run of the required lanes."""
    yield from _differences(runs, "commits", lambda run: run.scope.commit, "Start every run on the same commit.")
    yield from _differences(
        runs, "configs", lambda run: run.scope.config, "Start every run with the same lanes.yaml and noxfile.py."
    )
    yield from _different_changes(runs)
    for run in runs:
        yield from _problems_of_run(run)
    shards_by_lane: defaultdict[tuple[str, str, tuple[str, ...]], list[InputRun]] = defaultdict(list)
    for run in runs:
        for lane in run.lanes:
            shards_by_lane[lane, run.scope.os, run.matrix_arguments].append(run)
    yield from _missing_lanes(required, [(lane, system) for lane, system, _ in shards_by_lane])
    for (lane, system, matrix_arguments), shards in shards_by_lane.items():
        yield from _missing_shards(" ".join([f"lane {lane}{_on_system(system)}", *matrix_arguments]), shards)
    yield from _missing_jobs(runs)
    yield from _missing_cells(runs)


def differing_files(changes: Sequence[Mapping[str, str]]) -> list[str]:
    """Return the files that are not the same in all of these sets of uncommitted changes."""
    names: set[str] = set()
    for other in changes[1:]:
        names.update(name for name, _ in other.items() ^ changes[0].items())
    return sorted(names)


def skipped_everywhere(jobs: Iterable[JobResult]) -> list[str]:
    """Return a message for each job that every machine skipped because of an `os` key.

    `jobs` are the combined jobs of a merge, which are `skipped` only if no machine ran them.
    """
    return [
        f"{job.id} ran on no machine, because of `os`: {job.reason}. Run it on a system that it allows too."
        for job in jobs
        if job.skipped_for == "os"
    ]


def _differences(
    runs: Sequence[InputRun], what: str, value_of: Callable[[InputRun], str], remedy: str
) -> Iterator[str]:
    """Yield a message if `value_of` is not the same for all runs. `what` names the values, in the plural."""
    folders = defaultdict(list)
    for run in runs:
        folders[value_of(run)].append(str(run.folder))
    if len(folders) > 1:
        shown = "; ".join(f"{value or 'none'} in {list_briefly(names, 3)}" for value, names in folders.items())
        yield f"The runs are of different {what}: {shown}. {remedy}"


def _different_changes(runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a message about the first run whose uncommitted changes differ from those of `runs[0]`."""
    for run in runs[1:]:
        if names := differing_files([runs[0].scope.uncommitted, run.scope.uncommitted]):
            yield (
                f"{runs[0].folder} and {run.folder} started from different uncommitted changes to "
                f"{list_briefly(names)}. Start every run on the same files."
            )
            return


def _problems_of_run(run: InputRun) -> Iterator[str]:
    """Yield what makes one run unfit to merge, apart from the outcomes of its jobs."""
    if run.scope.is_filtered:
        yield (
            f"{run.folder} is a filtered run ({' '.join(run.scope.narrowed)}), so it proves no whole lane. "
            "Run it again without that, and merge the new run in its place."
        )
    if run.result.signal is not None:
        yield f"{run.folder} was stopped by signal {run.result.signal}. Run it again."
    elif run.result.exit_code and not run.result.problems and not any(map(counts_against, run.result.jobs)):
        yield f"{run.folder} ended with exit code {run.result.exit_code}, which none of its jobs explains."
    for problem in run.result.problems:
        yield f"{run.folder}: {problem}"


def _missing_lanes(required: Sequence[Wanted], ran: Iterable[Wanted]) -> Iterator[str]:
    present = set()
    for lane, system in ran:
        present.update([(lane, system), (lane, "")])
    for lane, system in required:
        if (lane, system) not in present:
            yield (
                f"Lane {lane}{_on_system(system)} is missing: no run folder holds the whole of it. "
                "Add its run, or name the lanes to check with --lane."
            )


def _missing_shards(lane: str, runs: Sequence[InputRun]) -> Iterator[str]:
    sizes = {run.shard[1] for run in runs}
    if len(sizes) > 1:
        shown = list_briefly([f"{run.shard[0]}/{run.shard[1]} in {run.folder}" for run in runs], 10)
        yield f"The runs of {lane} have different numbers of shards: {shown}. Give every --shard I/N the same N."
        return
    size = sizes.pop()
    present = {run.shard[0] for run in runs}
    if missing := [f"{index}/{size}" for index in range(1, size + 1) if index not in present]:
        yield f"Missing shard of {lane}: {list_briefly(missing, 10)}. Its machine may have died, or uploaded nothing."


def _missing_jobs(runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a message for each system on which a job was selected, but neither ran nor was left for `--finish`."""
    expected: defaultdict[str, set[str]] = defaultdict(set)
    for run in runs:
        expected[run.scope.os].update(set(run.scope.expected).difference(run.scope.deferred))
    for run in runs:
        expected[run.scope.os].difference_update(job.id for job in run.jobs)
    for system, missing in expected.items():
        if missing:
            yield (
                f"No run folder{_on_system(system)} has a result for {list_briefly(sorted(missing), 10)}. "
                "Give every shard the same lanes, or the shards divide the jobs differently."
            )


def _missing_cells(runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a message for each system on which `--matrix` left a cell out of one run, and no other run has it."""
    left_out: defaultdict[str, set[str]] = defaultdict(set)
    for run in runs:
        lanes = tuple(f"{lane}/" for lane in run.lanes)
        left_out[run.scope.os].update(id for id in run.scope.cells_left_out or () if id.startswith(lanes))
    for run in runs:
        left_out[run.scope.os].difference_update(run.scope.expected)
    for system, missing in left_out.items():
        if missing:
            yield (
                f"The runs{_on_system(system)} were narrowed by --matrix, and none of them has "
                f"{list_briefly(sorted(missing), 10)}. Add the runs of those cells."
            )


def _on_system(system: str) -> str:
    return f" on {system}" if system else ""
