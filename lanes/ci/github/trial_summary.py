"""Renders pass rates, tokens and the comparison with a baseline as Markdown blocks of the run's summary."""

from collections.abc import Iterator, Sequence

from lanes.ci.github.markdown import code_span, collapsed_section, table
from lanes.pass_rates import describe_rate
from lanes.report import trial_text
from lanes.results import Baseline, JobResult, RunResult
from lanes.spending import total_tokens

_MAX_ROWS = 50
_MAX_TEXT_LENGTH = 300


def trial_blocks(result: RunResult) -> Iterator[str]:
    """Yield the changes since the baseline, a table of the repeated jobs and evals, and the details of each."""
    if result.baseline:
        yield from _baseline_blocks(result.baseline)
    jobs = [job for job in result.jobs if job.trials or job.confinement or total_tokens(job.usage)]
    if not jobs:
        return
    yield "### Trials and usage"
    yield _table(("Job", "Trials passed", "Required", "Inconclusive", "Usage", "Sandbox"), list(map(_job_row, jobs)))
    for job in jobs[:_MAX_ROWS]:
        if details := list(_detail_tables(job)):
            yield code_span(job.id) + "\n\n" + collapsed_section("Rules and trials", "\n\n".join(details))


def _job_row(job: JobResult) -> list[str]:
    trial_cells = ["", "", ""]
    if trials := job.trials:
        rate = describe_rate(trials.passed, trials.completed)
        trial_cells = [rate, f"{(job.pass_rate or 1) * 100:g}%", f"{trials.inconclusive:,}"]
    # GitHub would take the text between two dollar signs for a formula.
    spending = code_span(trial_text.describe_spending(job))
    return [code_span(job.id), *trial_cells, spending, trial_text.describe_confinement(job)]


def _detail_tables(job: JobResult) -> Iterator[str]:
    rules = []
    for rate in trial_text.lowest_rates_first(job):
        rules.append([code_span(rate.name, _MAX_TEXT_LENGTH), describe_rate(rate.passed, rate.completed)])
    if rules:
        yield _table(("Rule or test", "Passed"), rules)
    trials = []
    for numbers, trial in trial_text.unpassed_trials(job):
        trials.append([numbers, trial.outcome, code_span(trial.reason.partition("\n")[0], _MAX_TEXT_LENGTH)])
    if trials:
        yield _table(("Trials", "Outcome", "Reason"), trials)


def _baseline_blocks(baseline: Baseline) -> Iterator[str]:
    yield f"### Compared with run {code_span(baseline.run)}"
    if verdicts := trial_text.describe_verdicts(baseline):
        yield f"**Jobs:** {verdicts}"
    for change in trial_text.changes_worth_showing(baseline)[:_MAX_ROWS]:
        items = [f"- {code_span(line, _MAX_TEXT_LENGTH)}" for line in change.lines]
        yield f"{code_span(change.id)}: **{trial_text.VERDICT_WORDS[change.verdict]}**\n\n" + "\n".join(items)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    text = table(header, rows[:_MAX_ROWS])
    if len(rows) > _MAX_ROWS:
        text += f"\n\nAnd {len(rows) - _MAX_ROWS:,} more."
    return text
