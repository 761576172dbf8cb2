"""Shows pass rates and the comparison with a baseline, as lines for the terminal and for CI logs."""

from collections.abc import Iterator

from lanes.pass_rates import describe_rate
from lanes.report.sanitize import one_line
from lanes.report.styled_lines import (
    BLANK_LINE,
    INDENT,
    MAX_LINE_LENGTH,
    OUTCOME_STYLES,
    Line,
    labelled_line,
    labelled_paragraph,
)
from lanes.report.trial_text import changes_worth_showing, describe_verdicts, lowest_rates_first, unpassed_trials
from lanes.results import Baseline, JobResult, RunResult
from lanes.text import count

_MAX_RULES = 20
_MAX_TRIAL_GROUPS = 5
_MAX_JOBS = 40
_CHANGE_STYLES = {"worse": "bold red", "better": "green"}


def trial_lines(job: JobResult) -> Iterator[Line]:
    """Yield a repeated job's reason, the trials that did not pass, and the pass rate of each rule."""
    groups = unpassed_trials(job)
    # The further lines of a failed job's reason quote a trial, which the groups show too.
    yield from labelled_paragraph("", job.reason.partition("\n")[0] if job.outcome == "failed" else job.reason)
    for numbers, trial in groups[:_MAX_TRIAL_GROUPS]:
        reason = one_line(trial.reason.partition("\n")[0], MAX_LINE_LENGTH)
        yield Line(INDENT, (f"{numbers}: {trial.outcome}", OUTCOME_STYLES[trial.outcome]), reason and f"  {reason}")
    yield from _omitted_lines(len(groups) - _MAX_TRIAL_GROUPS, "reason")
    rates = lowest_rates_first(job)
    texts = [describe_rate(rate.passed, rate.completed) for rate in rates[:_MAX_RULES]]
    for rate, text in zip(rates, texts, strict=False):
        style = "dim" if rate.passed == rate.completed else "yellow"
        yield Line(INDENT, (text.ljust(max(map(len, texts)) + 2), style), one_line(rate.name, MAX_LINE_LENGTH))
    yield from _omitted_lines(len(rates) - _MAX_RULES, "rate")


def pass_rate_lines(result: RunResult) -> Iterator[Line]:
    """Yield the part of the run's summary that has the repeated jobs' pass rates, and the changes since a baseline."""
    rows = []
    for job in result.jobs:
        if job.trials and job.outcome != "skipped":
            rate = describe_rate(job.trials.passed, job.trials.completed)
            rows.append((job, f"{rate}, {job.trials.inconclusive} inconclusive" if job.trials.inconclusive else rate))
    if len(rows) > 1:  # The rate of a single job is in the lines above.
        yield BLANK_LINE
        width = max(len(job.id) for job, _ in rows[:_MAX_JOBS])
        for index, (job, rate) in enumerate(rows[:_MAX_JOBS]):
            label = INDENT if index else "trials".ljust(len(INDENT))
            yield Line((label, "dim"), f"{job.id:<{width}}  ", (rate, OUTCOME_STYLES[job.outcome]))
        yield from _omitted_lines(len(rows) - _MAX_JOBS, "job")
    if result.baseline:
        yield BLANK_LINE
        yield from _baseline_lines(result.baseline)


def _baseline_lines(baseline: Baseline) -> Iterator[Line]:
    yield labelled_line("baseline", f"run {baseline.run}", describe_verdicts(baseline))
    changes = changes_worth_showing(baseline)
    for change in changes[:_MAX_JOBS]:
        yield labelled_line(change.verdict, change.id, style=_CHANGE_STYLES.get(change.verdict, "dim"))
        for line in change.lines:
            yield Line(INDENT, "  ", one_line(line, MAX_LINE_LENGTH))
    yield from _omitted_lines(len(changes) - _MAX_JOBS, "job")


def _omitted_lines(number: int, noun: str) -> Iterator[Line]:
    if number > 0:
        yield labelled_line("", f"and {count(number, f'more {noun}')}, in the report")
