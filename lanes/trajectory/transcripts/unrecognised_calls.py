"""Finds the traces of tool calls in JSON that no reader understands.

Vendors add kinds of events all the time, and most have nothing to do with tools. One that looks like a call
must not be skipped in silence, or a rule against that call would pass.
"""

import re
from collections.abc import Iterator

from lanes.trajectory.json_values import Json, Object, as_text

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
    """Yield the id of each call that `value` seems to hold or describe, and None for one without an id."""
    if isinstance(value, list):
        for item in value:
            yield from mentioned_calls(item, outer_id)
    if not isinstance(value, dict):
        return
    own_id = next((value[key] for key in _ID_KEYS if value.get(key) is not None), None)
    id = outer_id if own_id is None else own_id
    inner = [found for member in value.values() for found in mentioned_calls(member, id)]
    yield from inner
    if inner or not _looks_like_a_call(value):
        return
    if any("delta" in kind for kind in _kinds(value)):
        yield None  # It has a piece of the arguments, so it matters even if its call is shown.
    elif own_id is None:
        yield value.get("id", outer_id)
    else:
        yield own_id


def _kinds(value: Object) -> list[str]:
    return [as_text(value[key])[:100] for key in _KIND_KEYS if key in value]


def _looks_like_a_call(value: Object) -> bool:
    if any(_CALL_KIND.search(kind) for kind in _kinds(value)):
        return True
    if any(member and _CALL_KEY.search(key[-100:]) and not isinstance(member, int) for key, member in value.items()):
        return True
    if as_text(value.get("tool")):
        return any(key in value for key in _ARGUMENT_KEYS)
    return bool(as_text(value.get("name"))) and "arguments" in value
