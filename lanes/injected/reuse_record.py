"""Stores what each test file of one call of pytest depends on, together with the results that it had.

A record's first line has the format's version and a checksum of the rest, which is JSON. Each fact is stored once, and
is referred to by its number.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from .reuse_dependencies import WHOLE_REPOSITORY, Dependencies, Fact, SourceUse

FORMAT = 1
FAILED = "it failed last time"


class RecordedFile(NamedTuple):
    """One test file whose process has ended without a failure."""

    start_up: Dependencies  # The files that were recorded in one run share this object.
    own: Dependencies
    inventory: Sequence[Any]  # These are the fields of a `FileInventory`.
    share: Sequence[str]  # These tests ran.
    records: Sequence[Mapping[str, Any]]  # The plugin reports these again when it reuses the file.
    coverage: Any


class Record:
    """The record of one call of pytest."""

    def __init__(self) -> None:
        self.context: dict[str, str] = {}
        self.files: dict[str, RecordedFile] = {}
        self.unrecorded: dict[str, str] = {}  # Each of these test files maps to a clause that says why it has to run.
        self.outlines: dict[str, Any] = {}
        self.digests: dict[str, str] = {}  # These save reading a file whose stamp is unchanged.
        self.tests_span_files = False

    def forget(self, file: str, reason: str) -> None:
        """Remove a test file's results, and keep the clause that says why it has to run."""
        self.files.pop(file, None)
        self.unrecorded[file] = reason

    def dependencies(self) -> Iterator[Dependencies]:
        """Yield the dependencies of each start-up and of each file, once."""
        yield from {id(file.start_up): file.start_up for file in self.files.values()}.values()
        for file in self.files.values():
            yield file.own

    def encode(self) -> bytes:
        numbers: dict[Fact, int] = {}
        positions = {}
        encoded = []
        for position, dependencies in enumerate(self.dependencies()):
            positions[id(dependencies)] = position
            facts = [numbers.setdefault(fact, len(numbers)) for fact in dependencies.facts]
            sources = [(numbers.setdefault(file, len(numbers)), *parts) for file, *parts in dependencies.sources]
            encoded.append((facts, sources))
        files = {}
        for name, (start_up, own, *others) in self.files.items():
            files[name] = (positions[id(start_up)], positions[id(own)], *others)
        fields = vars(self) | {"files": files, "facts": list(numbers), "dependencies": encoded}
        content = json.dumps(fields, separators=(",", ":")).encode()
        return _header(content) + content

    @classmethod
    def decode(cls, data: bytes) -> Record | None:
        """Return the record that `encode` has written, or None if it is damaged or has another format."""
        header, newline, content = data.partition(b"\n")
        if header + newline != _header(content):
            return None
        try:
            return cls._from_fields(json.loads(content))
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Record:
        facts = list(map(Fact._make, fields.pop("facts")))
        all_dependencies = []
        for numbers, sources in fields.pop("dependencies"):
            uses = [SourceUse(facts[number], *parts) for number, *parts in sources]
            all_dependencies.append(Dependencies([facts[number] for number in numbers], uses))
        record = cls()
        for name, (start_up, own, *others) in fields.pop("files").items():
            record.files[name] = RecordedFile(all_dependencies[start_up], all_dependencies[own], *others)
        vars(record).update(fields)
        return record


def may_depend_on_whole_repository(data: bytes) -> bool:
    """Return whether an encoded record may have a fact about the whole repository, without decoding it."""
    return f'["{WHOLE_REPOSITORY}",'.encode() in data


def _header(content: bytes) -> bytes:
    return f"lanes test record {FORMAT} {sha256(content).hexdigest()}\n".encode()
