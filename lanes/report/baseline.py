"""Compares a run with the earlier run that `--baseline` names: pass rates, tokens, cost and time."""

from collections.abc import Callable, Iterator, Sequence
from statistics import mean, median
from typing import Literal, NamedTuple

from lanes.engine.trial_series import rule_rates, trial_entries
from lanes.engine.trial_verdict import is_completed
from lanes.pass_rates import percent
from lanes.results import MAX_TEST_RATES, PASSING, Baseline, JobChange, JobResult, RuleRate, RunResult, TrialResult
from lanes.significance import SIGNIFICANCE_LEVEL, can_be_significant, fisher_exact, mann_whitney
from lanes.spending import total_tokens
from lanes.text import count, dollars, duration, list_briefly

_MAX_RULES = 10
# A machine's load shifts all trials of a run alike, which the test would take for a change if there are enough of them.
_MIN_SECONDS_OF_CHANGE = 0.1
_MIN_SHARE_OF_CHANGE = 0.1


class _RateChange(NamedTuple):
    """The comparison of two pass rates."""

    p_value: float
    verdict: Literal["worse", "better", "noise", "same"]
    text: str


def compare_runs(earlier: RunResult, run: RunResult) -> Baseline:
    """Return what has changed for each job. A job that neither run has started is left out."""
    unmatched = {job.id: job for job in earlier.jobs}
    changes = []
    for job in run.jobs:
        before = None
        for job_id in _ids_in_earlier_run(job.id, run.scope.os, earlier.scope.os):
            before = before or unmatched.pop(job_id, None)
        if before and (before.started is not None or job.started is not None):
            changes.append(_compare_jobs(before, job))
        elif job.started is not None:
            changes.append(JobChange(id=job.id, verdict="new", lines=["the baseline does not have this job"]))
    # A job is not gone if this run has merely not selected it, or has left it to another shard, machine or system.
    if not (run.scope.narrowed or run.scope.machine):
        planned = {*run.scope.expected, *(job.id for job in run.jobs)}
        for job in unmatched.values():
            if job.lane in run.scope.lanes and planned.isdisjoint((job.id, job.id.rpartition("@")[0])):
                changes.append(JobChange(id=job.id, verdict="gone", lines=["only the baseline has this job"]))
    return Baseline(run=earlier.id, jobs=changes)


def _ids_in_earlier_run(job_id: str, system: str, earlier_system: str) -> tuple[str, ...]:
    """Return the ids that a job may have had. A merge adds the system to the id of a job that ran on several."""
    return job_id, f"{job_id}@{system}", job_id.removesuffix(f"@{earlier_system}")


def _compare_jobs(before: JobResult, now: JobResult) -> JobChange:
    old = _completed_trials(before)
    new = _completed_trials(now)
    if not (old and new):
        line = f"pass rate: {_describe_job(before, old)} -> {_describe_job(now, new)}"
        return JobChange(id=now.id, verdict="unknown", lines=[line])
    change = _compare_rates(_rate_of(old), _rate_of(new))
    is_measured = before.trials or now.trials or total_tokens(before.usage) or total_tokens(now.usage)
    if change.verdict == "same" and not is_measured:
        return JobChange(id=now.id, verdict="same")
    lines = [f"pass rate: {change.text}", *_rule_lines(before, now)]
    if "cached" not in (before.outcome, now.outcome):  # A cached job has used neither tokens nor its usual time.
        lines += _spending_lines(old, new)
    return JobChange(id=now.id, verdict=change.verdict, lines=lines)


def _trials_of(job: JobResult) -> list[TrialResult]:
    """Return the job's trials. A job that is not repeated is one trial."""
    return job.trial_results or trial_entries({1: job})


def _completed_trials(job: JobResult) -> list[TrialResult]:
    return list(filter(is_completed, _trials_of(job)))


def _rate_of(completed: Sequence[TrialResult], name: str = "") -> RuleRate:
    return RuleRate(name=name, passed=sum(trial.outcome in PASSING for trial in completed), completed=len(completed))


def _describe_job(job: JobResult, completed: Sequence[TrialResult]) -> str:
    return _describe_rate(_rate_of(completed)) if completed else f"no completed trial ({job.outcome})"


def _describe_rate(rate: RuleRate) -> str:
    return f"{rate.passed}/{rate.completed} ({percent(rate.passed / rate.completed)})"


def _compare_rates(old: RuleRate, new: RuleRate) -> _RateChange:
    text = f"{_describe_rate(old)} -> {_describe_rate(new)}"
    gain = new.passed * old.completed - old.passed * new.completed
    if not gain:
        return _RateChange(1.0, "same", f"{text}, the same")
    p_value = fisher_exact(old.passed, old.completed, new.passed, new.completed)
    if noise := _describe_noise(p_value, old.completed, new.completed):
        return _RateChange(p_value, "noise", f"{text}, {noise}")
    verdict: Literal["worse", "better"] = "better" if gain > 0 else "worse"
    return _RateChange(p_value, verdict, f"{text}, {verdict} ({_describe_p_value(p_value)})")


def _describe_noise(p_value: float, old_size: int, new_size: int) -> str:
    """Return the words for a difference that chance could explain, or "" if it is significant."""
    if not can_be_significant(old_size, new_size):
        return "within the noise (too few trials to tell)"
    if p_value >= SIGNIFICANCE_LEVEL:
        return f"within the noise ({_describe_p_value(p_value)})"
    return ""


def _describe_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _rule_lines(before: JobResult, now: JobResult) -> Iterator[str]:
    """Yield a line for each rule or test whose pass rate has changed, the clearest change first."""
    old = _rates_by_name(before)
    new = _rates_by_name(now)
    old_names = list(old)
    old |= _unlisted_tests(before, new.keys() - old.keys())
    new |= _unlisted_tests(now, {*old_names} - new.keys())
    changes = [(_compare_rates(old[name], new[name]), name) for name in new if name in old]
    changes = sorted(entry for entry in changes if entry[0].verdict != "same")
    for change, name in changes[:_MAX_RULES]:
        yield f"{name}: {change.text}"
    if len(changes) > _MAX_RULES:
        yield f"and {count(len(changes) - _MAX_RULES, 'more changed rate')}"
    if added := [name for name in new if name not in old]:
        yield f"no rate in the baseline: {list_briefly(added, 3)}"
    if removed := [name for name in old if name not in new]:
        yield f"no rate in this run: {list_briefly(removed, 3)}"


def _rates_by_name(job: JobResult) -> dict[str, RuleRate]:
    rates = job.rule_rates if job.trials else rule_rates(_trials_of(job))
    return {rate.name: rate for rate in rates if rate.completed}


def _unlisted_tests(job: JobResult, names: set[str]) -> dict[str, RuleRate]:
    """Return a rate without failures for each of these tests, if the job's `rule_rates` has all tests that failed."""
    has_rules = any(trial.rules for trial in job.trial_results)
    if has_rules or not (job.trials and job.tests.total) or len(job.rule_rates) >= MAX_TEST_RATES:
        return {}
    completed = len(_completed_trials(job))
    return {name: RuleRate(name=name, passed=completed, completed=completed) for name in names}


def _spending_lines(old: Sequence[TrialResult], new: Sequence[TrialResult]) -> Iterator[str]:
    """Yield a line for each of the tokens, the cost and the time of a trial, if both runs have that figure."""
    figures: list[tuple[str, Callable[[TrialResult], float | None], Callable[[float], str]]] = [
        ("tokens", lambda trial: total_tokens(trial.usage) or None, "{:,.0f}".format),
        ("cost", lambda trial: trial.cost_usd, dollars),
        ("time", lambda trial: trial.seconds, _precise_duration),
    ]
    for name, figure_of, describe in figures:
        old_values = [value for value in map(figure_of, old) if value is not None]
        new_values = [value for value in map(figure_of, new) if value is not None]
        if old_values and new_values:
            yield f"{name} per trial: {_compare_values(old_values, new_values, describe, is_time=name == 'time')}"


def _compare_values(old: Sequence[float], new: Sequence[float], describe: Callable[[float], str], is_time: bool) -> str:
    before = median(old)
    now = median(new)
    if before == now:  # The medians hide a change in fewer than half of the trials.
        before = round(mean(old), 9)
        now = round(mean(new), 9)
    text = f"{describe(before)} -> {describe(now)}"
    if before == now:
        return f"{text}, the same"
    if before:
        text += f" ({now / before - 1:+.0%})"
    p_value = mann_whitney(old, new)
    if noise := _describe_noise(p_value, len(old), len(new)):
        return f"{text}, {noise}"
    if is_time and abs(now - before) < max(_MIN_SECONDS_OF_CHANGE, _MIN_SHARE_OF_CHANGE * before):
        return f"{text}, within the noise of a machine's load"
    return f"{text}, {'more' if now > before else 'less'} ({_describe_p_value(p_value)})"


def _precise_duration(seconds: float) -> str:
    return f"{seconds:.3f}s" if seconds < 1 else duration(seconds)
