"""Finds signs of tool calls in transcript events that no reader understands.

Vendors add kinds of events all the time, and most have nothing to do with tools. One that looks like a call
must not be skipped in silence, or a rule against that call would pass.
"""

import re
from collections.abc import Iterator

from lanes.trajectory.json_values import Json, Object, as_text, first_present

_KIND_KEYS = ("type", "subtype", "kind", "event", "event.name", "method", "sessionUpdate")
_CALL_KIND = re.compile(
    r"(tools?|function)[\W_]?(use|call|invocation|request|result|start|exec|input)|[a-z]_call(_|$)|input_json"
    r"|command_execution|exec_command|^tool$|^tool-",
    re.IGNORECASE,
)
_CALL_KEY = re.compile(r"(tool|function)[_.]?(name|use|calls?|invocations?)$|[a-z]ToolCall$", re.IGNORECASE)
_ARGUMENT_KEYS = ("args", "arguments", "input", "parameters")
_ID_KEYS = ("tool_use_id", "toolUseID", "toolUseId", "toolCallId", "tool_call_id", "tool_id", "call_id")


def mentioned_calls(value: Json, outer_id: Json = None) -> Iterator[Json]:
    """Yield the id of each call that `value` seems to hold or describe, and None for a call without an id.

    `outer_id` is the call id of the nearest enclosing object. Of nested objects that look like calls, only the
    innermost count.
    """
    if isinstance(value, list):
        for item in value:
            yield from mentioned_calls(item, outer_id)
    if not isinstance(value, dict):
        return
    call_id = first_present(value, *_ID_KEYS)
    enclosing_id = outer_id if call_id is None else call_id
    nested_ids: list[Json] = []
    for member in value.values():
        nested_ids += mentioned_calls(member, enclosing_id)
    yield from nested_ids
    if nested_ids or not _looks_like_a_call(value):
        return
    if any("delta" in kind for kind in _kinds(value)):
        yield None  # A delta holds some of the arguments, so skipping it is a gap even if its call is known.
    elif call_id is None:
        yield value.get("id", outer_id)
    else:
        yield call_id


def _kinds(value: Object) -> list[str]:
    """Return the values of the keys that vendors use to name the kind of an event."""
    return [as_text(value[key])[:100] for key in _KIND_KEYS if key in value]


def _looks_like_a_call(value: Object) -> bool:
    if any(_CALL_KIND.search(kind) for kind in _kinds(value)):
        return True
    for key, member in value.items():
        # A number under a key such as `tool_calls` is a count, and not a call.
        if member and _CALL_KEY.search(key[-100:]) and not isinstance(member, int):
            return True
    if as_text(value.get("tool")):
        return any(key in value for key in _ARGUMENT_KEYS)
    return bool(as_text(value.get("name"))) and "arguments" in value
