"""Judges a repeated job whose tests were divided among shards.

Each shard's verdict is about its own tests. Two shards that each pass four trials of five may have failed in different
ones, and then the job has passed only three.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from lanes.engine.trial_verdict import TrialPolicy, count_trials, decide_trials
from lanes.outcome import worst
from lanes.results import GREEN, MAX_TEST_RATES, JobResult, TrialResult


def judge_trials(total: JobResult, shards: Mapping[str, JobResult]) -> None:
    """Give `total` the trials of all shards, which are by name. A trial has the worst of its outcomes on them.

    The job stays red if a shard was. Otherwise the combined trials decide.
    """
    parts: dict[int, list[TrialResult]] = {}
    for name, job in shards.items():
        for trial in job.trial_results:
            # `copy_outputs.py` puts the files of each shard in a subfolder with its name.
            folder = f"{total.dir}/{name}/trials/{trial.number}"
            parts.setdefault(trial.number, []).append(replace(trial, dir=folder))
    total.trial_results = [_whole_trial(parts[number], len(shards)) for number in sorted(parts)]
    total.trials = count_trials(total.trial_results)
    total.rule_rates = [rate for job in shards.values() for rate in job.rule_rates][:MAX_TEST_RATES]
    if total.outcome in GREEN and all(job.outcome != "skipped" for job in shards.values()):
        pass_rate = max(job.pass_rate or 1.0 for job in shards.values())
        verdict = decide_trials(total.trial_results, TrialPolicy(len(parts), pass_rate))
        total.outcome = verdict.outcome
        total.reason = verdict.reason
        total.explained_by_tests = False


def _whole_trial(parts: Sequence[TrialResult], shard_count: int) -> TrialResult:
    outcome = worst(part.outcome for part in parts)
    trial = next(part for part in parts if part.outcome == outcome)
    trial = replace(trial, seconds=round(sum(part.seconds for part in parts), 3))
    is_partial = len(parts) < shard_count or any(part.outcome == "skipped" for part in parts)
    if outcome in GREEN and is_partial:
        return replace(trial, outcome="inconclusive", reason="not every shard has run it")
    return trial
