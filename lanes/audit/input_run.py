"""The runs that `lanes merge` reads, and the rule by which a repeated run replaces the earlier one."""

from pathlib import Path

from msgspec import Struct

from lanes.results import JobResult, RunResult, Scope


class InputRun(Struct, kw_only=True):
    """One run folder that was given to a merge."""

    result: RunResult
    folder: Path
    replaced_lanes: set[str] = set()  # A later run has repeated these lanes, so their results here do not count.

    @property
    def scope(self) -> Scope:
        return self.result.scope

    @property
    def lanes(self) -> list[str]:
        """The lanes that the run selected by name, without those that a later run has replaced."""
        return [lane for lane in self.scope.lanes if lane not in self.replaced_lanes]

    @property
    def jobs(self) -> list[JobResult]:
        """The run's job results, without those of deferred jobs and of the lanes that a later run has replaced."""
        deferred = set(self.scope.deferred)
        return [job for job in self.result.jobs if job.lane not in self.replaced_lanes and job.id not in deferred]

    @property
    def partial_jobs(self) -> list[JobResult]:
        """The results of the jobs that `--matrix` or `--python` let run with only some of the jobs they wait for."""
        deferred = set(self.scope.deferred)
        return [job for job in self.result.jobs if job.id in deferred]

    @property
    def matrix_arguments(self) -> tuple[str, ...]:
        """The run's `--matrix` and `--python` arguments, sorted.

        The tuple is empty if something else, such as `--filter`, narrowed the run too. Other runs can supply missing
        matrix cells, but cannot complete such a run.
        """
        if self.scope.is_filtered:
            return ()
        return tuple(sorted(self.scope.narrowed))

    @property
    def shard(self) -> tuple[int, int]:
        """The run's shard as (index, number of shards). A run without `--shard` counts as shard 1 of 1."""
        return self.scope.shard or (1, 1)


class _RetryIdentity(Struct, frozen=True):
    """What two runs of a lane must have in common for the later one to count as a retry of the earlier one.

    A run of another commit, config or set of uncommitted changes is no retry, because its pass says nothing about the
    files that failed. Both runs are kept, so that the audit reports the difference.
    """

    commit: str
    config: str
    uncommitted: frozenset[tuple[str, str]]  # The name and the digest of each tracked file that was changed.
    system: str
    machine: str
    shard: tuple[int, int]
    matrix_arguments: tuple[str, ...]


def _retry_identity(run: InputRun) -> _RetryIdentity:
    return _RetryIdentity(
        commit=run.scope.commit,
        config=run.scope.config,
        uncommitted=frozenset(run.scope.uncommitted.items()),
        system=run.scope.os,
        machine=run.scope.machine,
        shard=run.shard,
        matrix_arguments=run.matrix_arguments,
    )


def drop_replaced_runs(runs: list[InputRun]) -> tuple[list[InputRun], list[str]]:
    """Drop the runs whose lanes were all run again later. Return the other runs, and a note for each replaced lane.

    The returned runs are sorted by operating system and shard.

    A run that is replaced for only some of its lanes still counts, with those lanes in its `replaced_lanes`.
    """
    kept = []
    notes = []
    newest: dict[tuple[_RetryIdentity, str], InputRun] = {}
    ids = {run.result.id for run in runs}
    newest_first = sorted(runs, key=lambda run: (run.result.started, run.result.id), reverse=True)
    for run in newest_first:
        if run.result.merged and ids.issuperset(run.result.merged):
            continue  # This is an earlier merge of runs that are all inputs themselves.
        identity = _retry_identity(run)
        run.replaced_lanes = set()
        for lane in dict.fromkeys(run.scope.lanes):
            later = newest.setdefault((identity, lane), run)
            if later is run:
                continue
            run.replaced_lanes.add(lane)
            if later.result.id != run.result.id:  # A copy of the same run needs no note.
                notes.append(
                    f"For lane {lane}, {later.folder} replaces the earlier try {run.folder} ({run.result.outcome})."
                )
        is_wholly_replaced = bool(run.replaced_lanes) and not run.lanes
        if not is_wholly_replaced:
            kept.append(run)
    return sorted(kept, key=lambda run: (run.scope.os, run.shard, run.scope.lanes)), notes
