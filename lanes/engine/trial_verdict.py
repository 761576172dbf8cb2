"""Decides the outcome of a repeated job from the outcomes of its trials. docs/reference/trials.md states the rules."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil

from msgspec import Struct

from lanes.outcome import Verdict
from lanes.pass_rates import describe_rate
from lanes.results import PASSING, JobResult, TrialResult, Trials
from lanes.text import count, without_full_stop

Trial = JobResult | TrialResult


class TrialPolicy(Struct, frozen=True):
    """What a repeated job asks of its trials."""

    planned: int
    pass_rate: float
    is_eval: bool = False  # The job grades a transcript, so an outage of a model's service can void a trial.

    def required_passes(self, trials: int) -> int:
        """Return how many of this many trials must pass. The arithmetic is exact, whereas 0.28 * 25 exceeds 7."""
        return ceil(Fraction(str(self.pass_rate)) * trials)

    def is_out_of_reach(self, failed: int) -> bool:
        """Return whether the pass rate would be missed even if all of the other planned trials passed."""
        return self.planned - failed < self.required_passes(self.planned)

    @property
    def required_completions(self) -> int:
        """How many trials must pass or fail for the job to have a verdict."""
        # One hang in twenty runs is what `--repeat` is meant to find, so it takes a `pass_rate` to excuse one.
        if self.pass_rate == 1 and not self.is_eval:
            return self.planned
        return self.planned // 2 + 1


def is_completed(trial: Trial) -> bool:
    """Return whether the trial has passed or failed."""
    return trial.outcome in PASSING or trial.outcome == "failed"


def count_trials(trials: Sequence[Trial]) -> Trials:
    """Count the trials. Every one that has neither passed nor failed counts as inconclusive."""
    return Trials(
        total=len(trials),
        passed=sum(trial.outcome in PASSING for trial in trials),
        inconclusive=sum(not is_completed(trial) for trial in trials),
    )


def decide_trials(trials: Sequence[TrialResult], policy: TrialPolicy, over_budget: str = "") -> Verdict:
    """Return the verdict on a job that will start no more trials. `trials` are those that it has started."""
    if all(trial.outcome == "skipped" for trial in trials) and len(trials) == policy.planned:
        return Verdict(outcome="skipped", reason=trials[0].reason)
    counts = count_trials(trials)
    completed = counts.completed
    tally = _describe_tally(counts, policy)
    failed = [trial for trial in trials if trial.outcome == "failed"]
    is_stopped = len(trials) < policy.planned or any(trial.outcome == "cancelled" for trial in trials)
    has_verdict = not is_stopped and completed >= policy.required_completions

    if over_budget:
        return Verdict(outcome="failed", reason=f"{over_budget}; {tally}")
    if errors := [trial for trial in trials if trial.outcome == "error"]:
        return Verdict(outcome="error", reason=f"{without_full_stop(_describe_trial(errors[0]))}; {tally}")
    if policy.is_out_of_reach(len(failed)) or (has_verdict and counts.passed < policy.required_passes(completed)):
        demand = _describe_demand(policy, completed if has_verdict else policy.planned)
        return Verdict(outcome="failed", reason=f"{tally}; {demand}\n{_describe_trial(failed[0])}")
    if is_stopped:
        return Verdict(outcome="cancelled", reason=f"the run was stopped; {tally}")
    if not has_verdict:
        undecided = next(trial for trial in trials if not is_completed(trial))
        demand = f"a verdict needs {count(policy.required_completions, 'completed trial')}"
        return Verdict(outcome="inconclusive", reason=f"{tally}; {demand}\n{_describe_trial(undecided)}")
    if policy.pass_rate == 1 and (hung := [trial for trial in trials if trial.agent_timed_out]):
        demand = "all must pass, and only an outage or a 'pass_rate' excuses an agent that does not finish"
        return Verdict(outcome="inconclusive", reason=f"{tally}; {demand}\n{_describe_trial(hung[0])}")
    if flaky := [trial for trial in trials if trial.outcome == "flaky"]:
        return Verdict(outcome="flaky", reason=f"{tally}\n{_describe_trial(flaky[0])}")
    return Verdict(outcome="passed", reason=tally)


def _describe_tally(counts: Trials, policy: TrialPolicy) -> str:
    """Return a text such as "trials passed: 4/5 (80%, 95% CI 38-96%), 1 inconclusive"."""
    completed = counts.completed
    parts = [f"trials passed: {describe_rate(counts.passed, completed)}" if completed else "no trial completed"]
    if counts.inconclusive:
        parts.append(f"{counts.inconclusive:,} inconclusive")
    if counts.total < policy.planned:
        parts.append(f"{policy.planned - counts.total:,} not started")
    return ", ".join(parts)


def _describe_demand(policy: TrialPolicy, trials: int) -> str:
    """Return what `pass_rate` asks of this many trials. The count explains why 2 of 3, shown as 67%, miss 0.67."""
    if policy.pass_rate == 1:
        return "all must pass"
    return f"pass_rate asks for {policy.pass_rate * 100:g}%, or {policy.required_passes(trials):,} of {trials:,}"


def _describe_trial(trial: TrialResult) -> str:
    return f"trial {trial.number}: {trial.reason or trial.outcome}"
