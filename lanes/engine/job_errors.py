"""Records an exception or a failed teardown step in a job's result."""

import errno

from lanes.engine.bug_report import describe_error
from lanes.engine.job_output import JobOutput
from lanes.outcome import FindingKind
from lanes.results import GREEN
from lanes.text import without_full_stop

_NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def override_outcome(output: JobOutput, kind: FindingKind, reason: str) -> None:
    """Replace the job's outcome with the one that `kind` stands for, such as `error`, and set its reason."""
    result = output.result
    result.outcome = kind.outcome
    result.reason = reason
    result.explained_by_tests = False
    result.skipped_for = ""


def record_problem(output: JobOutput, reason: str) -> None:
    """Turn a green job into an `error`, and likewise a trial that its job could excuse.

    Any other outcome is red already. It stays, and the reason becomes a note.
    """
    result = output.result
    if result.outcome in GREEN:
        override_outcome(output, FindingKind.UNTRUSTWORTHY, reason)
    elif result.outcome in output.excusable:
        override_outcome(output, FindingKind.UNTRUSTWORTHY, f"{without_full_stop(result.reason)}; {reason}")
    else:
        output.note(reason)


def describe_exception(output: JobOutput, error: Exception) -> str:
    """Return the reason to report for an exception. The traceback of a bug in Lanes goes to the job's log.

    A full disk is also recorded as a problem of the run, because `allow_failure` must not excuse lost evidence.
    """
    if isinstance(error, OSError) and error.strerror:
        reason = f"{error.strerror}: {error.filename}" if error.filename else error.strerror
        if error.errno in _NO_SPACE_ERRORS:
            output.result.problems.append(f"evidence of {output.result.id} is lost. {reason}")
        return reason

    def save_to_log(traceback: str) -> str:
        output.log.say(traceback)
        return "the job's log"

    return describe_error(error, output.masker, save_to_log)
