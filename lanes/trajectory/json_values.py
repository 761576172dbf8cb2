"""JSON that others wrote, where any value may be missing or of another type."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from lanes.secrets.masker import Masker

Json = Any
Object = dict[str, Json]

MISSING = object()

_WORD_CHARACTERS = "".join(chr(code) for code in range(33, 127) if chr(code) != '"')
_ESCAPED = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def parse_json(data: bytes | str) -> Json:
    """Raises `ValueError`. Text in the result is always valid Unicode."""
    try:
        try:
            return msgspec.json.decode(data)
        except ValueError:
            # JavaScript programs cut text in the middle of an emoji, which only a lenient parser takes.
            text = data if isinstance(data, str) else data.decode(errors="replace")
            return well_formed(json.loads(text, parse_constant=str))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def well_formed(value: Json) -> Json:
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def unpacked(value: Json) -> Json:
    """What a text holds as JSON, or else the value as it is."""
    try:
        return parse_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


def dig(value: Json, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(value: Object, *keys: str) -> Json:
    return next((value[key] for key in keys if value.get(key) is not None), None)


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def as_object(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def objects(value: Json) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def content_text(content: Json) -> str:
    """The text of a message's content, which is either text or a list of blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in objects(content) if isinstance(block.get("text"), str))


def texts_in(value: Json) -> Iterator[str]:
    """Yield every key and every single value in `value`, as text and without JSON's escapes."""
    if isinstance(value, dict):
        yield from value
        yield from texts_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif value is not None:
        yield printed(value)


def printed(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return msgspec.json.encode(value).decode()


def shortened(text: str, most: int) -> str:
    """Cuts between words: masking would not recognise half of a token or a password."""
    return text if len(text) <= most else f"{text[: most - 3].rstrip(_WORD_CHARACTERS)}..."


def masked(masker: "Masker", text: str) -> str:
    """`shortened` may still cut a secret of several words. What it left of one is dropped."""
    if not masker or "..." not in text:
        return masker.clean(text)
    *cut, rest = masker.mask(text.encode(errors="replace")).split(b"...")
    kept = [piece[: masker.undecided(piece, wrapped=False)] for piece in cut]
    return b"...".join([*kept, rest]).decode(errors="ignore")


def brief(value: Json, most: int = 200) -> str:
    """One short line of JSON."""
    return shortened(msgspec.json.encode(value)[: most * 4 + 4].decode(errors="ignore"), most)


def harmless(text: str) -> str:
    """With control characters spelled out, so that an agent or a server cannot steer the terminal that shows it."""
    return text if text.isprintable() else text.replace("\r\n", "\n").translate(_ESCAPED)


def look_up(value: Json, path: str) -> Json:
    """The value at a key, or at a path such as `a.b[0].c` or `$.a`; else `MISSING`."""
    if isinstance(value, dict) and path in value:
        return value[path]
    for index, key in re.findall(r"\[(\d{1,9})\]|([^.\[]+|\[)", re.sub(r"^\$(?=[.\[]|$)", "", path)):
        if index and isinstance(value, list) and int(index) < len(value):
            value = value[int(index)]
        elif key and isinstance(value, dict) and key in value:
            value = value[key]
        else:
            return MISSING
    return value
