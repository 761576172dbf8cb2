"""Gives `report.html` its data on evals and repeated jobs: the grid, the pass rates and the trials."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from lanes.pass_rates import percent, wilson_interval
from lanes.report.html.eval_grid import build_eval_grid
from lanes.report.html.json_element import json_element
from lanes.report.html.trial_details import trial_elements
from lanes.report.sanitize import one_line
from lanes.report.trial_text import lowest_rates_first
from lanes.results import JobResult, RunResult

MAX_RULE_RATES = 200
MAX_NAME_LENGTH = 300


class Rate(Struct):
    """A pass rate with its 95% confidence interval, as numbers for drawing and as the other reports write it."""

    passed: int
    completed: int
    low: float
    high: float
    percent: str
    interval: str


def eval_elements(result: RunResult, jobs: Sequence[JobResult], folder: Path, max_seconds: float) -> Iterator[bytes]:
    """Yield the JSON elements about `jobs`, which are those of the run that have an agent, a transcript or trials."""
    yield json_element(b"evals", build_eval_grid(result.jobs))
    for job in jobs:
        if job.trials:
            yield json_element(b"rates", _job_rates(job, job.trials.passed, job.trials.completed))
    yield from trial_elements(
        [job for job in jobs if job.started is not None or job.trial_results], folder, max_seconds
    )


def _job_rates(job: JobResult, passed: int, completed: int) -> dict[str, object]:
    rules = []
    for rule in lowest_rates_first(job)[:MAX_RULE_RATES]:
        rules.append({"name": one_line(rule.name, MAX_NAME_LENGTH), "rate": _rate(rule.passed, rule.completed)})
    return {
        "job": job.id,
        "rate": _rate(passed, completed),
        "rule_rates": rules,
        "unlisted_rates": len(job.rule_rates) - len(rules),
    }


def _rate(passed: int, completed: int) -> Rate:
    low, high = wilson_interval(passed, completed)
    share = percent(passed / completed) if completed else ""
    interval = f"{percent(low).removesuffix('%')}\N{EN DASH}{percent(high)}"
    return Rate(passed, completed, round(low, 3), round(high, 3), share, interval)
