"""Decides whether a job is skipped or blocked, and makes the result of a job that therefore does not run."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.plan.request import PlannedJob
from lanes.results import PASSING, JobResult, SkipCause
from lanes.system import OS
from lanes.system.inherited_variables import is_on


def skip_reason(job: Job, named: bool, on_ci: bool, environ: Mapping[str, str]) -> tuple[SkipCause, str] | None:
    """Return the cause and a message if the job's `local_only`, `opt_in` or `os` key skips it, and otherwise None.

    `named` says whether the user asked for the job itself, and not only for its lane.
    """
    if job.local_only and (on_ci or not named):
        return "local_only", "it is local_only, so it runs only when it is named, and never on CI"
    opt_in = job.opt_in
    if opt_in is None:
        opt_in = bool(job.agent or job.judge)  # A job that asks a model costs money, so it is opt-in by default.
    if opt_in is True and not named:
        return "opt_in", "it is opt_in, so it runs only when it is named"
    if isinstance(opt_in, str) and not (named or is_on(environ.get(opt_in))):
        return "opt_in", f"it is opt_in, so it runs only when it is named or ${opt_in} is set"
    if job.os and OS not in job.os:
        return "os", f"it runs only on {' and '.join(job.os)}"
    return None


def skipped_result(job: PlannedJob, cause: SkipCause, reason: str) -> JobResult:
    return replace(job.result(), outcome="skipped", skipped_for=cause, reason=reason)


def result_for_unmet_needs(job: PlannedJob, needed_results: Iterable[JobResult]) -> JobResult | None:
    """Return the job's result if a job in its `needs` did not pass, or None if nothing keeps it from running.

    The first of these that applies decides:

    1. If a needed job is `failed`, `error`, `inconclusive` or `blocked`, the job is blocked.
    2. If a needed job was cancelled, the job is cancelled.
    3. Otherwise the job is skipped.

    As under Nox, a skip does not count if the job needs the other only because its session `requires` it.
    """
    unmet = []
    for result in needed_results:
        if result.outcome not in PASSING and not (result.outcome == "skipped" and result.id in job.links.required):
            unmet.append(result)
    if not unmet:
        return None
    for result in unmet:
        if result.outcome not in ("cancelled", "skipped"):
            return _blocked_result(job, result)
    if any(result.outcome == "cancelled" for result in unmet):
        return job.result()
    # The cause `os` is passed on, so that a merge notices a job that no system can run, such as one that needs both a
    # Linux job and a macOS job.
    cause: SkipCause = "os" if all(result.skipped_for == "os" for result in unmet) else "need"
    return skipped_result(job, cause, f"it needs {unmet[0].id}, which was skipped")


def _blocked_result(job: PlannedJob, blocker: JobResult) -> JobResult:
    phrases = {"failed": "failed", "error": "ended in an error"}
    what_happened = phrases.get(blocker.outcome, f"was {blocker.outcome}")
    reason = f"it needs {blocker.id}, which {what_happened}"
    return replace(job.result(), outcome="blocked", cause=blocker.cause or blocker.outcome, reason=reason)


def result_without_running(job: PlannedJob, results: Mapping[str, JobResult]) -> JobResult | None:
    """Return the result of a job whose waits are over, or None if it has to run. `results` are by job id."""
    triggers = job.links.triggers
    if triggers and all(triggers.isdisjoint(results[job_id].notified) for job_id in (*job.needs, *job.after)):
        if job.definition.nox in triggers:
            return skipped_result(job, "not_notified", "no session notified it")
        return skipped_result(job, "not_notified", "the session that waits for it was not notified")
    return result_for_unmet_needs(job, (results[needed_id] for needed_id in job.needs))
