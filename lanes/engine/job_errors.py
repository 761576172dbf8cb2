"""Turns an exception in a job's slot into the job's outcome."""

import errno

from lanes.engine.bug_report import describe_error
from lanes.engine.job_context import JobContext
from lanes.results import GREEN, Outcome


def end_with(ctx: JobContext, outcome: Outcome, reason: str) -> None:
    """Replace whatever the job's attempts have decided."""
    result = ctx.output.result
    result.outcome, result.reason, result.explained_by_tests, result.skipped_for = outcome, reason, False, ""


def record_problem(ctx: JobContext, reason: str) -> None:
    """Make a green job an `error`. Any other outcome stands, with the reason as a note."""
    if ctx.output.result.outcome in GREEN:
        end_with(ctx, "error", reason)
    else:
        ctx.output.note(reason)


def describe_exception(ctx: JobContext, error: Exception) -> str:
    """Return the masked reason for an exception. The traceback of a fault in Lanes goes to the job's log."""
    if isinstance(error, OSError) and error.strerror:
        reason = ctx.output.masker.clean(f"{error.strerror}: {error.filename}" if error.filename else error.strerror)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # `allow_failure` does not excuse it
            ctx.output.result.problems.append(f"evidence of {ctx.job.id} is lost. {reason}")
        return reason

    def save_to_log(traceback: str) -> str:
        ctx.output.log.say(traceback)
        return "the job's log"

    return describe_error(error, ctx.output.masker, save_to_log)
