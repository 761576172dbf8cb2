"""The errors of Docker requests, which callers can catch without importing the Docker SDK."""

from lanes.system.error_causes import describe_cause

NO_ANSWER = "it gave no answer"
CUT_OFF = "its answer was cut off"


class Refused(Exception):
    """The Docker daemon or the SDK has rejected a request. The exception's message is the reason that it gave."""


class NotFound(Refused):
    """The container, image or other object that a request names does not exist (HTTP 404)."""


class Conflict(Refused):
    """The request conflicts with the object's state, as when a name is taken or a container has stopped (HTTP 409)."""


class ShellEnded(ConnectionError):
    """A shell in a container has ended. The daemon itself may still be reachable."""


def error_for_status(status: int, message: str) -> Refused:
    """Return the error that stands for an HTTP status of the daemon."""
    kind = {404: NotFound, 409: Conflict}.get(status, Refused)
    return kind(message)


def cause(error: BaseException) -> str:
    """Return the daemon's explanation of a failed request, or else the message of the innermost error."""
    return describe_cause(error, stop_at=(Refused,))
