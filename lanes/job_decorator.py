"""`@lanes.job`, which only takes notes. They are checked with the rest of the config."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Session = TypeVar("Session", bound=Callable[..., Any])


class Declaration(NamedTuple):
    decorated: object  # a Nox session, or the function that becomes one
    lane: object
    keys: dict[str, object]
    file: str
    line: int
    after_register: bool


declared: list[Declaration] = []
registered = False


def job(lane: str = "main", **keys: object) -> Callable[[Session], Session]:
    """Makes a Nox session a job of `lane`. It takes the job keys of `lanes.yaml`, and `name` for the job."""
    caller = sys._getframe(1)
    file, line = caller.f_code.co_filename, caller.f_lineno

    def declare(session: Session, lane: object = lane) -> Session:
        declared.append(Declaration(session, lane, keys, file, line, registered))
        return session

    bare: Any = lane
    return declare(bare, "main") if callable(bare) else declare
