"""Replaces secrets in text and in streams of output."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from lanes.secrets.detect_credentials import credentials_in, url_credentials
from lanes.secrets.encodings import base64_forms, literal_forms, parts
from lanes.secrets.multi_search import MultiSearch, Span
from lanes.secrets.truncated import TruncatedSecrets

if TYPE_CHECKING:
    from lanes.secrets.prefilter import Prefilter

MASK = b"***"
LARGE = 1 << 14  # in less data than this, one search for each needle is cheaper than importing the sieve

_WRAPPED_LINE = 16  # base64 characters before a line break, from which on the next line may continue them
_BREAK = rb"[\r\n]"
# `grep --color` and highlighters put these inside a secret, which a terminal and the reports would show whole.
_COLOUR = rb"\x1b(?:\[[\d;:]*[mK]|\(B|[\[(\d;:]*\Z)"  # at the end of the data, one that is just begun
_COLOURED_BYTE = 32  # the most that one byte is taken to grow to


class Masker:
    """False when it has nothing to mask."""

    def __init__(self, declared: Iterable[str] = ()) -> None:
        self.variables: dict[str, str] = {}  # each value that is masked, with the name of its variable if it has one
        self._declared: list[str] = []
        self._literal = MultiSearch()
        self._base64 = MultiSearch()  # these match across line breaks
        self._truncated = TruncatedSecrets()
        self._sieve: Prefilter | None = None
        for value in declared:
            self.add(value)

    @classmethod
    def for_environment(cls, environ: Mapping[str, str], declared_names: Iterable[str]) -> Masker:
        """Return a masker for the declared variables, and for every other one that looks like a credential."""
        masker = cls()
        for name in sorted(declared_names):
            value = environ.get(name, "")
            for secret in (value, *url_credentials(value)):
                masker.add(secret, variable=name)
        for name, value in environ.items():
            for secret in credentials_in(name, value):
                masker.add(secret, declared=False, variable=name)
        return masker

    def add(self, value: str, declared: bool = True, variable: str = "") -> None:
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
        self._sieve = None

    def without(self, values: Container[str]) -> Masker:
        """Return a masker that leaves `values` alone."""
        masker = Masker()
        for value, variable in self.variables.items():
            if value not in values:
                masker.add(value, value in self._declared, variable)
        return masker

    def __bool__(self) -> bool:
        return bool(self._literal.all)

    @property
    def declared(self) -> tuple[str, ...]:
        """The values of the declared secrets, and the passwords and tokens inside those that are URLs."""
        return tuple(self._declared)

    @property
    def declared_lines(self) -> list[str]:
        """The same as single lines, which is how CI servers take their masks."""
        return sorted({part for value in self._declared for part in parts(value) if len(part.splitlines()) == 1})

    def holds(self, data: bytes) -> bool:
        return any(self.spans(data))

    def mask(self, data: bytes) -> bytes:
        return _cover(data, self.spans(data), 0, len(data))[0] if self else data

    def mask_text(self, text: str) -> str:
        if not self:
            return text
        try:
            return self.mask(text.encode(errors="surrogateescape")).decode(errors="surrogateescape")
        except UnicodeEncodeError:  # half a surrogate pair, as JSON can hold
            return self.mask_text(text.encode(errors="replace").decode())

    def clean(self, text: str) -> str:
        """Masked, and fit for JSON even if it holds a file name that is not UTF-8."""
        return self.mask_text(text).encode(errors="backslashreplace").decode()

    def stream(self) -> MaskedStream:
        return MaskedStream(self)

    def spans(self, data: bytes) -> Iterator[Span]:
        """Where secrets are, in no order. They may overlap."""
        yield from self._sift(data)
        if len(plain := _uncolour(data)) < len(data):
            yield from _widened(self._sift(plain), data, _COLOUR)

    def _sift(self, data: bytes) -> Iterator[Span]:
        if len(data) < LARGE:
            yield from self._search(data)
            return
        for stretch in self._current_sieve().stretches(data):
            yield from ((start + stretch.start, end + stretch.start) for start, end in self._search(data[stretch]))

    def _current_sieve(self) -> Prefilter:
        if self._sieve is None:
            from lanes.secrets.prefilter import Prefilter

            clues = self._literal.all.union(*map(_clues, self._base64.all))
            clues.update(anchor for anchor, _, _ in self._truncated.anchors)
            reach = max(self._literal.longest, 2 * self._base64.longest, self._truncated.longest)
            self._sieve = Prefilter(clues, reach)
        return self._sieve

    def _search(self, data: bytes) -> Iterator[Span]:
        yield from self._literal.find(data)
        yield from self._truncated.find(data)
        yield from _widened(self._base64.find(_unwrap(data)), data, _BREAK)

    def undecided(self, data: bytes, wrapped: bool) -> int:
        """Where the tail starts that more data could make a secret. Only with `wrapped` may base64 be part of it."""
        size = self._begun(data, wrapped)
        tail = data[-_COLOURED_BYTE * self._literal.longest :]
        if len(plain := _uncolour(tail)) < len(tail) and (begun := self._begun(plain, wrapped and plain[-1:] != b"\n")):
            size = max(size, len(tail) - _way_back(tail, _COLOUR)(len(plain) - begun))
        return len(data) - size

    def _begun(self, data: bytes, wrapped: bool) -> int:
        size = max(self._literal.begun(data), self._truncated.begun(data))
        tail = data[-2 * self._base64.longest :]
        if wrapped and (begun := self._base64.begun(flat := _unwrap(tail))):
            size = max(size, len(tail) - _way_back(tail, _BREAK)(len(flat) - begun))
        return size


class MaskedStream:
    """Masks output that arrives in pieces, and holds back only a tail that could begin a secret."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = b""
        self._covered = 0  # this many held bytes belong to a mask that is already out
        self._recent = b""

    def feed(self, chunk: bytes) -> bytes:
        if not self._masker:
            return chunk
        self._recent = (self._recent + chunk[-2 * _WRAPPED_LINE :])[-2 * _WRAPPED_LINE :]
        data = self._held + chunk
        return self._release(data, self._masker.undecided(data, self._may_be_wrapped()))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held)) if self._held else b""

    def _may_be_wrapped(self) -> bool:
        """An ordinary line must go out whole as soon as it ends: someone may be waiting for it."""
        line = self._recent.rstrip(b"\r\n")
        return line == self._recent or bool(
            re.fullmatch(rb"[\w+/-]+", line[-_WRAPPED_LINE:]) and line[_WRAPPED_LINE - 1 :]
        )

    def _release(self, data: bytes, end: int) -> bytes:
        masked, self._covered = _cover(data, self._masker.spans(data), self._covered, end)
        self._held = data[end:]
        return masked


def _cover(data: bytes, spans: Iterable[Span], position: int, end: int) -> tuple[bytes, int]:
    """`data[position:end]` with one mask for each group of overlapping spans, and how far the last goes past `end`."""
    pieces = []
    for start, stop in sorted(spans):
        if start >= end:
            break
        if start >= position:
            pieces += [data[position:start], MASK]
        position = max(position, stop)
    pieces.append(data[position:end])
    return b"".join(pieces), max(0, position - end)


def _clues(form: bytes) -> tuple[bytes, bytes]:
    """Together they are no longer than a wrapped line, so one of them stays whole."""
    size = min(len(form), _WRAPPED_LINE) // 2
    return form[:size], form[size : 2 * size]


def _unwrap(data: bytes) -> bytes:
    return data.replace(b"\n", b"").replace(b"\r", b"")


def _uncolour(data: bytes) -> bytes:
    return re.sub(_COLOUR, b"", data) if b"\x1b" in data else data


def _widened(spans: Iterable[Span], data: bytes, removed: bytes) -> list[Span]:
    """Spans that were found in `data` without the matches of `removed`, as they lie in `data` itself."""
    if not (spans := list(spans)):
        return []
    back = _way_back(data, removed)
    return [(back(start), back(end - 1) + 1) for start, end in spans]


def _way_back(data: bytes, removed: bytes) -> Callable[[int], int]:
    """From a position in `data` without the matches of `removed`, to that byte's position in `data`."""
    gaps, shifts = [], [0]
    for hit in re.finditer(removed, data):
        gaps.append(hit.start() - shifts[-1])
        shifts.append(shifts[-1] + len(hit[0]))
    return lambda position: position + shifts[bisect_right(gaps, position)]
