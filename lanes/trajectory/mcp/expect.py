"""Compares what a server did with a block's `expect`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from lanes.errors import LanesError
from lanes.text import list_briefly
from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import MISSING, Json, Object, dig, iter_texts, look_up, parse_json, to_text
from lanes.trajectory.live_check_spec import Block, Expect, LogExpect, NotificationExpect, ResourcesBlock
from lanes.trajectory.mcp.check_environment import CheckEnvironment
from lanes.trajectory.mcp.replies import Reply
from lanes.trajectory.rules.match_arguments import fits
from lanes.trajectory.text_expectations import find_text_problems

RESULT_LISTS = ("locations", "items", "results", "references", "symbols")


class FailedRequest(LanesError):
    """The server did answer, and its answer fails the check whatever it expects."""


class Notification(Struct, frozen=True):
    method: str
    params: Object


def json_in(text: str) -> Json:
    """The whole text, else its first line that is JSON; else `MISSING`."""
    for candidate in (text, *text.split("\n")):
        try:
            return parse_json(candidate)
        except ValueError:
            continue
    return MISSING


def reply_problems(expect: Expect, reply: Reply) -> Iterator[str]:
    if expect.not_error == reply.is_error:
        yield f"not_error: the result is {'an' if reply.is_error else 'no'} error"
    if expect.is_error == (not reply.is_error):
        yield f"is_error: the result is {'an' if reply.is_error else 'no'} error"
    yield from find_text_problems(expect, reply.text, reply.embedded)
    for part in expect.not_contains:
        reported = any(part in text for text in (reply.text, *reply.embedded))
        if not reported and any(part in text for text in reply.other_texts):
            yield f"not_contains: {preview(part)} is in the result, outside its text"
    if expect.not_empty is False and reply.has_attachments:
        yield "not_empty: the result has content that is not text"
    values = expect.json_path | ({} if expect.net_delta is None else {"$.net_delta": expect.net_delta})
    counted = (expect.min_results, expect.max_results) != (None, None)
    if not values and not counted:
        return
    if (document := json_in(reply.text)) is MISSING:
        yield "the text is not JSON"
        return
    for path, expected in values.items():
        if (actual := look_up(document, path)) is MISSING:
            yield f"json_path: {path} is missing"
        elif not fits(expected, actual, "exact"):
            yield f"json_path: {path} is {preview(actual)}, expected {preview(expected)}"
    if counted:
        lists = [
            value for value in (document, *(dig(document, key) for key in RESULT_LISTS)) if isinstance(value, list)
        ]
        if lists:
            yield from _bounds("results", len(lists[0]), expect.min_results, expect.max_results)
        else:
            yield f"results: the JSON is no list, and has none under {', '.join(RESULT_LISTS)}"


def snapshot(expect: Expect, environment: CheckEnvironment) -> dict[str, bytes | OSError]:
    return {path: _content(environment.file(path)) for path in expect.file_unchanged}


def file_problems(expect: Expect, environment: CheckEnvironment, before: dict[str, bytes | OSError]) -> Iterator[str]:
    for key, parts in ("file_contains", expect.file_contains), ("file_not_contains", expect.file_not_contains):
        for path, part in parts.items():
            if isinstance(content := _content(environment.file(path)), OSError):
                yield f"{key}: cannot read {path}: {content.strerror}"
            elif (found := part.encode() in content) != (key == "file_contains"):
                yield f"{key}: {path} {'has' if found else 'lacks'} {preview(part)}"
    for path in expect.file_not_exists:
        if (file := environment.file(path)).exists() or file.is_symlink():
            yield f"file_not_exists: {path} exists"
    for path, content in before.items():
        if isinstance(content, OSError):
            yield f"file_unchanged: could not read {path} before the call: {content.strerror}"
        elif content != _content(environment.file(path)):
            yield f"file_unchanged: {path} has changed"


def notification_problems(block: Block, everything: Sequence[Notification], setup_count: int) -> Iterator[str]:
    """The first `setup_count` came before the block's own request."""
    expect, methods = block.expect, [each.method for each in everything]
    yield from _bounds("progress", methods[setup_count:].count("notifications/progress"), expect.min_progress, None)
    if isinstance(block, ResourcesBlock):
        updated = "notifications/resources/updated" in methods[setup_count:]
        if block.expect_notification == (not updated):
            yield f"expect_notification: {'an' if updated else 'no'} update of a resource came"
    if isinstance(expect, LogExpect):
        messages = [each.params for each in everything if each.method == "notifications/message"]
        yield from _bounds("messages", len(messages), expect.min_messages, None)
        yield from _members("contains_level", [to_text(each.get("level")) for each in messages], expect.contains_level)
        yield from _parts([to_text(each.get("data")) for each in messages], expect.contains_data)
    if isinstance(expect, NotificationExpect):
        yield from _bounds("count", len(everything), expect.min_count, expect.max_count)
        yield from _members("methods", methods, expect.methods)
        yield from (f"not_methods: {method} came" for method in expect.not_methods if method in methods)
        yield from _parts([to_text(each.params) for each in everything], expect.contains_data)
        texts = [text for each in everything for text in (to_text(each.params), *iter_texts(each.params))]
        for part in expect.not_contains_data:
            if any(part in text for text in texts):
                yield f"not_contains_data: one has {preview(part)}"


def _bounds(what: str, number: int, least: int | None, most: int | None) -> Iterator[str]:
    if least is not None and number < least:
        yield f"min_{what}: got {number:,}, expected at least {least:,}"
    if most is not None and number > most:
        yield f"max_{what}: got {number:,}, expected at most {most:,}"


def _members(key: str, seen: list[str], wanted: Sequence[str]) -> Iterator[str]:
    for name in wanted:
        if name not in seen:
            yield f"{key}: no {name} came; got {list_briefly(sorted(set(seen))) or 'none'}"


def _parts(texts: list[str], wanted: Sequence[str]) -> Iterator[str]:
    for part in wanted:
        if not any(part in text for text in texts):
            yield f"contains_data: none has {preview(part)}; got {preview(texts[:20], 500)}"


def _content(file: Path) -> bytes | OSError:
    try:
        return file.read_bytes()
    except OSError as error:
        return error
