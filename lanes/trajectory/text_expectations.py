"""Checks expectations about a text, such as an agent's final message or a server's reply."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from lanes.config.model.field_types import Section
from lanes.trajectory.display_text import preview
from lanes.trajectory.regex import pattern


class TextExpect(Section, frozen=True, kw_only=True):
    """The keys of an assertion file that say what a text must or must not contain."""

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
    """Return the keys of a section that are set. `false`, 0 and "" count as set, but an empty collection does not."""
    return [key for key, value in asdict(section).items() if value not in (None, (), {})]


def find_text_problems(expect: TextExpect, text: str, embedded: Sequence[str] = ()) -> Iterator[str]:
    """Yield a message for each expectation that `text` does not meet.

    `contains`, `contains_any` and `not_contains` also search the `embedded` texts.
    """

    def is_present(substring: str) -> bool:
        return any(substring in candidate for candidate in (text, *embedded))

    is_empty = text.strip() in ("", "null", "[]", "{}")
    if expect.not_empty is True and is_empty:
        yield "not_empty: the text is empty"
    if expect.not_empty is False and not is_empty:
        yield "not_empty: the text is not empty"
    if expect.equals is not None and text.strip() != expect.equals.strip():
        yield f"equals: expected {preview(expect.equals.strip())}, got {preview(text.strip())}"
    for substring in expect.contains:
        if not is_present(substring):
            yield f"contains: {preview(substring)} is missing"
    if expect.contains_any and not any(map(is_present, expect.contains_any)):
        yield f"contains_any: none of {preview(expect.contains_any)} is there"
    for substring in expect.not_contains:
        if is_present(substring):
            yield f"not_contains: {preview(substring)} is there"
    if problem := _find_order_problem(expect.in_order, text):
        yield problem
    for source in expect.matches_regex:
        if not pattern(source).search(text):
            yield f"matches_regex: nothing matches {source}"


def _find_order_problem(substrings: Sequence[str], text: str) -> str:
    """Return a message about the first substring that does not follow the one before it, or an empty string."""
    position = 0
    for substring in substrings:
        start = text.find(substring, position)
        if start < 0:
            problem = "out of order" if substring in text else "missing"
            return f"in_order: {preview(substring)} is {problem}"
        position = start + len(substring)
    return ""
