"""Reads JSON that other programs wrote, in which any value may be missing or have an unexpected type."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

Json = Any
Object = dict[str, Json]

MISSING = object()  # This stands for a value that is absent, as opposed to a JSON null, which is None.

_PATH_ROOT = re.compile(r"^\$(?=[.\[]|$)")
_PATH_STEP = re.compile(r"\[(\d{1,9})\]|([^.\[]+|\[)")  # The groups are a list index and an object key.


def parse_json(data: bytes | str) -> Json:
    """Parse JSON, and replace whatever is not valid Unicode in it. Raise `ValueError` if it is not JSON."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            # A JavaScript program that cuts text inside an emoji writes a lone surrogate, which msgspec refuses.
            text = data if isinstance(data, str) else data.decode(errors="replace")
            return repair_unicode(json.loads(text, parse_constant=str))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def repair_unicode(value: Json) -> Json:
    """Return a parsed JSON value with each lone surrogate replaced by a question mark."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def parse_if_json(value: Json) -> Json:
    """Return the parsed value if `value` is a string that holds JSON, and otherwise `value` unchanged."""
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value)
    except ValueError:
        return value


def dig(value: Json, *keys: str) -> Json:
    """Return the value below these keys of nested objects, or None if one of the keys is not there."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first_present(value: Object, *keys: str) -> Json:
    """Return the value of the first of these keys that is present and not null, or else None."""
    for key in keys:
        if value.get(key) is not None:
            return value[key]
    return None


def as_text(value: Json) -> str:
    """Return the value if it is a string, and otherwise an empty string."""
    return value if isinstance(value, str) else ""


def as_object(value: Json) -> Object:
    """Return the value if it is a JSON object, and otherwise an empty object."""
    return value if isinstance(value, dict) else {}


def objects(value: Json) -> list[Object]:
    """Return the items of a list that are JSON objects. A value that is not a list has none."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def content_text(content: Json) -> str:
    """Return the text of a message's content, which is either a string or a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in objects(content) if isinstance(block.get("text"), str))


def iter_texts(value: Json) -> Iterator[str]:
    """Yield every key and every scalar other than null in `value`, as text and without JSON's escapes."""
    if isinstance(value, dict):
        yield from value
        yield from iter_texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from iter_texts(item)
    elif value is not None:
        yield to_text(value)


def to_text(value: Json) -> str:
    """Return a string unchanged, and any other value as JSON. A float such as 1.0 becomes "1"."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return msgspec.json.encode(value).decode()


def look_up(value: Json, path: str) -> Json:
    """Return the value at a key, or at a path such as `a.b[0].c` or `$.a`. Return `MISSING` if there is none."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for index, key in _PATH_STEP.findall(_PATH_ROOT.sub("", path)):
        if index and isinstance(value, list) and int(index) < len(value):
            value = value[int(index)]
        elif key and isinstance(value, dict) and key in value:
            value = value[key]
        else:
            return MISSING
    return value
