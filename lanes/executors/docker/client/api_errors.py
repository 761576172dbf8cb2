"""The daemon's "no", whichever client has heard it."""


class Refused(Exception):
    """Its text is the daemon's own."""


class NotFound(Refused):
    pass


class Conflict(Refused):
    pass


class ShellEnded(ConnectionError):
    """A shell in a container has ended, which need not mean that the daemon is gone."""


def refusal(status: int, text: str) -> Refused:
    return {404: NotFound, 409: Conflict}.get(status, Refused)(text)


def cause(error: BaseException) -> str:
    """The innermost message, without the layers that requests and urllib3 wrap around it."""
    while not isinstance(error, Refused) and (inner := _inner(error)):
        error = inner
    return str(getattr(error, "strerror", None) or error).strip().rstrip(".") or type(error).__name__


def _inner(error: BaseException) -> BaseException | None:
    return error.__cause__ if error.__suppress_context__ else error.__context__
