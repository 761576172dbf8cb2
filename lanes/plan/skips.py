"""Why a job does not run."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from lanes.config.model.job import Job
from lanes.plan.request import PlannedJob
from lanes.results import PASSING, JobResult, SkipCause
from lanes.system import OS
from lanes.system.inherited_variables import is_on


def left_out(job: Job, named: bool, on_ci: bool, environ: Mapping[str, str]) -> tuple[SkipCause, str] | None:
    if job.local_only and (on_ci or not named):
        return "local_only", "it is local_only, so it runs only when it is named, and never on CI"
    opt_in = job.agent is not None if job.opt_in is None else job.opt_in
    if opt_in is True and not named:
        return "opt_in", "it is opt_in, so it runs only when it is named"
    if isinstance(opt_in, str) and not (named or is_on(environ.get(opt_in))):
        return "opt_in", f"it is opt_in, so it runs only when it is named or ${opt_in} is set"
    if job.os and OS not in job.os:
        return "os", f"it runs only on {' and '.join(job.os)}"
    return None


def skipped(job: PlannedJob, cause: SkipCause, reason: str) -> JobResult:
    return replace(job.result(), outcome="skipped", skipped_for=cause, reason=reason)


def held_back(job: PlannedJob, needed: Iterable[JobResult]) -> JobResult | None:
    """Its result, if one of the jobs that it needs did not pass."""
    unmet = [result for result in needed if result.outcome not in PASSING]
    if not unmet:
        return None
    worst = min(unmet, key=lambda result: (result.outcome == "skipped", result.outcome == "cancelled"))
    if worst.outcome == "skipped":
        # The merge has to see a job that no system can run, as when it needs a Linux job and a macOS job.
        cause: SkipCause = "os" if all(result.skipped_for == "os" for result in unmet) else "need"
        return skipped(job, cause, f"it needs {worst.id}, which was skipped")
    if worst.outcome == "cancelled":
        return job.result()
    ended = {"failed": "failed", "error": "ended in an error"}.get(worst.outcome, f"was {worst.outcome}")
    reason = f"it needs {worst.id}, which {ended}"
    return replace(job.result(), outcome="blocked", cause=worst.cause or worst.outcome, reason=reason)
