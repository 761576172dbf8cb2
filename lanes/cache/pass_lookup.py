"""Finds the stored passes of a job whose keys and used files are as they are now, or says what has changed."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from lanes.cache.cache_key import Uncacheable, describe_changes
from lanes.cache.checkout_state import ENVIRONMENTS
from lanes.cache.dependencies import Dependencies
from lanes.cache.file_roles import FileRoles
from lanes.cache.pass_store import EntryName, Pass, PassStore
from lanes.cache.record_json import decode_record
from lanes.cache.used_files import UsedFiles, changed_inputs, changed_outputs
from lanes.text import list_briefly


class PassLookup:
    """Compares the passes of the job whose folder name is `job` with the `current` state of its dependencies."""

    def __init__(
        self, store: PassStore, job: str, current: Dependencies, make_roles: Callable[[Dependencies], FileRoles]
    ) -> None:
        self._store = store
        self._job = job
        self._current = current
        self._make_roles = make_roles
        self._entries = store.entries(job)
        self._used: dict[EntryName, UsedFiles] = {}
        self._changes: dict[EntryName, list[str]] = {}

    def read_ahead(self) -> None:
        """Read the files that the most recently used pass depends on, which is the one most likely to be a hit."""
        if not (self._entries and self._entries[0].is_narrow):
            self._current.read_repository()
        if self._entries:
            self._changed_files(self._entries[0])

    def matches(self) -> Iterator[EntryName]:
        """Yield the passes whose key and inputs are unchanged, the most recently used first."""
        for entry in self._entries:
            if entry.key == self._current.key(entry.is_narrow).digest and not self._changed_files(entry):
                yield entry

    def check_validity(self, stored: Pass, is_awaited: bool, restored: Mapping[str, str]) -> None:
        """Raise `Uncacheable` if a pass from `matches` has expired, or if the checkout is not as the job left it.

        `restored` has the digests of the missing artifacts that a hit puts back into the checkout, by their paths.
        """
        if stored.expires is not None and time.time() > stored.expires:
            raise Uncacheable("it installs packages as it runs, and its pass is more than a day old")
        try:
            checkout = self._current.checkout_state(stored.entry.is_narrow)
            state = checkout.read([artifact.path for artifact in stored.result.artifacts])
            # A missing environment would be built anew, so only an environment that has changed causes a miss.
            existing = state[ENVIRONMENTS]
            state[ENVIRONMENTS] = {}
            for name, stored_digest in stored.checkout[ENVIRONMENTS].items():
                state[ENVIRONMENTS][name] = existing.get(name, stored_digest)
            state["artifacts"] |= {f"its artifact {path}": digest for path, digest in restored.items()}
            differences = describe_changes(stored.checkout, state)
            if not differences and is_awaited:
                outputs = checkout.read_outputs()
                outputs["outputs"] |= {f"its output {path}": digest for path, digest in restored.items()}
                differences = describe_changes(stored.outputs, outputs)
            if not differences and (used := self._used.get(stored.entry)):
                differences = changed_outputs(used, self._current.scope, self._roles)
        except OSError as error:
            raise Uncacheable(f"the checkout cannot be compared with what the job left: {error}") from error
        if differences:
            raise Uncacheable(list_briefly(differences))

    def explain_miss(self) -> str:
        """Return how the job's dependencies differ from those of its most recently used pass."""
        if not self._entries:
            return "no earlier pass"
        latest = self._entries[0]
        changes = self._changed_files(latest)
        if stored := self._store.read_key(self._job, latest):
            changes = changes + describe_changes(stored.parts, self._current.key(latest.is_narrow).parts)
        return list_briefly(list(dict.fromkeys(changes))) or "no earlier pass"

    def _changed_files(self, entry: EntryName) -> list[str]:
        """Return a phrase for each change to the files that the observer saw the job use in that pass."""
        if not entry.fingerprint:
            return []
        if entry not in self._changes:
            self._changes[entry] = self._compare(entry)
        return self._changes[entry]

    def _compare(self, entry: EntryName) -> list[str]:
        try:
            self._used[entry] = decode_record(self._store.read_used_files(self._job, entry), UsedFiles)
            return changed_inputs(self._used[entry], self._current.scope, self._roles)
        except ValueError as error:
            return [f"the stored pass is damaged ({error})"]
        except OSError as error:
            return [f"the files that it used cannot be compared: {error}"]

    @cached_property
    def _roles(self) -> FileRoles:
        return self._make_roles(self._current)
