"""Finds the original cause of an error that libraries such as requests and urllib3 have wrapped in several layers."""

from lanes.text import without_full_stop


def root_cause(error: BaseException, stop_at: tuple[type[BaseException], ...] = ()) -> BaseException:
    """Return the innermost exception in the chain of `error`, or the first one that is an instance of `stop_at`.

    An interrupt that was being handled when the error occurred, such as a stop signal, does not count as its cause.
    """
    while not isinstance(error, stop_at):
        inner = error.__cause__ if error.__suppress_context__ else error.__context__
        if not isinstance(inner, Exception):
            break
        error = inner
    return error


def describe_cause(error: BaseException, stop_at: tuple[type[BaseException], ...] = ()) -> str:
    """Return the message of the error's `root_cause`, without an error number or a final full stop."""
    cause = root_cause(error, stop_at)
    message = str(getattr(cause, "strerror", None) or cause)
    return without_full_stop(message.strip()) or type(cause).__name__
