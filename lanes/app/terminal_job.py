"""Decides whether a job of the run gets the terminal from which Lanes was started."""

import os
import re
import shlex

from msgspec.structs import replace

from lanes.app.choose_reporters import main_reporter_name
from lanes.plan.request import Plan, PlannedJob

_STDIN = 0
_STDOUT = 1
_DEBUGGER_OPTION = r"(?<!\S)--(?:pdb|trace)(?!\S)"


def with_terminal_job(plan: Plan) -> Plan:
    """Return the plan with its `terminal_job` set, if one job was selected and a person is at the terminal."""
    if not (os.isatty(_STDIN) and os.isatty(_STDOUT)) or plan.on_ci or plan.request.bisect:
        return plan
    from lanes.system.keyboard import is_in_foreground

    if not is_in_foreground(_STDIN) or main_reporter_name(plan.request, os.environ) != "terminal":
        return plan
    selected = [job for job in plan.jobs.values() if job.is_selected and job.settled is None]
    if not selected or selected[0].definition.is_graded:
        return plan
    job = selected[0]
    if len(selected) > 1:
        advice = f"run one job alone, as in: {job.rerun}"
    elif job.trial_count > 1:
        advice = "run one trial, with --repeat 1"
    elif job.definition.container:
        advice = f"start pytest from a shell in the container: lanes shell {shlex.quote(job.id)}"
    else:
        if job.has_workers and _asks_for_debugger(job, plan):
            job = replace(job, definition=replace(job.definition, workers=1))
        return replace(plan, jobs=plan.jobs | {job.id: job}, terminal_job=job.id)
    if _asks_for_debugger(job, plan):
        job = replace(job, notes=(*job.notes, f"its debugger has no terminal. To use it, {advice}"))
    return replace(plan, jobs=plan.jobs | {job.id: job})


def _asks_for_debugger(job: PlannedJob, plan: Plan) -> bool:
    """Return whether pytest is likely to get `--pdb` or `--trace`."""
    definition = job.definition
    words = [definition.run] if isinstance(definition.run, str) else list(definition.run or ())
    words += [*definition.args, *job.extra_args]
    declared = {str(name): value for name, value in definition.env.items()}
    words.append(declared.get("PYTEST_ADDOPTS", os.environ.get("PYTEST_ADDOPTS", "")))
    return plan.has_pytest_plugin(job) and bool(re.search(_DEBUGGER_OPTION, " ".join(words)))
