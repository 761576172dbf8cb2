"""Turns the result of an MCP request into the texts that expectations are about."""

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
# These say what kind of content a block has. The others are the content.
_DESCRIPTIVE_KEYS = ("type", "mimeType", "annotations")


class Reply(Struct):
    text: str = ""
    is_error: bool = False
    embedded: list[str] = []  # the text of each embedded resource
    other_texts: list[str] = []  # every other text in the result; only forbidden text is looked for in these
    has_attachments: bool = False  # whether it has a block that is not text
    unread: str = ""  # why a part of the answer could not be searched


def tool_reply(result: Object) -> Reply:
    """Read the result of `tools/call`."""
    reply = Reply(is_error=bool(result.get("isError")))
    for block in objects(result.get("content")):
        _add_block(reply, block)
    structured = result.get("structuredContent")
    reply.text = content_text(result.get("content"))
    if not reply.text:
        reply.text = "\n".join(reply.embedded) if structured is None else to_text(structured)
    if list(as_object(structured)) == ["result"]:  # the SDKs' wrapper for a value that is not an object
        structured = dig(structured, "result")
    reply.other_texts += iter_texts([structured, result.get("_meta")])
    return reply


def prompt_reply(result: Object) -> Reply:
    """Read the result of `prompts/get`."""
    reply = Reply()
    texts = [as_text(result.get("description"))]
    for message in objects(result.get("messages")):
        block = as_object(message.get("content"))
        texts.append(content_text([block]) or to_text(block))
        _add_block(reply, block)
    reply.text = "\n".join(filter(None, texts))
    return reply


def resource_reply(result: Object) -> Reply:
    """Read the result of `resources/read`."""
    reply = Reply()
    texts = []
    for resource in objects(result.get("contents")):
        if "text" in resource:
            texts.append(as_text(resource["text"]))
        else:
            texts.append(
                f'<blob mimeType="{as_text(resource.get("mimeType"))}" len={len(as_text(resource.get("blob")))}>'
            )
        if "blob" in resource:
            _add_binary(reply, resource, "blob")
    reply.text = "\n".join(texts)
    return reply


def json_reply(result: Object) -> Reply:
    """Read a list or a completion, whose text is the JSON itself."""
    # JSON escapes quotes, backslashes and line breaks, so forbidden text is also looked for in each value.
    reply = Reply(text=to_text(result), other_texts=list(iter_texts(result)))
    if _has_more_values(as_object(result.get("completion"))):
        reply.unread = "the server has more completions than it sent. Ask with a longer 'value'"
    return reply


def _has_more_values(completion: Object) -> bool:
    total, values = completion.get("total"), completion.get("values")
    if isinstance(total, int) and isinstance(values, list) and total > len(values):
        return True
    return bool(completion.get("hasMore"))


def _add_block(reply: Reply, block: Object) -> None:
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
    for key, value in content.items():
        if key not in (*_DESCRIPTIVE_KEYS, "resource", "blob", "data"):
            yield value


def _add_binary(reply: Reply, content: Object, key: str) -> None:
    """Decode the base64 under `key`. Pictures and sound hold no text; any other binary data may."""
    mime_type = as_text(content.get("mimeType"))
    try:
        text = base64.b64decode(as_text(content[key])).decode()
    except ValueError:
        text = None
    if text is not None and "\0" not in text:  # UTF-16 also decodes, with a zero after each letter
        reply.embedded.append(text)
    elif not mime_type.startswith(_MEDIA):
        name = as_text(content.get("uri")) or "a block of the reply"
        reply.unread = f"{name} is binary ({mime_type or 'no MIME type'}), so it cannot be searched"
