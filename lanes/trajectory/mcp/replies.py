"""Extracts from the result of an MCP request the texts that `contains` and the other expectations search."""

import base64
from collections.abc import Iterator

from msgspec import Struct

from lanes.trajectory.json_values import (
    Json,
    Object,
    as_object,
    as_text,
    content_text,
    dig,
    iter_texts,
    objects,
    to_text,
)

_MEDIA = ("image/", "audio/", "video/")
# These keys of a block describe its content, and are not searched as a part of it.
_DESCRIPTIVE_KEYS = ("type", "mimeType", "annotations")


class Reply(Struct):
    """A server's result, reduced to what expectations are checked against."""

    text: str = ""
    is_error: bool = False
    embedded: list[str] = []  # The text of each embedded resource.
    other_texts: list[str] = []  # Every other text in the result. Only `not_contains` searches these.
    has_attachments: bool = False  # Whether the result has a block that is not text.
    unsearchable_reason: str = ""  # Why a part of the result could not be searched, if that is so.


def tool_reply(result: Object) -> Reply:
    """Convert the result of `tools/call` to a `Reply`.

    The reply's text is that of the text blocks. If there is none, it is the structured content, or else the text of the
    embedded resources.
    """
    reply = Reply(is_error=bool(result.get("isError")))
    for block in objects(result.get("content")):
        _add_block(reply, block)
    structured = result.get("structuredContent")
    reply.text = content_text(result.get("content"))
    if not reply.text:
        reply.text = "\n".join(reply.embedded) if structured is None else to_text(structured)
    if list(as_object(structured)) == ["result"]:  # The MCP SDKs wrap a value that is not an object like this.
        structured = dig(structured, "result")
    reply.other_texts += iter_texts([structured, result.get("_meta")])
    return reply


def prompt_reply(result: Object) -> Reply:
    """Convert the result of `prompts/get`. The text is the prompt's description, followed by its messages."""
    reply = Reply()
    texts = [as_text(result.get("description"))]
    for message in objects(result.get("messages")):
        block = as_object(message.get("content"))
        texts.append(content_text([block]) or to_text(block))
        _add_block(reply, block)
    reply.text = "\n".join(filter(None, texts))
    return reply


def resource_reply(result: Object) -> Reply:
    """Convert the result of `resources/read`. In the text, a placeholder stands for each binary resource."""
    reply = Reply()
    texts = []
    for resource in objects(result.get("contents")):
        if "text" in resource:
            texts.append(as_text(resource["text"]))
        else:
            mime_type = as_text(resource.get("mimeType"))
            length = len(as_text(resource.get("blob")))
            texts.append(f'<blob mimeType="{mime_type}" len={length}>')
        if "blob" in resource:
            _add_binary(reply, resource, "blob")
    reply.text = "\n".join(texts)
    return reply


def json_reply(result: Object) -> Reply:
    """Convert the result of a list or completion request. The text is the result's own JSON."""
    # JSON escapes quotes, backslashes and line breaks, so forbidden text is also looked for in each value.
    reply = Reply(text=to_text(result), other_texts=list(iter_texts(result)))
    if _has_more_values(as_object(result.get("completion"))):
        reply.unsearchable_reason = "the server has more completions than it sent. Ask with a longer 'value'"
    return reply


def _has_more_values(completion: Object) -> bool:
    """Return whether the server says that it has more completions than it has sent."""
    total, values = completion.get("total"), completion.get("values")
    if isinstance(total, int) and isinstance(values, list) and total > len(values):
        return True
    return bool(completion.get("hasMore"))


def _add_block(reply: Reply, block: Object) -> None:
    """Add everything searchable in a content block to the reply's `embedded` and `other_texts`."""
    if block.get("type") != "text":
        reply.has_attachments = True
    resource = as_object(block.get("resource"))
    if text := as_text(resource.get("text")):
        reply.embedded.append(text)
    if "blob" in resource:
        _add_binary(reply, resource, "blob")
    if "data" in block:
        _add_binary(reply, block, "data")
    for value in (*_plain_values(block), *_plain_values(resource)):
        reply.other_texts += iter_texts(value)


def _plain_values(content: Object) -> Iterator[Json]:
    """Yield the values of a block or a resource that can be searched as they are, without decoding."""
    for key, value in content.items():
        if key not in (*_DESCRIPTIVE_KEYS, "resource", "blob", "data"):
            yield value


def _add_binary(reply: Reply, content: Object, key: str) -> None:
    """Decode the base64 under `key`, and add it to the reply's embedded texts if it is UTF-8 text.

    Other data makes the reply unsearchable, unless it is an image, audio or video, which is taken to hold no text.
    """
    mime_type = as_text(content.get("mimeType"))
    try:
        text = base64.b64decode(as_text(content[key])).decode()
    except ValueError:
        text = None
    if text is not None and "\0" not in text:  # UTF-16 may decode as UTF-8 too, with a NUL after each letter.
        reply.embedded.append(text)
    elif not mime_type.startswith(_MEDIA):
        name = as_text(content.get("uri")) or "a block of the reply"
        reply.unsearchable_reason = f"{name} is binary ({mime_type or 'no MIME type'}), so it cannot be searched"
