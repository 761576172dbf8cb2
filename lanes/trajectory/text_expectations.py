"""Expectations about a text: an agent's last words, or a server's reply."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from lanes.config.model.field_types import Section
from lanes.trajectory.display_text import preview
from lanes.trajectory.regex import pattern


class TextExpect(Section, frozen=True, kw_only=True):
    not_empty: bool | None = None
    equals: str | None = None
    contains: tuple[str, ...] = ()
    contains_any: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    in_order: tuple[str, ...] = ()
    matches_regex: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if "" in (*self.contains, *self.contains_any, *self.in_order, *self.matches_regex):
            raise ValueError("it looks for an empty text, which is always found. Quote text that starts with '#'.")
        for source in self.matches_regex:
            pattern(source)


def given_keys(section: Section) -> list[str]:
    """The keys that have a value."""
    return [key for key, value in asdict(section).items() if value or value not in (None, (), {})]


def find_text_problems(expect: TextExpect, text: str, embedded: Sequence[str] = ()) -> Iterator[str]:
    """Yield each expectation that `text` does not meet. A substring may also be in one of the `embedded` texts."""

    def is_there(part: str) -> bool:
        return any(part in each for each in (text, *embedded))

    empty = text.strip() in ("", "null", "[]", "{}")
    if expect.not_empty is not None and expect.not_empty == empty:
        yield f"not_empty: the text is {'empty' if empty else 'not empty'}"
    if expect.equals is not None and text.strip() != expect.equals.strip():
        yield f"equals: expected {preview(expect.equals.strip())}, got {preview(text.strip())}"
    yield from (f"contains: {preview(part)} is missing" for part in expect.contains if not is_there(part))
    if expect.contains_any and not any(map(is_there, expect.contains_any)):
        yield f"contains_any: none of {preview(expect.contains_any)} is there"
    yield from (f"not_contains: {preview(part)} is there" for part in expect.not_contains if is_there(part))
    position = 0
    for part in expect.in_order:
        if (found := text.find(part, position)) < 0:
            yield f"in_order: {preview(part)} is {'out of order' if part in text else 'missing'}"
            break
        position = found + len(part)
    for source in expect.matches_regex:
        if not pattern(source).search(text):
            yield f"matches_regex: nothing matches {source}"
