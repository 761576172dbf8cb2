"""One run folder among those that are merged."""

from pathlib import Path

from msgspec import Struct

from lanes.results import JobResult, RunResult, Scope


class InputRun(Struct, kw_only=True):
    result: RunResult
    folder: Path
    replaced: set[str] = set()  # its lanes that a later try has run again

    @property
    def scope(self) -> Scope:
        return self.result.scope

    @property
    def lanes(self) -> list[str]:
        """Those that it was asked to run whole, and still speaks for."""
        return [lane for lane in self.scope.lanes if lane not in self.replaced]

    @property
    def jobs(self) -> list[JobResult]:
        return [job for job in self.result.jobs if job.lane not in self.replaced]

    @property
    def picks(self) -> tuple[str, ...]:
        """The `--matrix` arguments of a run that covers some cells, and leaves the others to other runs."""
        return () if self.scope.is_filtered else tuple(sorted(self.scope.narrowed))

    @property
    def shard(self) -> tuple[int, int]:
        return self.scope.shard or (1, 1)


def latest_tries(parts: list[InputRun]) -> tuple[list[InputRun], list[str]]:
    """The parts that count, in the order of their shards, and a note for each that a later try has replaced."""
    kept, notes = [], []
    newest: dict[object, InputRun] = {}
    ids = {part.result.id for part in parts}
    for part in sorted(parts, key=lambda part: (part.result.started, part.result.id), reverse=True):
        if part.result.merged and ids.issuperset(part.result.merged):
            continue  # an earlier merge of runs that are here themselves
        # Another commit or config is no second try. Both stay, so that the audit sees them.
        where = (part.scope.commit, part.scope.config, part.scope.os, part.shard, part.picks)
        later = {
            lane: first for lane in part.scope.lanes if (first := newest.setdefault((where, lane), part)) is not part
        }
        part.replaced = set(later)
        if part.lanes or not later:
            kept.append(part)
        for lane, first in later.items():
            if first.result.id != part.result.id:
                notes.append(
                    f"For lane {lane}, {first.folder} replaces the earlier try {part.folder} ({part.result.outcome})."
                )
    return sorted(kept, key=lambda part: (part.scope.os, part.shard, part.scope.lanes)), notes
