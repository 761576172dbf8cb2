"""Audits a suite's tests across jobs: over the shards of each job, and over the lanes of each suite.

The audit reads only the jobs' results and their `suite.json` files, so it works on run folders from other machines.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct

from lanes.injected.partition import LOCAL_ONLY
from lanes.plan.timings import TIMINGS_FILE
from lanes.results import GREEN, Audit, JobResult
from lanes.runners.suites.suite_record import RECORD, CallRecord, Record, read_record
from lanes.runners.suites.unused_snapshots import unused_snapshots
from lanes.text import count, list_briefly

JobFolders = Sequence[tuple[JobResult, Path]]  # Each job's result with its folder. A job appears once for each shard.


class _AuditedJob(Struct):
    """One job, with the suite records of all of its shards."""

    id: str
    lane: str
    records: list[Record] = []
    is_green: bool = True  # A red job's own outcome explains its missing tests, so they get no further message.
    has_damaged_record: bool = False

    @property
    def suite(self) -> str:
        return self.records[0].suite

    def calls(self) -> Iterator[CallRecord]:
        """Yield the record of each invocation of the test runner, such as pytest, on every shard."""
        for record in self.records:
            yield from record.calls


def audit_suites(job_folders: JobFolders, *, every_lane: bool) -> tuple[Audit, list[str]]:
    """Return the tests that did not run exactly once, and a message for each problem.

    The jobs must all come from one operating system. With `every_lane`, the tests of a lane that has no job among
    them count as missing.
    """
    jobs = _read_jobs(job_folders)
    audit, problems = _audit_lanes(jobs, every_lane)
    for job in jobs:
        for problem in _audit_shards(job, audit):
            if job.is_green:
                problems.append(f"{job.id}: {problem}")
    return audit, problems


def audit_lanes(job_folders: JobFolders) -> tuple[Audit, list[str]]:
    """Return the tests that the suite's `split` gives to a lane whose jobs did not collect them, with messages.

    Such a test ran nowhere: the lane that collected it left it to the other lane. This audits a single run, which need
    not hold every shard or every lane.
    """
    return _audit_lanes(_read_jobs(job_folders), every_lane=False)


def has_suite_record(job_folder: Path) -> bool:
    """Return whether a job's folder holds a `suite.json`. Only a job whose suite has an inventory writes that file."""
    return (job_folder / RECORD).exists()


def folders_with_suite_record(job_folder: Path) -> list[Path]:
    """Return the folders that hold a job's `suite.json`: the job's own, or in a merged run one for each shard."""
    if has_suite_record(job_folder):
        return [job_folder]
    return sorted(filter(has_suite_record, job_folder.glob("shard-*-of-*")))


def absent_shards(present: Collection[tuple[int, int]], shard_count: int) -> list[str]:
    """Return the shards that are not `present`, in the form `2/3`. Each present shard is (index, number of shards)."""
    absent = []
    for index in range(1, shard_count + 1):
        if (index, shard_count) not in present:
            absent.append(f"{index}/{shard_count}")
    return absent


def _read_jobs(job_folders: JobFolders) -> list[_AuditedJob]:
    """Read every `suite.json`, and return one entry for each job id."""
    jobs: dict[str, _AuditedJob] = {}
    for result, job_folder in job_folders:
        job = jobs.setdefault(result.id, _AuditedJob(result.id, result.lane))
        if result.outcome not in GREEN:
            job.is_green = False
        for folder in folders_with_suite_record(job_folder):
            if record := read_record(folder):
                job.records.append(record)
            else:
                job.has_damaged_record = True
    return list(jobs.values())


def _audit_shards(job: _AuditedJob, audit: Audit) -> list[str]:
    """Add the tests that the job's shards missed or repeated to `audit`, and return a message for each problem."""
    problems = []
    if job.has_damaged_record:
        problems.append(f"its {RECORD} is damaged, so its tests cannot be audited. Run the job again.")
    # A command may call pytest several times. Each call is compared with the same call on the other shards.
    calls_by_shard = [record.calls for record in job.records]
    for calls in zip_longest(*calls_by_shard, fillvalue=CallRecord(lanes={})):
        missing, duplicated = _missing_and_duplicated(calls, job.lane)
        audit.missing += missing
        audit.duplicated += duplicated
        if disagreement := _describe_disagreement(calls):
            problems.append(disagreement)
        for tests, fault in ((missing, "ran on no shard"), (duplicated, "ran more than once")):
            if tests:
                problems.append(f"{count(len(tests), 'test')} {fault}: {list_briefly(tests, 3)}. {_likely_cause(job)}")
    return problems


def _missing_and_duplicated(calls: Sequence[CallRecord], lane: str) -> tuple[list[str], list[str]]:
    """Return the lane's tests that ran in none of the calls, and those that ran more than once.

    The ids are counted, and not held in sets, because masking a secret can make the ids of two tests equal.
    """
    expected: Counter[str] = Counter()
    ran: Counter[str] = Counter()
    for call in calls:
        expected |= Counter(call.lanes.get(lane, ()))
        ran.update(test for test, _seconds in call.ran)
    surplus = ran - expected
    return sorted(expected - ran), sorted(surplus.keys() & expected.keys())


def _describe_disagreement(calls: Sequence[CallRecord]) -> str | None:
    """Return a message if the shards differ in the tests that they collected, their hash seed, or their test groups."""
    if any(call.lanes != calls[0].lanes for call in calls):
        inventories = [set(call.inventory()) for call in calls]
        not_on_every_shard = set.union(*inventories) - set.intersection(*inventories)
        differing = sorted({test for test, _lane in not_on_every_shard})
        return (
            f"its shards collected different tests: {list_briefly(differing, 3)}. "
            "Likely cause: other source or packages, or ids that hold a time, a path or a random value."
        )
    if len({call.hash_seed for call in calls}) > 1:
        return "its shards ran with different values of PYTHONHASHSEED, so one id may stand for different tests."
    if len({call.grouping for call in calls}) > 1:
        return "its shards grouped the tests differently. Give them the same 'group_by', plugins and options."
    return None


def _likely_cause(job: _AuditedJob) -> str:
    """Return a sentence that guesses why the job's shards missed or repeated tests."""
    shards = {record.shard or (1, 1) for record in job.records}
    shard_counts = sorted({shard_count for _index, shard_count in shards})
    if len(shard_counts) > 1:
        return f"The runs disagree on the number of shards: {' and '.join(map(str, shard_counts))}."
    if absent := absent_shards(shards, shard_counts[0]):
        return f"It has no {RECORD} from shard {list_briefly(absent)}."
    if len({record.timings for record in job.records}) > 1:
        return f"The shards read different versions of {TIMINGS_FILE}. Commit that file."
    if any(record.matched_filters for record in job.records):
        return "The run had a filter."
    return "Likely cause: --failed, a filter, or shards with different inventories."


def _audit_lanes(jobs: Sequence[_AuditedJob], every_lane: bool) -> tuple[Audit, list[str]]:
    """Return the tests that the split gave to a lane that did not collect them, and a message for each problem.

    The messages also cover the test snapshots that no lane used.
    """
    suite_jobs = [job for job in jobs if job.records]
    green_jobs = [job for job in suite_jobs if job.is_green]
    audit = Audit()
    problems = list(_audit_snapshots(green_jobs))
    present_lanes = {job.lane for job in jobs}
    for (suite, lane), tests in sorted(_tests_left_to_other_lanes(suite_jobs).items()):
        if every_lane and lane not in present_lanes:
            missing = sorted(tests)
            cause = "which has no run here. Add its run folders, or name the lanes with --lane"
        else:
            lane_jobs = [job for job in suite_jobs if job.suite == suite and job.lane == lane]
            missing = _not_collected(tests, lane_jobs)
            cause = "whose jobs do not collect them. Let them collect the whole suite"
        if missing:
            audit.missing += missing
            problems.append(
                f"{count(len(missing), 'test')} of suite {suite!r} ran in no lane: {list_briefly(missing, 3)}. "
                f"The split gives them to lane {lane!r}, {cause}."
            )
    return audit, problems


def _tests_left_to_other_lanes(jobs: Sequence[_AuditedJob]) -> dict[tuple[str, str], set[str]]:
    """Return the tests that a job collected but the split gave to another lane, by suite and by that other lane."""
    tests: dict[tuple[str, str], set[str]] = defaultdict(set)
    for job in jobs:
        for call in job.calls():
            for lane in call.lanes.keys() - {job.lane, LOCAL_ONLY}:
                tests[job.suite, lane] |= set(call.lanes[lane]).difference(call.skipped_modules)
    return tests


def _not_collected(tests: set[str], jobs: Sequence[_AuditedJob]) -> list[str]:
    """Return the tests that none of the jobs collected, deselected, or skipped with their module.

    The list is empty if the jobs recorded no inventory, or one of them is not green and may have stopped collecting.
    It is also empty if one of them collected only the files that `--failed` needed.
    """
    calls: list[CallRecord] = []
    for job in jobs:
        calls += job.calls()
    if not calls or any(call.is_partial for call in calls) or not all(job.is_green for job in jobs):
        return []
    uncollected = set(tests)
    skipped_prefixes = set()
    for call in calls:
        uncollected.difference_update(call.deselected)
        for collected in call.lanes.values():
            uncollected.difference_update(collected)
        for module in call.skipped_modules:
            skipped_prefixes.update([f"{module}::", f"{module}/"])
    prefixes = tuple(skipped_prefixes)
    return sorted(test for test in uncollected if not test.startswith(prefixes))


def _audit_snapshots(jobs: Sequence[_AuditedJob]) -> Iterator[str]:
    """Yield a message for the syrupy snapshots that no test used, in any shard or lane of the job's suite."""
    reported = set()
    for job in jobs:
        for index, call in enumerate(job.records[0].calls):
            uses = []
            for record in _records_that_share_tests(job, call, jobs):
                if index < len(record.calls):
                    uses += record.calls[index].snapshot_uses
            if not uses:
                continue
            tests = {test for test, _lane in call.inventory()}.difference(call.skipped_modules)
            unused = unused_snapshots(uses, tests, never_run=call.lanes.get(LOCAL_ONLY, ()))
            if unused and unused not in reported:
                reported.add(unused)
                yield f"{job.id}: {unused}"


def _records_that_share_tests(job: _AuditedJob, call: CallRecord, jobs: Sequence[_AuditedJob]) -> list[Record]:
    """Return the records of the job's shards, and those of the other lanes to which its `call` left tests."""
    other_lanes = call.lanes.keys() - {job.lane}
    records = list(job.records)
    for other in jobs:
        if other.lane in other_lanes and other.suite == job.suite:
            records += other.records
    return records
