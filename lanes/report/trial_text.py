"""Describes the trials, rules, tokens and confinement of jobs, for the terminal and for Markdown alike."""

from collections import Counter, defaultdict

from lanes.results import PASSING, Baseline, JobChange, JobResult, RuleRate, TrialResult
from lanes.spending import total_tokens
from lanes.text import dollars, duration, list_briefly, without_numbers

VERDICT_WORDS = {
    "worse": "worse",
    "better": "better",
    "noise": "within the noise",
    "unknown": "not comparable",
    "same": "the same",
    "new": "new",
    "gone": "gone",
}
_CONFINEMENTS = {"hidden": "checkout hidden", "paths_checked": "checkout readable, paths checked"}


def describe_spending(job: JobResult) -> str:
    """Return a text such as "12,000 tokens in, 800 out, $0.05, 4.1s a trial", with the figures that the job has."""
    parts = []
    if total_tokens(job.usage):
        parts.append(f"{job.usage.input_tokens:,} tokens in, {job.usage.output_tokens:,} out")
    if job.cost_usd is not None:
        parts.append(dollars(job.cost_usd))
    if job.trial_results:
        seconds = sum(trial.seconds for trial in job.trial_results)
        parts.append(f"{duration(seconds / len(job.trial_results))} a trial")
    return ", ".join(parts)


def describe_confinement(job: JobResult) -> str:
    """Return how the job's agent was kept from the checkout, or ""."""
    return _CONFINEMENTS.get(job.confinement, "")


def lowest_rates_first(job: JobResult) -> list[RuleRate]:
    """Return the job's rule rates in the order in which a list that may be cut short shows them."""
    return sorted(job.rule_rates, key=lambda rate: rate.passed / (rate.completed or 1))


def unpassed_trials(job: JobResult) -> list[tuple[str, TrialResult]]:
    """Return the trials that did not pass, grouped by outcome and reason.

    Each group is a text such as "trials 2, 5", and the first of those trials.
    """
    groups: defaultdict[tuple[str, str], list[TrialResult]] = defaultdict(list)
    for trial in job.trial_results:
        if trial.outcome not in PASSING and not trial.outcome == job.outcome == "skipped":
            groups[trial.outcome, without_numbers(trial.reason)].append(trial)
    described = []
    for trials in groups.values():
        noun = "trial" if len(trials) == 1 else "trials"
        described.append((f"{noun} {list_briefly([str(trial.number) for trial in trials], 8)}", trials[0]))
    return described


def describe_verdicts(baseline: Baseline) -> str:
    """Return how many jobs have each verdict, as in "1 worse, 2 within the noise"."""
    totals: Counter[str] = Counter(change.verdict for change in baseline.jobs)
    return ", ".join(f"{totals[verdict]:,} {words}" for verdict, words in VERDICT_WORDS.items() if totals[verdict])


def changes_worth_showing(baseline: Baseline) -> list[JobChange]:
    """Return the jobs about which the comparison has something to say, the worst first."""
    order = list(VERDICT_WORDS)
    return sorted((change for change in baseline.jobs if change.lines), key=lambda change: order.index(change.verdict))
