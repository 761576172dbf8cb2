"""Audits that span jobs: the shards of each job, and the lanes of each suite. They need only the run folders."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct

from lanes.injected.partition import LOCAL_ONLY
from lanes.plan.timings import COMMITTED, Timings, read_timings, write_timings
from lanes.results import GREEN, PASSING, Audit, JobResult
from lanes.runners.pytest.unused_snapshots import unused_snapshots
from lanes.runners.suites.suite_record import RECORD, CallRecord, Record, read_record
from lanes.text import count, list_briefly

Parts = Sequence[tuple[JobResult, Path]]  # each with its job folder


class _Job(Struct):
    id: str
    lane: str
    records: list[Record] = []  # one for each shard
    green: bool = True  # otherwise its own outcome explains what is missing
    damaged: bool = False

    def calls(self) -> Iterator[CallRecord]:
        return (call for record in self.records for call in record.calls)


def audit(parts: Parts, *, every_lane: bool) -> tuple[Audit, list[str]]:
    """The tests that did not run exactly once on one operating system, and a sentence for each fault."""
    jobs = _jobs(parts)
    found, problems = _audit_lanes(jobs, every_lane)
    for job in jobs:
        faults = list(_audit_shards(job, found))
        problems += [f"{job.id}: {fault}" for fault in faults if job.green]
    return found, problems


def audit_lanes(parts: Parts) -> tuple[Audit, list[str]]:
    """For one run: the tests that one lane left to another, which did not collect them."""
    return _audit_lanes(_jobs(parts), every_lane=False)


def is_share(job_folder: Path) -> bool:
    """Whether each shard ran a part of this job's tests, and not all of them."""
    return (job_folder / RECORD).exists()


def save_timings(parts: Parts, root: Path) -> Path:
    """Times of tests that an inventory no longer has are dropped; those of other suites and jobs stay."""
    timings = read_timings(root / COMMITTED) or Timings()
    jobs: dict[str, list[float]] = defaultdict(list)
    tests: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    known: dict[str, set[str]] = defaultdict(set)
    for result, folder in parts:
        shares = _shares(folder)
        for record in filter(None, map(read_record, shares)):
            for call in record.calls:
                known[record.suite].update(call.deselected, *call.lanes.values())
                for test, seconds in call.ran:
                    tests[record.suite][test].append(seconds)
        if not shares and result.outcome in PASSING - {"cached"}:
            jobs[result.id].append(result.seconds)
    timings.jobs |= _means(jobs)
    for suite, samples in tests.items():
        kept = {test: seconds for test, seconds in timings.tests.get(suite, {}).items() if test in known[suite]}
        timings.tests[suite] = kept | _means(samples)
    write_timings(root / COMMITTED, timings)
    return root / COMMITTED


def _shares(job_folder: Path) -> list[Path]:
    """The folders with its records. A merge gives each shard of a job one of its own."""
    return [job_folder] if is_share(job_folder) else sorted(filter(is_share, job_folder.glob("shard-*-of-*")))


def _means(samples: dict[str, list[float]]) -> dict[str, float]:
    return {name: round(sum(seconds) / len(seconds), 3) for name, seconds in samples.items()}


def _jobs(parts: Parts) -> list[_Job]:
    jobs: dict[str, _Job] = {}
    for result, folder in parts:
        job = jobs.setdefault(result.id, _Job(result.id, result.lane))
        job.green &= result.outcome in GREEN
        for share in _shares(folder):
            if record := read_record(share):
                job.records.append(record)
            else:
                job.damaged = True
    return list(jobs.values())


def _audit_shards(job: _Job, found: Audit) -> Iterator[str]:
    if job.damaged:
        yield f"its {RECORD} is damaged, so its tests cannot be audited. Run the job again."
    for calls in zip_longest(*(record.calls for record in job.records), fillvalue=CallRecord(lanes={})):
        due: Counter[str] = Counter()
        for call in calls:
            due |= Counter(call.lanes.get(job.lane, ()))
        ran = Counter(test for call in calls for test, _ in call.ran)
        missing, duplicated = sorted(due - ran), sorted(test for test in ran - due if test in due)
        found.missing += missing
        found.duplicated += duplicated
        if any(call.lanes != calls[0].lanes for call in calls):
            inventories = [set(call.inventory()) for call in calls]
            odd = sorted({test for test, _ in set.union(*inventories) - set.intersection(*inventories)})
            yield (
                f"its shards collected different tests: {list_briefly(odd, 3)}. "
                "Likely cause: other source or packages, or ids that hold a time, a path or a random value."
            )
        elif len({call.hash_seed for call in calls}) > 1:
            yield "its shards ran with different values of PYTHONHASHSEED, so one id may stand for different tests."
        elif len({call.grouping for call in calls}) > 1:
            yield "its shards grouped the tests differently. Give them the same 'group_by', plugins and options."
        if missing:
            yield f"{count(len(missing), 'test')} ran on no shard: {list_briefly(missing, 3)}. {_likely_cause(job)}"
        if duplicated:
            yield f"{count(len(duplicated), 'test')} ran more than once: {list_briefly(duplicated, 3)}. {_likely_cause(job)}"


def _likely_cause(job: _Job) -> str:
    shards = {record.shard or (1, 1) for record in job.records}
    totals = sorted({total for _, total in shards})
    if len(totals) > 1:
        return f"The runs disagree on the number of shards: {' and '.join(map(str, totals))}."
    if absent := [f"{index}/{totals[0]}" for index in range(1, totals[0] + 1) if (index, totals[0]) not in shards]:
        return f"It has no {RECORD} from shard {list_briefly(absent)}."
    if len({record.timings for record in job.records}) > 1:
        return f"The shards read different versions of {COMMITTED}. Commit that file."
    if any(record.matched_filters for record in job.records):
        return "The run had a filter."
    return "Likely cause: --failed, a filter, or shards with different inventories."


def _audit_lanes(jobs: Sequence[_Job], every_lane: bool) -> tuple[Audit, list[str]]:
    left_to: dict[tuple[str, str], set[str]] = defaultdict(set)  # by suite and lane
    takers: dict[tuple[str, str], list[_Job]] = defaultdict(list)
    for job in (job for job in jobs if job.records):
        suite = job.records[0].suite
        takers[suite, job.lane].append(job)
        for call in job.calls():
            for lane in call.lanes.keys() - {job.lane, LOCAL_ONLY}:
                left_to[suite, lane] |= set(call.lanes[lane]).difference(call.skipped_modules)
    found, problems = Audit(), list(_audit_snapshots(jobs))
    present = {job.lane for job in jobs}
    for (suite, lane), tests in sorted(left_to.items()):
        calls = [call for job in takers[suite, lane] for call in job.calls()]
        if every_lane and lane not in present:
            missing, cause = sorted(tests), "which has no run here. Add its run folders, or name the lanes with --lane"
        elif calls and all(job.green for job in takers[suite, lane]):
            missing, cause = (
                _unknown_to(calls, tests),
                "whose jobs do not collect them. Let them collect the whole suite",
            )
        else:
            continue
        if missing:
            found.missing += missing
            problems.append(
                f"{count(len(missing), 'test')} of suite {suite!r} ran in no lane: {list_briefly(missing, 3)}. "
                f"The split gives them to lane {lane!r}, {cause}."
            )
    return found, problems


def _audit_snapshots(jobs: Sequence[_Job]) -> Iterator[str]:
    """Yield a sentence for the snapshots that none of a job's shards used, nor the other lanes of its suite."""
    jobs = [job for job in jobs if job.records and job.green]
    reported = set()
    for job in jobs:
        for index, call in enumerate(job.records[0].calls):
            other_lanes = call.lanes.keys() - {job.lane}
            records = list(job.records)
            for other in jobs:
                if other.lane in other_lanes and other.records[0].suite == job.records[0].suite:
                    records += other.records
            uses = [use for record in records for each in record.calls[index : index + 1] for use in each.snapshot_uses]
            if not uses:
                continue
            tests = {test for test, _ in call.inventory()}.difference(call.skipped_modules)
            unused = unused_snapshots(uses, tests, never_run=call.lanes.get(LOCAL_ONLY, ()))
            if unused and unused not in reported:
                reported.add(unused)
                yield f"{job.id}: {unused}"


def _unknown_to(calls: Sequence[CallRecord], tests: set[str]) -> list[str]:
    unknown = tests.difference(*(group for call in calls for group in (call.deselected, *call.lanes.values())))
    skipped = tuple({module + end for call in calls for module in call.skipped_modules for end in ("::", "/")})
    return sorted(test for test in unknown if not test.startswith(skipped))
