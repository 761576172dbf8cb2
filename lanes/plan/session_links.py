"""Defines how a planned Nox job is tied to other jobs through `requires` and `session.notify`."""

from msgspec import Struct


class SessionLinks(Struct, frozen=True, kw_only=True):
    """The sessions that other jobs run on behalf of one job. The job itself runs any other session that Nox asks for.

    Sessions are named by their variants, such as `tests-3.12`.
    """

    requires: frozenset[str] = frozenset()  # The sessions that the job's session requires directly.
    notifies: frozenset[str] = frozenset()  # The sessions that its code names in `session.notify`.
    required: dict[str, str] = {}  # The session of each job that is in `needs` only because of `requires`, by job id.
    provided: dict[str, str] = {}  # The session of each awaited job that this job need not run again, by job id.
    delegated: frozenset[str] = frozenset()  # If the job notifies one of these sessions, another job runs it.
    triggers: frozenset[str] = frozenset()  # If there are any, the job runs only if one of these was notified.
    posargs: tuple[str, ...] | None = None  # With --failed, the posargs that the job was notified with before.
