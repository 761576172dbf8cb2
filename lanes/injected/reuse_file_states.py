"""Describes files and folders as they are now, in the terms in which a record holds them."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from .build_file_states import content_of
from .file_accesses import RACY_NANOSECONDS, Stamp, listing, stamp
from .reuse_places import ENVIRONMENT, Places, is_tool_entry
from .source_outline import Outline
from .value_digests import quick_digest

ABSENT = ""

_MODULE_ENDINGS = (".py", ".pyc", ".so", ".pyd")
_DIGEST_LENGTH = 32


class EditedDuringRun(Exception):
    """A file is no longer as a test has seen it. The argument is its portable path."""


def modules_by_name(entries: Iterable[str]) -> dict[str, list[str]]:
    """Return those entries of a folder that Python could import, sorted, by the name that they are imported as."""
    modules: dict[str, list[str]] = {}
    for entry in sorted(entries):
        name, dot, _ = entry.partition(".")
        if not dot or entry.endswith(_MODULE_ENDINGS):
            modules.setdefault(name, []).append(entry)
    return modules


def apart_from_content(file_state: str) -> str:
    """Return the part of a regular file's state that holds its executable bit and a link's target."""
    return file_state[_DIGEST_LENGTH:]


def state_of_listing(names: Iterable[str]) -> str:
    return quick_digest([name for name in names if not is_tool_entry(name)])


class FileStates:
    """Reads the states of files. A file is read only if its stamp is not in `known_digests`.

    `outlines` holds the JSON of the `Outline` of source files by their digest, and gets each new one.
    """

    def __init__(self, places: Places, known_digests: Mapping[str, str], outlines: dict[str, Any]) -> None:
        self.digests_to_keep: dict[str, str] = {}  # These can be the `known_digests` of a later run.
        self.outlines = outlines
        self._places = places
        self._digests = dict(known_digests)
        self._modules: dict[str, dict[str, list[str]]] = {}
        self._parsed_outlines: dict[str, Outline | None] = {}
        self._settled_before = time.time_ns() - RACY_NANOSECONDS

    def of_file(self, path: str) -> str:
        """Return a file's kind, its content's digest and its executable bit, and the target if it is a link."""
        try:
            return self.as_seen(path, stamp(path))
        except EditedDuringRun:
            return "being edited"

    def as_seen(self, path: str, seen: Sequence[int] | None) -> str:
        """Return the state that a file had when its stamp was `seen`. Raise `EditedDuringRun` if that is lost."""
        if seen is None:
            state = ABSENT
        elif stat.S_ISREG((file_stamp := Stamp(*seen)).mode):
            state = self._digest(path, file_stamp) + ("x" if file_stamp.mode & stat.S_IXUSR else "")
        else:
            state = "folder" if stat.S_ISDIR(file_stamp.mode) else "special file"
        if os.path.islink(path):
            with suppress(OSError):
                state += " via " + self._places.portable(os.readlink(path))
        return state

    def _digest(self, path: str, seen: Stamp) -> str:
        key = f"{seen.inode:x}.{seen.size:x}.{seen.mtime_ns:x}.{seen.ctime_ns:x}"
        if key not in self._digests:
            digest = (self._digest_of_script(path) or content_of(path))[:_DIGEST_LENGTH] or "unreadable"
            now = stamp(path)
            # A new hard link, as uv makes for each environment, sets nothing but the ctime.
            if now is None or now._replace(ctime_ns=seen.ctime_ns) != seen:
                raise EditedDuringRun(self._places.portable(path))
            self._digests[key] = digest
        if seen.ctime_ns < self._settled_before:
            self.digests_to_keep[key] = self._digests[key]
        return self._digests[key]

    def _digest_of_script(self, path: str) -> str | None:
        """Return a portable digest for a command of the environment, whose first line holds the environment's path."""
        if self._places.portable(os.path.dirname(path)) == f"{ENVIRONMENT}/bin":
            with suppress(OSError), open(path, "rb") as file:
                if file.read(2) == b"#!":
                    return quick_digest(self._places.portable_text(os.fsdecode(file.read())))
        return None

    def of_listing(self, folder: str) -> str:
        names = listing(folder)
        return ABSENT if names is None else state_of_listing(names)

    def of_module(self, folder: str, name: str) -> str:
        """Return the names of the entries in a folder that Python would consider for the import of `name`."""
        if folder not in self._modules:
            self._modules[folder] = {}
            with suppress(OSError, ValueError):
                self._modules[folder] = modules_by_name(os.listdir(folder))
        return " ".join(self._modules[folder].get(name, ()))

    def outline(self, path: str, state: str) -> Outline | None:
        """Return the outline of a source file in this state, or None if it does not compile or is no longer known."""
        digest = state[:_DIGEST_LENGTH]
        if digest not in self.outlines:
            try:
                with open(path, "rb") as file:
                    source = file.read()
            except OSError:
                return None
            if sha256(source).hexdigest()[:_DIGEST_LENGTH] != digest:
                return None
            outline = self._parsed_outlines[digest] = Outline.of(source)
            self.outlines[digest] = outline and outline.to_json()
        if digest not in self._parsed_outlines:
            data = self.outlines[digest]
            self._parsed_outlines[digest] = data and Outline.from_json(data)
        return self._parsed_outlines[digest]

    def outlines_in_use(self, recorded_states: Iterable[str]) -> dict[str, Any]:
        """Return the outlines that a record with these states of source files needs, and those that this run used."""
        digests = {state[:_DIGEST_LENGTH] for state in recorded_states}.union(self._parsed_outlines)
        return {digest: self.outlines[digest] for digest in sorted(digests) if digest in self.outlines}
