"""Makes a job's Nox process run exactly one session, and leave the related sessions to Lanes.

Left alone, Nox would run every session that the job's session requires or notifies, and do so again in each job.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from .nox_internals import all_sessions, require


def normalize_variant(variant: str) -> str:
    """Return the variant's name without the differences in quotes and spaces that a user may type."""
    return variant.replace('"', "'").replace(" ", "")


def names_of(session: Any) -> list[str]:
    """Return every name that selects a session, such as `tests`, `tests-3.12` and `tests-3.12(db='pg')`."""
    return [session.name, *session.signatures]


class JobQueue:
    """Edits the queue of sessions in a job's Nox process.

    `variant` is the job's session. The sessions in `done` have passed elsewhere, so they do not run. With
    `requirements_only`, the job's session does not run either, but only those that it requires. `python` is the
    interpreter for the sessions that name none.
    """

    def __init__(self, variant: str, done: Iterable[str], requirements_only: bool, python: str | None) -> None:
        self.notified: dict[str, list[str] | None] = {}  # Each notified session, with its posargs if it got any.
        self._variant = variant
        self._done = set(done)
        self._requirements_only = requirements_only
        self._python = python

    def filter_manifest(self, original: Any, manifest: Any, global_config: Any) -> Any:
        """Replace Nox's task of that name, which is `original`."""
        # The noxfile's `nox.options.pythons` has had its say in the listing, and does not apply to required sessions.
        global_config.pythons = None
        if getattr(global_config, "parallel", None):  # Nox would run the session in a child process without the hook.
            global_config.parallel = 1
        outcome = original(manifest, global_config)
        if not isinstance(outcome, int):  # A number is the exit code for an error.
            self._narrow(manifest)
            self._record_notifications(manifest)
        return outcome

    def _narrow(self, manifest: Any) -> None:
        """Leave only the job's session in the queue, and the sessions that it requires and that have not run."""
        queue = require("nox.manifest:Manifest._queue", manifest)
        # Nox compares parameters as Python values, so the name `tests(3.1)` has selected `tests(3.10)` too.
        own = [session for session in queue if session.friendly_name == self._variant]
        wanted = list(own)
        for session in wanted:  # The loop appends to this list.
            for required in session.get_direct_dependencies():
                if required.friendly_name in self._done:
                    required.result = require("nox.sessions:Result")(required, require("nox.sessions:Status.SUCCESS"))
                elif required not in wanted:
                    wanted.append(required)
        for session in wanted:
            if session.func.python is None:
                session.func.python = self._python
        if self._requirements_only:
            wanted = wanted[len(own) :]
        queue[:] = [session for session in queue if session in wanted]

    def _record_notifications(self, manifest: Any) -> None:
        """Make `session.notify` add to `notified` instead of to the queue."""
        enqueue = require("nox.manifest:Manifest.notify", manifest)
        sessions = all_sessions(manifest)

        def notify(session: Any, posargs: Iterable[str] | None = None) -> bool:
            targets = _matching(sessions, session)
            if not targets:  # Nox reports an unknown name, and runs a session that was created a moment ago.
                return bool(enqueue(session, posargs))
            arguments = None if posargs is None else [str(argument) for argument in posargs]
            new = [target for target in targets if target.friendly_name not in self.notified]
            for target in new:
                self.notified[target.friendly_name] = arguments
            return bool(new)

        manifest.notify = notify


def _matching(sessions: Sequence[Any], target: Any) -> list[Any]:
    """Return the sessions that the argument of `session.notify` stands for."""
    exact = [session for session in sessions if target is session or target in names_of(session)]
    if exact or not isinstance(target, str):
        return exact
    return [session for session in sessions if normalize_variant(target) in map(normalize_variant, names_of(session))]
