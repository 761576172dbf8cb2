"""One entry for each job and system, however many machines had a part in it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.audit.input_run import InputRun
from lanes.audit.suites import is_share
from lanes.merge import plain_junit
from lanes.outcome import WORST_FIRST, AttemptReport, Finding, FindingKind, decide_outcome
from lanes.results import GREEN, Audit, Counts, JobResult
from lanes.text import count, safe_name


class ShardResult(Struct, frozen=True):
    """What one machine did of a job."""

    job: JobResult
    part: InputRun

    @property
    def folder(self) -> Path:
        return self.part.folder / self.job.dir

    @property
    def is_share(self) -> bool:
        return self.job.id in self.part.scope.divided or is_share(self.folder)

    @property
    def name(self) -> str:
        return "shard-{}-of-{}".format(*self.part.shard)


class CombinedJob(Struct, frozen=True):
    result: JobResult
    pieces: list[ShardResult]  # several where shards divided its tests


def fold(parts: Sequence[InputRun], waiting: Collection[str]) -> list[CombinedJob]:
    """A job that is `waiting` will have one more entry, under its plain id."""
    pieces: defaultdict[str, defaultdict[str, list[ShardResult]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        for job in part.jobs:
            # The plain files of two earlier merges are not one job. A job's problems count as its part's.
            id = job.id if job.lane else f"{job.id}-{part.result.id}"
            pieces[id][part.scope.os].append(ShardResult(replace(job, id=id, problems=[]), part))
    # Each shard has only some of the jobs, and all of them in its plan.
    places = {id: place for place, id in enumerate(dict.fromkeys(id for part in parts for id in part.scope.expected))}
    folded = []
    for id, by_system in sorted(pieces.items(), key=lambda item: places.get(item[0], len(places))):
        entries = {system: _worst_execution(found) for system, found in by_system.items()}
        ran = {system: entry for system, entry in entries.items() if not _is_for_other_systems(entry.result)}
        if not ran and id not in waiting:  # `os` is the cause only where no system has another
            ran = dict([min(entries.items(), key=lambda item: item[1].result.skipped_for == "os")])
        for system, entry in ran.items():
            if len(ran) > 1 or id in waiting:
                entry.result.id += f"@{system}"
                entry.result.dir += f"@{safe_name(system)}"
            folded.append(entry)
    _keep_folders_apart(entry.result for entry in folded)
    return folded


def _is_for_other_systems(job: JobResult) -> bool:
    return job.skipped_for in ("os", "need")


def _worst_execution(pieces: Sequence[ShardResult]) -> CombinedJob:
    """A needed job runs wherever it is needed. It counts once, and no pass hides a failure."""
    selections = defaultdict(list)
    for piece in pieces:
        scope = piece.part.scope
        selection = () if piece.job.lane in scope.lanes else tuple(scope.expected)
        selections[scope.commit, scope.config, selection, piece.part.shard[1]].append(piece)
    executions = []
    for shards in selections.values():
        if len(shards) > 1 and any(piece.is_share for piece in shards):
            shares = list({piece.name: piece for piece in sorted(shards, key=_severity)}.values())
            shares.sort(key=lambda piece: piece.part.shard)
            executions.append(CombinedJob(_sum(shares), shares))
        else:
            executions += [CombinedJob(replace(piece.job), [piece]) for piece in shards]
    return max(executions, key=lambda each: (-WORST_FIRST.index(each.result.outcome), _is_in_own_lane(each.pieces[0])))


def _severity(piece: ShardResult) -> int:
    return -WORST_FIRST.index(piece.job.outcome)


def _is_in_own_lane(piece: ShardResult) -> bool:
    return piece.job.lane in piece.part.scope.lanes


def _sum(shares: Sequence[ShardResult]) -> JobResult:
    jobs = [piece.job for piece in shares]
    skipped = [job for job in jobs if job.outcome == "skipped"]
    # A shard whose share is empty may never have started the session that skips.
    if skipped and all(job.outcome in GREEN and not job.tests.total for job in jobs):
        return replace(skipped[0])
    worst = max(shares, key=_severity).job
    troubled = [piece for piece in shares if piece.job.outcome not in GREEN or piece.job.outcome == "skipped"]
    whole = replace(
        worst,
        reason=_reasons(troubled or [piece for piece in shares if piece.job.outcome == "flaky"]),
        attempts=max(job.attempts for job in jobs),
        seconds=round(sum(job.seconds for job in jobs), 3),
        started=min((job.started for job in jobs if job.started is not None), default=None),
        explained_by_tests=all(piece.job.explained_by_tests for piece in troubled)
        and any(job.explained_by_tests for job in jobs),
        # Every shard collects the whole suite, so each has counted the same deselected tests.
        tests=replace(Counts.sum(job.tests for job in jobs), deselected=max(job.tests.deselected for job in jobs)),
        failures=[case for job in jobs for case in job.failures],
        audit=Audit(
            missing=[test for job in jobs for test in job.audit.missing],
            duplicated=[test for job in jobs for test in job.audit.duplicated],
        ),
        notes=list(dict.fromkeys(note for job in jobs for note in job.notes)),
    )
    if whole.outcome in GREEN:
        # A share that was skipped leaves its tests unrun.
        findings = [Finding(FindingKind.MISSING_EVIDENCE, whole.reason)] if troubled else []
        is_filtered = any(piece.part.scope.is_filtered for piece in shares)
        report = AttemptReport(findings=findings, tests=whole.tests, partial=is_filtered)
        verdict = decide_outcome(report, whole.min_tests)
        if verdict.outcome not in GREEN:
            whole.outcome, whole.reason, whole.explained_by_tests = verdict.outcome, verdict.reason, False
    return whole


def _reasons(shares: Sequence[ShardResult]) -> str:
    """Summaries show only the first line, so that speaks for every shard."""
    lines = ["shard {}/{}: {}".format(*piece.part.shard, piece.job.reason or piece.job.outcome) for piece in shares]
    outcomes = Counter(piece.job.outcome for piece in shares)
    headline = ", ".join(f"{outcome} on {count(number, 'shard')}" for outcome, number in outcomes.items())
    return "\n".join([headline, *lines] if len(lines) > 1 else lines)


def _keep_folders_apart(jobs: Iterable[JobResult]) -> None:
    taken = Counter([plain_junit.FOLDER])
    for job in jobs:
        taken[job.dir.lower()] += 1
        if (number := taken[job.dir.lower()]) > 1:
            job.dir += f"~{number}"  # no safe name holds a tilde
