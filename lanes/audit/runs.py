"""Audits the input runs of a merge: one commit and config, and a result for every lane, shard, job and matrix cell."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lanes.audit.input_run import InputRun
from lanes.audit.suites import absent_shards
from lanes.errors import UsageError, suggest
from lanes.results import JobResult, RunResult
from lanes.run_outcome import counts_against
from lanes.text import list_briefly

RequiredLane = tuple[str, str]  # A lane, and the operating system that it must have run on ("" for any).


class _LaneVariant(NamedTuple):
    """A lane on one operating system, with one set of `--matrix` arguments. Each variant needs all of its shards."""

    lane: str
    system: str
    matrix_arguments: tuple[str, ...]

    def describe(self) -> str:
        return " ".join([f"lane {self.lane}{_on_system(self.system)}", *self.matrix_arguments])


def required_lanes(runs: Sequence[InputRun], named: Sequence[RequiredLane]) -> list[RequiredLane]:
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


def audit_runs(runs: Sequence[InputRun], required: Sequence[RequiredLane]) -> Iterator[str]:
    """Yield a message for each reason why the input runs do not add up to one complete run of the required lanes."""
    yield from _differences(runs, "commits", lambda run: run.scope.commit, "Start every run on the same commit.")
    yield from _differences(
        runs, "configs", lambda run: run.scope.config, "Start every run with the same lanes.yaml and noxfile.py."
    )
    yield from _different_changes(runs)
    for run in runs:
        yield from _problems_of_run(run)
    runs_by_variant: defaultdict[_LaneVariant, list[InputRun]] = defaultdict(list)
    for run in runs:
        for lane in () if run.scope.machine else run.lanes:  # `audit.machines` checks that no machine is missing.
            runs_by_variant[_LaneVariant(lane, run.scope.os, run.matrix_arguments)].append(run)
    yield from _missing_lanes(required, runs_by_variant.keys())
    for variant, shards in runs_by_variant.items():
        yield from _missing_shards(variant.describe(), shards)
    yield from _missing_jobs(runs)
    yield from _missing_cells(runs)


def differing_files(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    """Return the files whose uncommitted changes differ between two runs. Each mapping holds digests by file."""
    return sorted({name for name, _digest in first.items() ^ second.items()})


def skipped_everywhere(jobs: Iterable[JobResult]) -> list[str]:
    """Return a message for each job that every machine skipped because of an `os` key.

    `jobs` are the combined jobs of a merge, which are `skipped` only if no machine ran them.
    """
    problems = []
    for job in jobs:
        if job.skipped_for == "os":
            problems.append(
                f"{job.id} ran on no machine, because of `os`: {job.reason}. Run it on a system that it allows too."
            )
    return problems


def _differences(
    runs: Sequence[InputRun], what: str, value_of: Callable[[InputRun], str], remedy: str
) -> Iterator[str]:
    """Yield a message if `value_of` is not the same for all runs. `what` names the values, in the plural."""
    folders_by_value = defaultdict(list)
    for run in runs:
        folders_by_value[value_of(run) or "none"].append(str(run.folder))
    if len(folders_by_value) > 1:
        shown = "; ".join(f"{value} in {list_briefly(folders, 3)}" for value, folders in folders_by_value.items())
        yield f"The runs are of different {what}: {shown}. {remedy}"


def _different_changes(runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a message about the first run whose uncommitted changes differ from those of `runs[0]`."""
    for run in runs[1:]:
        if names := differing_files(runs[0].scope.uncommitted, run.scope.uncommitted):
            yield (
                f"{runs[0].folder} and {run.folder} started from different uncommitted changes to "
                f"{list_briefly(names)}. Start every run on the same files."
            )
            return


def _problems_of_run(run: InputRun) -> Iterator[str]:
    """Yield a message if the run was filtered, was stopped by a signal, or has an exit code that no job explains.

    The problems that the run's own result lists are passed on too.
    """
    if run.scope.is_filtered:
        yield (
            f"{run.folder} is a filtered run ({' '.join(run.scope.narrowed)}), so it proves no whole lane. "
            "Run it again without that, and merge the new run in its place."
        )
    if run.result.signal is not None:
        yield f"{run.folder} was stopped by signal {run.result.signal}. Run it again."
    elif run.result.exit_code and not _has_cause_of_failure(run.result):
        yield f"{run.folder} ended with exit code {run.result.exit_code}, which none of its jobs explains."
    for problem in run.result.problems:
        yield f"{run.folder}: {problem}"


def _has_cause_of_failure(run: RunResult) -> bool:
    # The merge judges the coverage threshold again, and the data of other runs may then meet it.
    missed_threshold = run.coverage is not None and run.coverage.verdict == "missed"
    return missed_threshold or bool(run.problems) or any(map(counts_against, run.jobs))


def _missing_lanes(required: Sequence[RequiredLane], ran: Iterable[_LaneVariant]) -> Iterator[str]:
    """Yield a message for each required lane that no run selected by name, on the required system if there is one."""
    present = set()
    for variant in ran:
        present.add((variant.lane, variant.system))
        present.add((variant.lane, ""))
    for lane, system in required:
        if (lane, system) not in present:
            yield (
                f"Lane {lane}{_on_system(system)} is missing: no run folder holds the whole of it. "
                "Add its run, or name the lanes to check with --lane."
            )


def _missing_shards(lane: str, runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a message if a shard of one lane is missing, or its runs disagree on the number of shards.

    `lane` is the text that names the lane in the message.
    """
    shard_counts = {run.shard[1] for run in runs}
    if len(shard_counts) > 1:
        shown = list_briefly([f"{run.shard[0]}/{run.shard[1]} in {run.folder}" for run in runs], 10)
        yield f"The runs of {lane} have different numbers of shards: {shown}. Give every --shard I/N the same N."
        return
    if missing := absent_shards({run.shard for run in runs}, shard_counts.pop()):
        yield f"Missing shard of {lane}: {list_briefly(missing, 10)}. Its machine may have died, or uploaded nothing."


def _missing_jobs(runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a message for each system on which a job was selected, but neither ran nor was left for `--finish`."""
    for system, system_runs in _group_by_system(runs).items():
        expected: set[str] = set()
        with_result: set[str] = set()
        for run in system_runs:
            expected |= set(run.scope.expected) - set(run.scope.deferred)
            with_result.update(job.id for job in run.jobs)
        if missing := expected - with_result:
            yield (
                f"No run folder{_on_system(system)} has a result for {list_briefly(sorted(missing), 10)}. "
                "Give every shard the same lanes, or the shards divide the jobs differently."
            )


def _missing_cells(runs: Sequence[InputRun]) -> Iterator[str]:
    """Yield a message for each system on which `--matrix` left a cell out of one run, and no other run has it."""
    for system, system_runs in _group_by_system(runs).items():
        left_out: set[str] = set()
        selected: set[str] = set()
        for run in system_runs:
            lane_prefixes = tuple(f"{lane}/" for lane in run.lanes)
            for job_id in run.scope.cells_left_out or ():
                if job_id.startswith(lane_prefixes):
                    left_out.add(job_id)
            selected.update(run.scope.expected)
        if missing := left_out - selected:
            yield (
                f"The runs{_on_system(system)} were narrowed by --matrix or --python, and none of them has "
                f"{list_briefly(sorted(missing), 10)}. Add the runs of those cells."
            )


def _group_by_system(runs: Sequence[InputRun]) -> dict[str, list[InputRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.scope.os].append(run)
    return groups


def _on_system(system: str) -> str:
    return f" on {system}" if system else ""
