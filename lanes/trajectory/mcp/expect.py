"""Compares a server's reply, its notifications and the files that it changed with a live check's `expect`."""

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
from lanes.trajectory.rules.match_arguments import value_matches
from lanes.trajectory.text_expectations import find_text_problems

RESULT_LIST_KEYS = ("locations", "items", "results", "references", "symbols")


class FailedRequest(LanesError):
    """The server's answer, such as a JSON-RPC error, fails the check regardless of what `expect` says."""


class Notification(Struct, frozen=True):
    """A JSON-RPC notification that the server sent."""

    method: str
    params: Object


def find_json(text: str) -> Json:
    """Parse the whole text as JSON or, failing that, the first line that is JSON. Return `MISSING` if none is."""
    for candidate in (text, *text.split("\n")):
        try:
            return parse_json(candidate)
        except ValueError:
            continue
    return MISSING


def find_reply_problems(expect: Expect, reply: Reply) -> Iterator[str]:
    """Yield a message for each expectation about the reply that is not met."""
    actual = "an error" if reply.is_error else "no error"
    if expect.not_error is not None and expect.not_error == reply.is_error:
        yield f"not_error: the result is {actual}"
    if expect.is_error is not None and expect.is_error != reply.is_error:
        yield f"is_error: the result is {actual}"
    yield from find_text_problems(expect, reply.text, reply.embedded)
    for forbidden in expect.not_contains:
        already_reported = _any_contains([reply.text, *reply.embedded], forbidden)
        if not already_reported and _any_contains(reply.other_texts, forbidden):
            yield f"not_contains: {preview(forbidden)} is in the result, outside its text"
    if expect.not_empty is False and reply.has_attachments:
        yield "not_empty: the result has content that is not text"
    yield from _find_json_problems(expect, reply.text)


def _find_json_problems(expect: Expect, text: str) -> Iterator[str]:
    """Check the expectations that read the text as JSON: `json_path`, `net_delta`, `min_results` and `max_results`."""
    expected_values = dict(expect.json_path)
    if expect.net_delta is not None:
        expected_values["$.net_delta"] = expect.net_delta
    counts_results = expect.min_results is not None or expect.max_results is not None
    if not expected_values and not counts_results:
        return
    document = find_json(text)
    if document is MISSING:
        yield "the text is not JSON"
        return
    for path, expected in expected_values.items():
        actual = look_up(document, path)
        if actual is MISSING:
            yield f"json_path: {path} is missing"
        elif not value_matches(expected, actual, "exact"):
            yield f"json_path: {path} is {preview(actual)}, expected {preview(expected)}"
    if not counts_results:
        return
    results = _find_result_list(document)
    if results is None:
        yield f"results: the JSON is no list, and has none under {', '.join(RESULT_LIST_KEYS)}"
    else:
        yield from _check_bounds("results", len(results), expect.min_results, expect.max_results)


def _find_result_list(document: Json) -> list[Json] | None:
    """Return the list that `min_results` and `max_results` count: the document itself, or one of its members."""
    if isinstance(document, list):
        return document
    for key in RESULT_LIST_KEYS:
        member = dig(document, key)
        if isinstance(member, list):
            return member
    return None


def snapshot_files(expect: Expect, environment: CheckEnvironment) -> dict[str, bytes | OSError]:
    """Return the current content of each file in `file_unchanged`, or the error from reading it."""
    return {path: _read_file(environment.resolve_file(path)) for path in expect.file_unchanged}


def find_file_problems(
    expect: Expect, environment: CheckEnvironment, before: dict[str, bytes | OSError]
) -> Iterator[str]:
    """Yield a message for each expectation about files that is not met. `before` comes from `snapshot_files`."""
    for path, required in expect.file_contains.items():
        content = _read_file(environment.resolve_file(path))
        if isinstance(content, OSError):
            yield f"file_contains: cannot read {path}: {content.strerror}"
        elif required.encode() not in content:
            yield f"file_contains: {path} lacks {preview(required)}"
    for path, forbidden in expect.file_not_contains.items():
        content = _read_file(environment.resolve_file(path))
        if isinstance(content, OSError):
            yield f"file_not_contains: cannot read {path}: {content.strerror}"
        elif forbidden.encode() in content:
            yield f"file_not_contains: {path} has {preview(forbidden)}"
    for path in expect.file_not_exists:
        file = environment.resolve_file(path)
        if file.exists() or file.is_symlink():
            yield f"file_not_exists: {path} exists"
    for path, content in before.items():
        if isinstance(content, OSError):
            yield f"file_unchanged: could not read {path} before the call: {content.strerror}"
        elif content != _read_file(environment.resolve_file(path)):
            yield f"file_unchanged: {path} has changed"


def find_notification_problems(block: Block, notifications: Sequence[Notification], setup_count: int) -> Iterator[str]:
    """Yield a message for each expectation about notifications that is not met.

    The first `setup_count` notifications arrived before the block's request. `min_progress` and `expect_notification`
    ignore those, and the other expectations count them.
    """
    expect = block.expect
    recent_methods = [notification.method for notification in notifications[setup_count:]]
    yield from _check_bounds("progress", recent_methods.count("notifications/progress"), expect.min_progress, None)
    if isinstance(block, ResourcesBlock):
        updated = "notifications/resources/updated" in recent_methods
        if block.expect_notification is True and not updated:
            yield "expect_notification: no update of a resource came"
        if block.expect_notification is False and updated:
            yield "expect_notification: an update of a resource came"
    if isinstance(expect, LogExpect):
        yield from _check_log_messages(expect, notifications)
    if isinstance(expect, NotificationExpect):
        yield from _check_notifications(expect, notifications)


def _check_log_messages(expect: LogExpect, notifications: Sequence[Notification]) -> Iterator[str]:
    levels = []
    texts = []
    for notification in notifications:
        if notification.method == "notifications/message":
            levels.append(to_text(notification.params.get("level")))
            texts.append(to_text(notification.params.get("data")))
    yield from _check_bounds("messages", len(texts), expect.min_messages, None)
    yield from _check_all_seen("contains_level", levels, expect.contains_level)
    yield from _check_contains_data(texts, expect.contains_data)


def _check_notifications(expect: NotificationExpect, notifications: Sequence[Notification]) -> Iterator[str]:
    methods = [notification.method for notification in notifications]
    yield from _check_bounds("count", len(notifications), expect.min_count, expect.max_count)
    yield from _check_all_seen("methods", methods, expect.methods)
    for method in expect.not_methods:
        if method in methods:
            yield f"not_methods: {method} came"
    texts = [to_text(notification.params) for notification in notifications]
    yield from _check_contains_data(texts, expect.contains_data)
    # JSON escapes could hide forbidden text, so each key and value is also searched by itself.
    for notification in notifications:
        texts += iter_texts(notification.params)
    for forbidden in expect.not_contains_data:
        if _any_contains(texts, forbidden):
            yield f"not_contains_data: one has {preview(forbidden)}"


def _check_bounds(what: str, number: int, minimum: int | None, maximum: int | None) -> Iterator[str]:
    """Yield a message if `number` is below `minimum` or above `maximum`. It names the key, such as `min_results`."""
    if minimum is not None and number < minimum:
        yield f"min_{what}: got {number:,}, expected at least {minimum:,}"
    if maximum is not None and number > maximum:
        yield f"max_{what}: got {number:,}, expected at most {maximum:,}"


def _check_all_seen(key: str, seen: list[str], wanted: Sequence[str]) -> Iterator[str]:
    """Yield a message for each `wanted` log level or method that is not among those `seen`."""
    for name in wanted:
        if name not in seen:
            yield f"{key}: no {name} came; got {list_briefly(sorted(set(seen))) or 'none'}"


def _check_contains_data(texts: list[str], wanted: Sequence[str]) -> Iterator[str]:
    for substring in wanted:
        if not _any_contains(texts, substring):
            yield f"contains_data: none has {preview(substring)}; got {preview(texts[:20], 500)}"


def _any_contains(texts: Sequence[str], substring: str) -> bool:
    return any(substring in text for text in texts)


def _read_file(file: Path) -> bytes | OSError:
    try:
        return file.read_bytes()
    except OSError as error:
        return error
