"""Replaces secrets in text and in streams of output."""

from __future__ import annotations

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from lanes.secrets.detect_credentials import credentials_in, url_credentials
from lanes.secrets.encodings import base64_forms, literal_forms, secret_parts
from lanes.secrets.multi_search import MultiSearch, Span
from lanes.secrets.truncated import TruncatedSecrets
from lanes.text import json_safe

if TYPE_CHECKING:
    from lanes.secrets.prefilter import Prefilter

MASK = b"***"
# In less data than this, one search for each form is cheaper than importing the prefilter.
MIN_PREFILTER_BYTES = 1 << 14

_WRAPPED_LINE = 16  # A line that ends in this many base64 characters may be continued on the next line.
_BREAK = rb"[\r\n]"
# `grep --color` and highlighters put these inside a secret, which a terminal and the reports would show whole.
_COLOUR = rb"\x1b(?:\[[\d;:]*[mK]|\(B|[\[(\d;:]*\Z)"  # The last branch matches a code that is cut off.
_COLOURED_BYTE = 32  # With its colour codes, one byte is assumed to take at most this many.

_declared_in_process: set[str] = set()


def declare_secrets(names: Iterable[str]) -> None:
    """Record these environment variables as secrets, so that every later `Masker.for_process` masks their values."""
    _declared_in_process.update(names)


class MaskedValue(NamedTuple):
    """One value that a masker hides, as plain data."""

    value: str
    declared: bool  # The config declares it as a secret. Otherwise it only looks like a credential.
    variable: str  # The name of the environment variable that holds it, or "".


class Masker:
    """Finds secrets, also in their encoded forms, and replaces each with `***`.

    A masker is false when it has no secret to look for.
    """

    def __init__(self, declared: Iterable[str] = ()) -> None:
        self.variables: dict[str, str] = {}  # Each masked value, with the name of its variable or "".
        self._declared: list[str] = []
        self._literal = MultiSearch()
        self._base64 = MultiSearch()  # These forms also match across line breaks.
        self._truncated = TruncatedSecrets()
        self._prefilter: Prefilter | None = None
        for value in declared:
            self.add(value)

    @classmethod
    def for_environment(cls, environ: Mapping[str, str], declared_names: Iterable[str]) -> Masker:
        """Return a masker for the declared variables, and for every other one that looks like a credential."""
        masker = cls()
        names = sorted(declared_names)
        if environ is os.environ:
            declare_secrets(names)
        for name in names:
            value = environ.get(name, "")
            for secret in (value, *url_credentials(value)):
                masker.add(secret, variable=name)
        for name, value in environ.items():
            for secret in credentials_in(name, value):
                masker.add(secret, declared=False, variable=name)
        return masker

    @classmethod
    def for_process(cls) -> Masker:
        """Return a masker for this process's environment, with every secret that has been declared so far.

        It serves code that has no run at hand, such as the command line's error handler.
        """
        return cls.for_environment(os.environ, _declared_in_process)

    @classmethod
    def from_values(cls, values: Iterable[MaskedValue]) -> Masker:
        """Rebuild a masker from its `masked_values`."""
        masker = cls()
        for value, declared, variable in values:
            masker.add(value, declared, variable)
        return masker

    @property
    def masked_values(self) -> tuple[MaskedValue, ...]:
        """The masker's state as data that can be sent to another process."""
        return tuple(MaskedValue(value, value in self._declared, name) for value, name in self.variables.items())

    def add(self, value: str, declared: bool = True, variable: str = "") -> None:
        """Mask this value too from now on. A blank value is ignored."""
        if not value.strip():
            return
        if declared and value not in self._declared:
            self._declared.append(value)
        if value in self.variables:
            return
        self.variables[value] = variable
        self._literal.add(literal_forms(value))
        self._base64.add(base64_forms(value))
        self._truncated.add(value)
        self._prefilter = None

    def without(self, values: Container[str]) -> Masker:
        """Return a new masker that masks the same secrets as this one, except those in `values`."""
        return Masker.from_values(masked for masked in self.masked_values if masked.value not in values)

    def __bool__(self) -> bool:
        return bool(self._literal.all)

    @property
    def declared(self) -> tuple[str, ...]:
        """The values of the declared secrets, and the passwords and tokens inside those that are URLs."""
        return tuple(self._declared)

    @property
    def declared_lines(self) -> list[str]:
        """The declared secrets as single lines, which is the form in which CI servers accept masks."""
        lines: set[str] = set()
        for value in self._declared:
            lines.update(part for part in secret_parts(value) if len(part.splitlines()) == 1)
        return sorted(lines)

    def holds(self, data: bytes, use_prefilter: bool = True) -> bool:
        """Return whether the data contains a secret.

        The prefilter speeds up large data but is slow to load, so turn it off for data that is searched only rarely.
        """
        return any(self.spans(data, use_prefilter))

    def mask(self, data: bytes) -> bytes:
        """Return the data with each secret replaced. For data that arrives in chunks, use `stream`."""
        if not self:
            return data
        masked, _ = _replace_spans(data, self.spans(data), 0, len(data))
        return masked

    def mask_text(self, text: str) -> str:
        """Return the text with each secret replaced."""
        if not self:
            return text
        try:
            return self.mask(text.encode(errors="surrogateescape")).decode(errors="surrogateescape")
        except UnicodeEncodeError:  # The text has half a surrogate pair, which JSON can hold.
            return self.mask_text(text.encode(errors="replace").decode())

    def clean(self, text: str) -> str:
        """Mask the text, and backslash-escape what UTF-8 cannot encode, such as the bytes of a non-UTF-8 file name."""
        return json_safe(self.mask_text(text))

    def stream(self) -> MaskedStream:
        """Return a new object that masks one stream of output, in which a secret may lie across two chunks."""
        return MaskedStream(self)

    def spans(self, data: bytes, use_prefilter: bool = True) -> Iterator[Span]:
        """Yield the start and end of each secret in the data, in no order. The spans may overlap."""
        if not self:
            return
        search = self._search_with_prefilter if use_prefilter else self._search
        yield from search(data)
        plain = _uncolour(data)
        if len(plain) < len(data):
            yield from _in_original(search(plain), data, _COLOUR)

    def _search_with_prefilter(self, data: bytes) -> Iterator[Span]:
        if len(data) < MIN_PREFILTER_BYTES:
            yield from self._search(data)
            return
        for region in self._current_prefilter().regions(data):
            for start, end in self._search(data[region]):
                yield start + region.start, end + region.start

    def _current_prefilter(self) -> Prefilter:
        """Return the prefilter for the present secrets, and build it if a secret was added since the last call."""
        if self._prefilter is None:
            from lanes.secrets.prefilter import Prefilter

            clues = set(self._literal.all)
            for form in self._base64.all:
                clues.update(_base64_prefixes(form))
            clues.update(anchor for anchor, _, _ in self._truncated.anchors)
            reach = max(self._literal.longest, 2 * self._base64.longest, self._truncated.longest)
            self._prefilter = Prefilter(clues, reach)
        return self._prefilter

    def _search(self, data: bytes) -> Iterator[Span]:
        yield from self._literal.find(data)
        yield from self._truncated.find(data)
        yield from _in_original(self._base64.find(_unwrap(data)), data, _BREAK)

    def partial_secret_start(self, data: bytes, wrapped: bool) -> int:
        """Return where an incomplete secret may start at the end of `data`, or `len(data)` if none can.

        For the secret "hunter2" and the data "key=hun", the result is 4. The start of a base64-encoded secret counts
        only if `wrapped` is true, which says that the next data may continue base64 text.
        """
        size = self._partial_secret_length(data, wrapped)
        tail = data[-_COLOURED_BYTE * self._literal.longest :]
        plain = _uncolour(tail)
        if len(plain) < len(tail):
            partial_length = self._partial_secret_length(plain, wrapped and not plain.endswith(b"\n"))
            if partial_length:
                size = max(size, len(tail) - _position_mapper(tail, _COLOUR)(len(plain) - partial_length))
        return len(data) - size

    def _partial_secret_length(self, data: bytes, wrapped: bool) -> int:
        """Return the length of the longest suffix of `data` that could be the start of a secret."""
        size = max(self._literal.partial_match_length(data), self._truncated.partial_match_length(data))
        if not wrapped:
            return size
        tail = data[-2 * self._base64.longest :]
        flat = _unwrap(tail)
        if partial_length := self._base64.partial_match_length(flat):
            size = max(size, len(tail) - _position_mapper(tail, _BREAK)(len(flat) - partial_length))
        return size


class MaskedStream:
    """Masks output that arrives in chunks, even where a secret is split between two chunks.

    The last bytes of a chunk are held back only if they could be the start of a secret.
    """

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = b""
        self._covered = 0  # This many of the held bytes belong to a secret whose mask has been returned.
        self._recent = b""  # The last few bytes of the output, which `_may_be_wrapped` examines.

    def feed(self, chunk: bytes) -> bytes:
        """Take the next chunk, and return the masked output that is now safe to write."""
        if not self._masker:
            return chunk
        self._recent = (self._recent + chunk[-2 * _WRAPPED_LINE :])[-2 * _WRAPPED_LINE :]
        data = self._held + chunk
        return self._release(data, self._masker.partial_secret_start(data, self._may_be_wrapped()))

    @property
    def undecided(self) -> bytes:
        """The output that is held back because it may be the start of a secret, or b"" if it is part of one."""
        return b"" if self._covered or self._masker.holds(self._held) else self._held

    def flush(self) -> bytes:
        """Return the output that was held back, masked. Call this when the stream has ended."""
        return self._release(self._held, len(self._held)) if self._held else b""

    def _may_be_wrapped(self) -> bool:
        """Return whether the latest output may be base64 that the next chunk continues.

        An ordinary line must be released as soon as it ends, because someone may be waiting for it.
        """
        line = self._recent.rstrip(b"\r\n")
        if line == self._recent:
            return True
        return len(line) >= _WRAPPED_LINE and re.fullmatch(rb"[\w+/-]+", line[-_WRAPPED_LINE:]) is not None

    def _release(self, data: bytes, end: int) -> bytes:
        """Return the data up to `end` with its secrets masked, and hold back the rest."""
        masked, self._covered = _replace_spans(data, self._masker.spans(data), self._covered, end)
        self._held = data[end:]
        return masked


def _replace_spans(data: bytes, spans: Iterable[Span], position: int, end: int) -> tuple[bytes, int]:
    """Return `data[position:end]` with one mask for each group of overlapping spans.

    Also return by how many bytes the last masked span reaches past `end`.
    """
    chunks = []
    for start, stop in sorted(spans):
        if start >= end:
            break
        if start >= position:
            chunks += [data[position:start], MASK]
        position = max(position, stop)
    chunks.append(data[position:end])
    return b"".join(chunks), max(0, position - end)


def _base64_prefixes(form: bytes) -> tuple[bytes, bytes]:
    """Return the first two short pieces of a base64-encoded secret, for the prefilter to look for.

    Together they are no longer than a line of wrapped base64, so a line break can split only one of them.
    """
    size = min(len(form), _WRAPPED_LINE) // 2
    return form[:size], form[size : 2 * size]


def _unwrap(data: bytes) -> bytes:
    return data.replace(b"\n", b"").replace(b"\r", b"")


def _uncolour(data: bytes) -> bytes:
    return re.sub(_COLOUR, b"", data) if b"\x1b" in data else data


def _in_original(spans: Iterable[Span], data: bytes, removed: bytes) -> list[Span]:
    """Convert spans in a stripped copy of `data` to spans in `data`. The regex `removed` matches what was stripped."""
    spans = list(spans)
    if not spans:
        return []
    original_position = _position_mapper(data, removed)
    return [(original_position(start), original_position(end - 1) + 1) for start, end in spans]


def _position_mapper(data: bytes, removed: bytes) -> Callable[[int], int]:
    """Return a function that converts a position in a stripped copy of `data` to the position in `data` itself.

    The copy is `data` without the matches of the regex `removed`.
    """
    gaps = []
    shifts = [0]
    for hit in re.finditer(removed, data):
        gaps.append(hit.start() - shifts[-1])
        shifts.append(shifts[-1] + len(hit[0]))
    return lambda position: position + shifts[bisect_right(gaps, position)]
