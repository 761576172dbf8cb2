"""Decides whether a job has used more than its `budget` allows."""

import time

from lanes.config.model.budget import Budget
from lanes.engine.job_errors import override_outcome, record_problem
from lanes.engine.job_output import JobOutput
from lanes.outcome import FindingKind
from lanes.plan.request import PlannedJob
from lanes.results import PASSING, JobResult, Usage
from lanes.spending import Spending, total_spending, total_tokens
from lanes.text import dollars, duration


def exceeded(budget: Budget | None, usage: Usage, cost_usd: float | None, seconds: float) -> str:
    """Return a reason with the figures that are over the budget, or "" if none is. A limit itself may be reached."""
    if budget is None:
        return ""
    excesses = []
    tokens = total_tokens(usage)
    if budget.tokens is not None and tokens > budget.tokens:
        excesses.append(f"{tokens:,} tokens of {budget.tokens:,}")
    # The rounding keeps 0.1 + 0.2 within a budget of 0.3.
    if budget.cost_usd is not None and cost_usd is not None and round(cost_usd, 9) > budget.cost_usd:
        excesses.append(f"{dollars(cost_usd)} of {dollars(budget.cost_usd)}")
    if budget.time is not None and seconds > budget.time:
        excesses.append(f"{duration(seconds)} of {duration(budget.time)}")
    if not excesses:
        return ""
    return f"over its budget: it used {' and '.join(excesses)}"


def exceeded_so_far(job: PlannedJob, result: JobResult) -> str:
    """Return why a running job is over its budget, or "". For a trial, the trials that ended before it count too."""
    own = Spending(result.usage, result.cost_usd, time.time() - (result.started or time.time()))
    spent = total_spending([job.spent_before, own])
    return exceeded(job.definition.budget, spent.usage, spent.cost_usd, spent.seconds)


def enforce_budget(job: PlannedJob, output: JobOutput) -> None:
    """Take the pass from a job whose attempts have ended, unless its figures show that it has kept to its budget.

    A trial keeps its pass if it is over the budget, because the sum of the trials decides the outcome of their job.
    """
    result = output.result
    excess = "" if job.trial else exceeded_so_far(job, result)
    if result.outcome not in PASSING:
        if excess and excess.partition(":")[0] not in result.reason:
            result.reason += f"; {excess}"
    elif excess:
        override_outcome(output, FindingKind.COMMAND_FAILED, excess)
    elif key := _unreported_limit(job.definition.budget, result):
        record_problem(output, f"its budget cannot be checked: no transcript gives its '{key}'. Remove that limit.")


def _unreported_limit(budget: Budget | None, result: JobResult) -> str:
    """Return the key of a limit for which the result has no figure, so that it could never be exceeded, or ""."""
    if budget and budget.tokens is not None and not total_tokens(result.usage):
        return "tokens"
    if budget and budget.cost_usd is not None and result.cost_usd is None:
        return "cost_usd"
    return ""
