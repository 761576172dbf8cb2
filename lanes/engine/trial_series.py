"""Follows the trials of one repeated job in the main process, and combines their results into that of the job."""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from lanes.engine.budget import exceeded
from lanes.engine.trial_verdict import TrialPolicy, count_trials, decide_trials
from lanes.outcome import Verdict
from lanes.plan.request import PlannedJob
from lanes.results import Confinement, JobResult, RuleRate, RuleResult, TrialResult
from lanes.spending import Spending, total_spending
from lanes.text import list_briefly

_WEAKEST_FIRST: tuple[Confinement, ...] = ("paths_checked", "hidden")


class TrialSeries:
    """The trials of one repeated job that have started so far."""

    def __init__(self, job: PlannedJob, fail_fast: bool) -> None:
        self.job = job
        self.ended: dict[int, JobResult] = {}  # By the trial's number.
        self.running: dict[int, JobResult] = {}  # The result that each would have if the run were stopped now.
        self.spent = Spending()  # By the trials that have ended.
        self._policy = TrialPolicy(job.trial_count, job.definition.pass_rate, job.definition.is_graded)
        self._stops_when_lost = fail_fast and not job.definition.allow_failure
        self._failed = 0
        self._has_error = False

    def start(self, trial: PlannedJob) -> None:
        self.running[trial.trial] = replace(trial.result(), reason="", started=round(time.time(), 3))

    def end(self, number: int, result: JobResult) -> None:
        del self.running[number]
        self.ended[number] = result
        self.spent = total_spending([self.spent, result])
        self._failed += result.outcome == "failed"
        self._has_error |= result.outcome == "error"

    @property
    def wants_more(self) -> bool:
        """Whether another trial should start. After an error, the rest would probably spend money on the same one."""
        if self._has_error or self._over_budget():
            return False
        if self._stops_when_lost and self._policy.is_out_of_reach(self._failed):
            return False
        return len(self.ended) + len(self.running) < self._policy.planned

    def result(self) -> JobResult:
        """Return the job's result as it is now, without the fields that depend on the trials' files."""
        trials = self.ended | self.running
        verdict = decide_trials(trial_entries(trials), self._policy, self._over_budget())
        return combine_trials(self.job.result(), trials, verdict)

    def _over_budget(self) -> str:
        return exceeded(self.job.definition.budget, self.spent.usage, self.spent.cost_usd, self.spent.seconds)


def trial_entries(trials: Mapping[int, JobResult]) -> list[TrialResult]:
    """Return the `trial_results` for these results, which are given by the trial's number."""
    entries = []
    for number, trial in sorted(trials.items()):
        entries.append(
            TrialResult(
                number=number,
                outcome=trial.outcome,
                reason=trial.reason,
                seconds=trial.seconds,
                dir=trial.dir,
                usage=trial.usage,
                cost_usd=trial.cost_usd,
                rules=trial.rules,
                agent_timed_out=trial.agent_timed_out,
            )
        )
    return entries


def combine_trials(job: JobResult, trials: Mapping[int, JobResult], verdict: Verdict) -> JobResult:
    """Return the result of a repeated job. `job` is its result as planned, and `trials` are by number."""
    results = [trial for _, trial in sorted(trials.items())]
    spent = total_spending(results)
    periods = [(trial.started, trial.started + trial.seconds) for trial in results if trial.started is not None]
    started = min((start for start, _ in periods), default=time.time())
    confinements = {trial.confinement for trial in results}
    entries = trial_entries(trials)
    problems = []
    narrowed = []
    for trial in results:
        problems += trial.problems
        narrowed += trial.narrowed
    return replace(
        job,
        outcome=verdict.outcome,
        reason=verdict.reason,
        skipped_for="session" if verdict.outcome == "skipped" else "",
        attempts=max(trial.attempts for trial in results),
        started=started,
        seconds=round(max((end for _, end in periods), default=started) - started, 3),
        usage=spent.usage,
        cost_usd=spent.cost_usd,
        vendor=max(trial.vendor for trial in results),
        confinement=next((kind for kind in _WEAKEST_FIRST if kind in confinements), ""),
        trials=count_trials(entries),
        trial_results=entries,
        rule_rates=rule_rates(entries),
        narrowed=list(dict.fromkeys(narrowed)),
        notes=combine_notes(trials),
        problems=list(dict.fromkeys(problems)),
    )


def rule_name(rule: RuleResult) -> str:
    """Return the name under which a rule's results are counted, such as "no edits: absence: write (turn 1)"."""
    name = rule.rule if rule.rule == rule.assertion else f"{rule.assertion}: {rule.rule}"
    if rule.turn is None or f"turn {rule.turn}" in rule.assertion:
        return name
    return f"{name} (turn {rule.turn})"


def rule_rates(trials: Sequence[TrialResult]) -> list[RuleRate]:
    """Return how often each rule has passed in these trials."""
    rates: dict[str, RuleRate] = {}
    for trial in trials:
        outcomes: dict[str, set[str]] = {}  # Two files may have assertions with the same name and rule.
        for rule in trial.rules:
            outcomes.setdefault(rule_name(rule), set()).add(rule.outcome)
        for name, seen in outcomes.items():
            rate = rates.setdefault(name, RuleRate(name=name, passed=0, completed=0))
            rate.passed += seen == {"passed"}
            rate.completed += seen == {"passed"} or "failed" in seen
    return list(rates.values())


def combine_notes(trials: Mapping[int, JobResult]) -> list[str]:
    """Return each of the trials' notes once. One that not all of them have is given with the numbers of its trials."""
    numbers_by_note: dict[str, list[str]] = {}
    for number, trial in sorted(trials.items()):
        for note in trial.notes:
            numbers_by_note.setdefault(note, []).append(str(number))
    notes = []
    for note, numbers in numbers_by_note.items():
        noun = "trial" if len(numbers) == 1 else "trials"
        notes.append(note if len(numbers) == len(trials) else f"{noun} {list_briefly(numbers)}: {note}")
    return notes
