"""Combines the job results of the input runs into one result for each job and operating system.

The rules that rank outcomes and decide them are those of `lanes.outcome`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from lanes.audit.input_run import InputRun
from lanes.audit.suites import has_suite_record
from lanes.junit.failure_groups import group_failures
from lanes.merge import plain_junit
from lanes.merge.divided_trials import judge_trials
from lanes.outcome import AttemptReport, Finding, FindingKind, decide_outcome, worst
from lanes.results import GREEN, PASSING, Audit, Counts, JobResult
from lanes.text import count, safe_name


class ShardResult(Struct, frozen=True):
    """One job's result in one input run."""

    job: JobResult
    run: InputRun

    @property
    def folder(self) -> Path:
        return self.run.folder / self.job.dir

    @property
    def is_divided(self) -> bool:
        """Whether the job's tests are divided among the shards, so that this result covers only its shard's tests."""
        return self.job.id in self.run.scope.divided or has_suite_record(self.folder)

    @property
    def is_in_selected_lane(self) -> bool:
        """Whether the run selected the job's lane by name. If not, the job ran only because another job needs it."""
        return self.job.lane in self.run.scope.lanes

    @property
    def name(self) -> str:
        """The shard's name in the merged run's folders and logs, such as `shard-1-of-3`."""
        index, shard_count = self.run.shard
        return f"shard-{index}-of-{shard_count}"


class CombinedJob(Struct, frozen=True):
    """One job of the merged run, with the shard results that it was made from."""

    result: JobResult
    shards: list[ShardResult]  # There are several only if the job's tests were divided among shards.


def combine_jobs(runs: Sequence[InputRun], deferred: Collection[str]) -> list[CombinedJob]:
    """Return the jobs of the merged run, in the order of the plan.

    A job that ran on several operating systems gets one entry for each, with an id such as `main/unit@linux`. The
    entries of a `deferred` job get such ids too, because `--finish` will add an entry under the plain id.
    """
    combined = []
    for job_id, results_by_system in _group_by_job_and_system(runs).items():
        entries = _entries_by_system(results_by_system, is_deferred=job_id in deferred)
        for system, entry in entries.items():
            if len(entries) > 1 or job_id in deferred:
                entry.result.id += f"@{system}"
                _extend_folder_name(entry.result, f"@{safe_name(system)}")
            combined.append(entry)
    _make_folder_names_unique(entry.result for entry in combined)
    return combined


def judge_sharded_thresholds(jobs: Iterable[CombinedJob]) -> None:
    """Judge the coverage thresholds in the commands of the jobs whose tests the shards divided."""
    for job in jobs:
        if len(job.shards) < 2:
            continue
        job.result.coverage_records = sum(shard.job.coverage_records for shard in job.shards)
        _, shard_count = job.shards[0].run.shard
        if job.result.coverage_records and len(job.shards) == shard_count:  # The audit reports a missing shard.
            from lanes.combined_coverage.session_thresholds import judge_shards

            judge_shards(job.result, [(shard.job, shard.folder) for shard in job.shards])


def _group_by_job_and_system(runs: Sequence[InputRun]) -> dict[str, dict[str, list[ShardResult]]]:
    """Return the shard results by job id and then by operating system. The jobs are in the order of the plan."""
    groups: dict[str, dict[str, list[ShardResult]]] = {}
    positions: dict[str, int] = {}
    for run in runs:
        # A shard has results for only some of the jobs, but `expected` lists all of them in order.
        for job_id in run.scope.expected:
            positions.setdefault(job_id, len(positions))
        for job in run.jobs:
            # A job without a lane holds the plain JUnit files of an earlier merge. Two of those are different jobs.
            job_id = job.id if job.lane else f"{job.id}-{run.result.id}"
            # The job's problems are also among its run's, where the audit reports them.
            result = ShardResult(replace(job, id=job_id, problems=[]), run)
            groups.setdefault(job_id, {}).setdefault(run.scope.os, []).append(result)
    return dict(sorted(groups.items(), key=lambda item: positions.get(item[0], len(positions))))


def _entries_by_system(results_by_system: Mapping[str, list[ShardResult]], is_deferred: bool) -> dict[str, CombinedJob]:
    """Return a job's combined result for each operating system, without the systems that the job is not meant for.

    A job is not meant for a system that skipped it because of its `os`, because a job that it needs was skipped, or
    because no job notified it. If that is true of every system, one skipped entry stays, unless `--finish` will run
    the job.
    """
    entries = {}
    skipped = {}
    for system, results in results_by_system.items():
        notified_results = [result for result in results if result.job.skipped_for != "not_notified"]
        entry = _worst_execution(notified_results or results)
        entry.result.notified = {}
        for result in results:
            entry.result.notified = result.job.notified | entry.result.notified  # The first shard's posargs count.
        # A machine of a pipeline gets only the jobs that are meant for its system, so there a skipped need is news.
        is_meant_for_system = entry.result.skipped_for == "need" and results[0].run.scope.machine
        if entry.result.skipped_for in ("os", "need", "not_notified") and not is_meant_for_system:
            skipped[system] = entry
        else:
            entries[system] = entry
    if entries or is_deferred:
        return entries
    # An entry that blames `os` fails the merge, so it is chosen only if every system's entry does.
    system = min(skipped, key=lambda system: skipped[system].result.skipped_for == "os")
    return {system: skipped[system]}


def _worst_execution(results: Sequence[ShardResult]) -> CombinedJob:
    """Return the worst of a job's executions on one operating system, so that no pass hides a failure.

    A job runs again in every run that needs it. The shards that divided a job's tests count as one execution.
    """
    groups = defaultdict(list)
    for result in results:
        scope = result.run.scope
        # Runs that only needed the job are shards of one execution only if they selected the same jobs.
        selection = () if result.is_in_selected_lane else tuple(scope.expected)
        _, shard_count = result.run.shard
        groups[scope.commit, scope.config, selection, shard_count].append(result)

    executions = []
    for group in groups.values():
        if len(group) > 1 and any(result.is_divided for result in group):
            shards = _worst_of_each_shard(group)
            executions.append(CombinedJob(_add_up(shards), shards))
        else:
            executions += [CombinedJob(replace(result.job), [result]) for result in group]

    outcome = worst(execution.result.outcome for execution in executions)
    equally_bad = [execution for execution in executions if execution.result.outcome == outcome]
    for execution in equally_bad:
        if execution.shards[0].is_in_selected_lane:
            return execution
    return equally_bad[0]


def _worst_of_each_shard(results: Sequence[ShardResult]) -> list[ShardResult]:
    """Return one result for each shard, in the order of the shards. Of equally bad results, the last one counts."""
    by_shard: dict[tuple[int, int], ShardResult] = {}
    for result in results:
        known = by_shard.get(result.run.shard, result)
        if worst([known.job.outcome, result.job.outcome]) == result.job.outcome:
            by_shard[result.run.shard] = result
    return [by_shard[shard] for shard in sorted(by_shard)]


def _add_up(shards: Sequence[ShardResult]) -> JobResult:
    """Return the result of a job whose tests these shards divided: the worst outcome, and the sum of the tests."""
    jobs = [shard.job for shard in shards]
    skipped = [job for job in jobs if job.outcome == "skipped"]
    # A shard that got no tests may pass without starting the Nox session that skipped itself on the other shards.
    if skipped and all(job.outcome in GREEN and not job.tests.total for job in jobs):
        return replace(skipped[0])

    outcome = worst(job.outcome for job in jobs)
    worst_job = next(job for job in jobs if job.outcome == outcome)
    start_times = [job.started for job in jobs if job.started is not None]
    total = replace(
        worst_job,
        reason=_describe_shards(_shards_to_blame(shards)),
        attempts=max(job.attempts for job in jobs),
        seconds=round(sum(job.seconds for job in jobs), 3),
        started=min(start_times, default=None),
        explained_by_tests=_is_explained_by_tests(jobs),
        tests=_add_up_tests(jobs),
        failures=group_failures(job.failures for job in jobs).listed(),
        flaky_tests=[],
        hung_tests=[],
        audit=Audit(),
        notes=[],
    )
    for job in jobs:
        total.flaky_tests += job.flaky_tests
        total.hung_tests += job.hung_tests
        total.audit.missing += job.audit.missing
        total.audit.duplicated += job.audit.duplicated
        total.notes += job.notes
    total.notes = list(dict.fromkeys(total.notes))
    if any(job.trials for job in jobs):
        judge_trials(total, {shard.name: shard.job for shard in shards})
    if total.outcome in GREEN:
        _check_green_total(total, shards)
    return total


def _add_up_tests(jobs: Sequence[JobResult]) -> Counts:
    """Return the sum of the shards' test counts.

    Deselected tests are not added up. Every shard collects the whole suite, so each has counted the same ones.
    """
    total = Counts.sum(job.tests for job in jobs)
    return replace(total, deselected=max(job.tests.deselected for job in jobs))


def _is_explained_by_tests(jobs: Sequence[JobResult]) -> bool:
    """Return whether the test cases alone show the outcome of at least one shard, and of each that did not pass."""
    for job in jobs:
        if job.outcome not in PASSING and not job.explained_by_tests:
            return False
    return any(job.explained_by_tests for job in jobs)


def _shards_to_blame(shards: Sequence[ShardResult]) -> list[ShardResult]:
    """Return the shards that did not pass, or the flaky shards if all of them passed."""
    if not_passed := [shard for shard in shards if shard.job.outcome not in PASSING]:
        return not_passed
    return [shard for shard in shards if shard.job.outcome == "flaky"]


def _check_green_total(total: JobResult, shards: Sequence[ShardResult]) -> None:
    """Turn the combined result of a job's shards red if one shard was `skipped`, or fewer than `min_tests` executed."""
    findings = []
    if any(shard.job.outcome == "skipped" for shard in shards):
        findings.append(Finding(FindingKind.MISSING_EVIDENCE, total.reason))
    is_filtered = any(shard.run.scope.is_filtered for shard in shards)
    verdict = decide_outcome(AttemptReport(findings=findings, tests=total.tests, partial=is_filtered), total.min_tests)
    if verdict.outcome not in GREEN:
        total.outcome = verdict.outcome
        total.reason = verdict.reason
        total.explained_by_tests = False


def _describe_shards(shards: Sequence[ShardResult]) -> str:
    """Return one line for each shard's reason. Several lines get a headline, because summaries show only one line."""
    lines = []
    if len(shards) > 1:
        outcomes = Counter(shard.job.outcome for shard in shards)
        lines.append(", ".join(f"{outcome} on {count(number, 'shard')}" for outcome, number in outcomes.items()))
    for shard in shards:
        index, shard_count = shard.run.shard
        lines.append(f"shard {index}/{shard_count}: {shard.job.reason or shard.job.outcome}")
    return "\n".join(lines)


def _make_folder_names_unique(jobs: Iterable[JobResult]) -> None:
    """Add a number to each job folder whose name is taken. Case is ignored, as some file systems ignore it."""
    uses = Counter([plain_junit.FOLDER])
    for job in jobs:
        uses[job.dir.lower()] += 1
        number = uses[job.dir.lower()]
        if number > 1:
            _extend_folder_name(job, f"~{number}")  # `safe_name` never returns a tilde, so no other job has this name.


def _extend_folder_name(job: JobResult, suffix: str) -> None:
    job.trial_results = [
        replace(trial, dir=job.dir + suffix + trial.dir.removeprefix(job.dir)) for trial in job.trial_results
    ]
    job.dir += suffix
