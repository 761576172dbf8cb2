"""Defines the `@lanes.job` decorator, which only records its arguments. They are checked when the config is loaded."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, cast, overload

if TYPE_CHECKING:
    from typing import Unpack

    from lanes.job_keys import JobKeys

Session = TypeVar("Session", bound=Callable[..., Any])


class Declaration(NamedTuple):
    """One use of `@lanes.job` in a noxfile."""

    decorated: object  # A Nox session, or the function that becomes one.
    lane: object
    keys: dict[str, object]
    file: str
    line: int
    after_register: bool  # Whether the decorator came after `lanes.register()`, which is a mistake.


declared: list[Declaration] = []  # This holds every use of the decorator so far.
registered = False  # This becomes true when `lanes.register()` is called.


class _DecoratorOrSession(Protocol):
    """The result of `job`: a decorator, or after a bare `@lanes.job`, the session itself.

    `job` has no overloads of its own, because mypy would then not name the key that has a wrong value.
    """

    @overload
    def __call__(self, session: Session, /) -> Session: ...

    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


def job(lane: str | Callable[..., Any] = "main", **keys: Unpack[JobKeys]) -> _DecoratorOrSession:
    """Make a Nox session a job of `lane`. A bare `@lanes.job` puts it in the lane `main`.

    The keyword arguments are the job keys of `lanes.yaml`, and `name`, which replaces the session's name.
    """
    caller = sys._getframe(1)
    file = caller.f_code.co_filename
    line = caller.f_lineno
    lane_name = "main" if callable(lane) else lane

    def declare(session: Any) -> Any:
        declared.append(Declaration(session, lane_name, dict(keys), file, line, registered))
        return session

    return cast(_DecoratorOrSession, declare(lane) if callable(lane) else declare)
