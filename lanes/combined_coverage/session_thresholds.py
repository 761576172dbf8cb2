"""Judges the thresholds in a job's own commands, once, on the reports of all its workers or shards."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from lanes.combined_coverage.record import Gaps, Threshold, UnusableCoverage, read_records
from lanes.outcome import Finding, FindingKind
from lanes.results import PASSING, JobResult


def join(parts: Sequence[Sequence[Threshold]], what: str) -> list[Threshold]:
    """Return each threshold with the report that one process would have made after running the tests of all parts.

    `parts` has the thresholds of each worker or shard, and `what` is the word for those. Raise `UnusableCoverage` if
    a part has not reached a threshold that another has.
    """
    same_threshold: defaultdict[tuple[float, int], list[Threshold]] = defaultdict(list)
    for thresholds in parts:
        uses: Counter[float] = Counter()
        for threshold in thresholds:
            uses[threshold.fail_under] += 1
            same_threshold[threshold.fail_under, uses[threshold.fail_under]].append(threshold)
    joined = []
    for (fail_under, _), thresholds in same_threshold.items():
        if len(thresholds) < len(parts):
            raise UnusableCoverage(
                f"only {len(thresholds)} of its {len(parts)} {what} reached the coverage threshold of {fail_under:g}%, "
                "so it cannot be judged. Let all of them run the command, or use the top-level 'coverage' key"
            )
        joined.append(replace(thresholds[0], files=_common_gaps(thresholds)))
    return joined


def total(threshold: Threshold) -> float:
    """Return the total of the threshold's report, in percent. A report of no file has 0, as in pytest-cov."""
    if not threshold.files:
        return 0.0
    possible = sum(gaps.possible for gaps in threshold.files.values())
    missing = sum(len(gaps.missing) for gaps in threshold.files.values())
    return 100.0 * (possible - missing) / possible if possible else 100.0


def judge(thresholds: Iterable[Threshold], what: str) -> tuple[Finding | None, list[str]]:
    """Return a finding for the first threshold that is missed, or else a note on each. `what` is as in `join`."""
    notes = []
    for threshold in thresholds:
        shown = f"the coverage of all its {what} together is {_percent(total(threshold))}"
        if total(threshold) < threshold.lowest_passing:
            reason = f"{shown}, which is less than fail-under={threshold.fail_under:g}"
            return Finding(FindingKind.COMMAND_FAILED, reason), []
        notes.append(f"{shown}, which meets fail-under={threshold.fail_under:g}")
    return None, notes


def missed_note(total: float, fail_under: float) -> str:
    """Return the note on a threshold that the job's own command has judged, and found to be missed."""
    return f"its coverage is {_percent(total)}, which is less than fail-under={fail_under:g}"


def left_to_merge_note(threshold: Threshold) -> str:
    """Return the note of a shard on a threshold that it cannot judge."""
    return f"its coverage threshold of {threshold.fail_under:g}% is not judged on one shard. `lanes merge` judges it"


def judge_shards(job: JobResult, shards: Sequence[tuple[JobResult, Path]]) -> None:
    """Judge the thresholds that a job's shards have left to the merge, and change its merged result `job` to match.

    `shards` has the job's result and folder on each shard. The caller has made sure that no shard is missing.
    """
    if job.outcome not in PASSING:
        return
    try:
        parts = []
        for result, folder in shards:
            parts += [record.thresholds for record in read_records(folder, result.coverage_records)]
        thresholds = join(parts, "shards")
    except UnusableCoverage as error:
        finding: Finding | None = Finding(FindingKind.MISSING_EVIDENCE, str(error))
    else:
        finding, notes = judge(thresholds, "shards")
        outdated = set(map(left_to_merge_note, thresholds))
        job.notes = [note for note in job.notes if note not in outdated] + notes
    if finding:
        job.outcome = finding.kind.outcome
        job.reason = finding.reason
        job.explained_by_tests = False


def _percent(total: float) -> str:
    return f"{int(total * 100) / 100:g}%"  # Rounding down keeps a missed threshold from looking as if it was met.


def _common_gaps(thresholds: Iterable[Threshold]) -> dict[str, Gaps]:
    files: dict[str, Gaps] = {}
    for threshold in thresholds:
        for name, gaps in threshold.files.items():
            earlier = files.get(name, gaps)
            files[name] = Gaps(gaps.possible, gaps.missing & earlier.missing)
    return files
