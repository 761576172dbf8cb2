"""Whether the parts make a whole: every lane, shard and job, of one commit and config, with nothing left out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from lanes.audit.input_run import InputRun
from lanes.errors import UsageError, suggest
from lanes.results import JobResult
from lanes.run_outcome import counts_against
from lanes.text import list_briefly

Wanted = tuple[str, str]  # a lane, and the system that it must have run on, or "" for any


def wanted_lanes(parts: Sequence[InputRun], named: Sequence[Wanted]) -> list[Wanted]:
    defined = list(dict.fromkeys(lane for part in parts for lane in part.scope.defined))
    for lane, _ in named:
        if defined and lane not in defined:
            raise UsageError(f"The runs know no lane {lane!r}. {suggest(lane, defined)}")
    return list(dict.fromkeys(named)) or [(lane, "") for lane in defined]


def problems(parts: Sequence[InputRun], wanted: Sequence[Wanted]) -> Iterator[str]:
    yield from _differences(parts, "commits", lambda part: part.scope.commit, "Run every part on the same commit.")
    yield from _differences(
        parts, "configs", lambda part: part.scope.config, "Run every part with the same lanes.yaml and noxfile.py."
    )
    yield from _different_changes(parts)
    for part in parts:
        yield from _own_problems(part)
    runs: defaultdict[tuple[str, str, tuple[str, ...]], list[InputRun]] = defaultdict(list)
    for part in parts:
        for lane in part.lanes:
            runs[lane, part.scope.os, part.picks].append(part)
    yield from _missing_lanes(wanted, [(lane, system) for lane, system, _ in runs])
    for (lane, system, picks), shards in runs.items():
        yield from _missing_shards(" ".join([f"lane {lane}{_on(system)}", *picks]), shards)
    yield from _missing_jobs(parts)
    yield from _missing_cells(parts)


def differing_files(changes: Sequence[Mapping[str, str]]) -> list[str]:
    """Return the files that are not the same in all of these sets of uncommitted changes."""
    return sorted({name for other in changes[1:] for name, _ in other.items() ^ changes[0].items()})


def skipped_everywhere(jobs: Iterable[JobResult]) -> list[str]:
    """Of folded jobs, which are skipped only if no machine ran them."""
    return [
        f"{job.id} ran on no machine, because of `os`: {job.reason}. Run it on a system that it allows too."
        for job in jobs
        if job.skipped_for == "os"
    ]


def _differences(
    parts: Sequence[InputRun], what: str, value_of: Callable[[InputRun], str], remedy: str
) -> Iterator[str]:
    folders = defaultdict(list)
    for part in parts:
        folders[value_of(part)].append(str(part.folder))
    if len(folders) > 1:
        shown = "; ".join(f"{value or 'none'} in {list_briefly(names, 3)}" for value, names in folders.items())
        yield f"The runs are of different {what}: {shown}. {remedy}"


def _different_changes(parts: Sequence[InputRun]) -> Iterator[str]:
    for part in parts[1:]:
        if names := differing_files([parts[0].scope.uncommitted, part.scope.uncommitted]):
            yield (
                f"{parts[0].folder} and {part.folder} started from different uncommitted changes to {list_briefly(names)}. "
                "Run every part on the same files."
            )
            return


def _own_problems(part: InputRun) -> Iterator[str]:
    if part.scope.is_filtered:
        yield (
            f"{part.folder} is a filtered run ({' '.join(part.scope.narrowed)}), so it proves no whole lane. "
            "Run it again without that, and merge the new run in its place."
        )
    if part.result.signal is not None:
        yield f"{part.folder} was stopped by signal {part.result.signal}. Run it again."
    elif part.result.exit_code and not part.result.problems and not any(map(counts_against, part.result.jobs)):
        yield f"{part.folder} ended with exit code {part.result.exit_code}, which none of its jobs explains."
    for problem in part.result.problems:
        yield f"{part.folder}: {problem}"


def _missing_lanes(wanted: Sequence[Wanted], ran: Iterable[Wanted]) -> Iterator[str]:
    present = {(lane, where) for lane, system in ran for where in (system, "")}
    for lane, system in wanted:
        if (lane, system) not in present:
            yield (
                f"Lane {lane}{_on(system)} is missing: no run folder holds the whole of it. "
                "Add its run, or name the lanes to check with --lane."
            )


def _missing_shards(lane: str, parts: Sequence[InputRun]) -> Iterator[str]:
    sizes = {part.shard[1] for part in parts}
    if len(sizes) > 1:
        shown = list_briefly([f"{part.shard[0]}/{part.shard[1]} in {part.folder}" for part in parts], 10)
        yield f"The runs of {lane} have different numbers of shards: {shown}. Give every --shard I/N the same N."
        return
    size, present = sizes.pop(), {part.shard[0] for part in parts}
    if missing := [f"{index}/{size}" for index in range(1, size + 1) if index not in present]:
        yield f"Missing shard of {lane}: {list_briefly(missing, 10)}. Its machine may have died, or uploaded nothing."


def _missing_jobs(parts: Sequence[InputRun]) -> Iterator[str]:
    expected: defaultdict[str, set[str]] = defaultdict(set)
    for part in parts:
        expected[part.scope.os].update(set(part.scope.expected).difference(part.scope.deferred))
    for part in parts:
        expected[part.scope.os].difference_update(job.id for job in part.jobs)
    for system, missing in expected.items():
        if missing:
            yield (
                f"No run folder{_on(system)} has a result for {list_briefly(sorted(missing), 10)}. "
                "Shards deal the jobs alike only if they are given the same lanes."
            )


def _missing_cells(parts: Sequence[InputRun]) -> Iterator[str]:
    left_out: defaultdict[str, set[str]] = defaultdict(set)
    for part in parts:
        lanes = tuple(f"{lane}/" for lane in part.lanes)
        left_out[part.scope.os].update(id for id in part.scope.cells_left_out or () if id.startswith(lanes))
    for part in parts:
        left_out[part.scope.os].difference_update(part.scope.expected)
    for system, missing in left_out.items():
        if missing:
            yield (
                f"The runs{_on(system)} were narrowed by --matrix, and none of them has {list_briefly(sorted(missing), 10)}. "
                "Add the runs of those cells."
            )


def _on(system: str) -> str:
    return f" on {system}" if system else ""
