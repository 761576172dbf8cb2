"""Turns an exception in a job's slot into the job's outcome."""

import errno

from lanes.engine.job_context import JobContext
from lanes.errors import LanesError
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
    if isinstance(error, LanesError):
        return ctx.output.masker.clean(str(error))
    if isinstance(error, OSError) and error.strerror:
        reason = ctx.output.masker.clean(f"{error.strerror}: {error.filename}" if error.filename else error.strerror)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # `allow_failure` does not excuse it
            ctx.output.result.problems.append(f"evidence of {ctx.job.id} is lost. {reason}")
        return reason
    import traceback

    ctx.output.log.say("".join(traceback.format_exception(error)))
    return ctx.output.masker.clean(
        f"a fault in Lanes: {type(error).__name__}: {error}. The traceback is in the job's log"
    )
