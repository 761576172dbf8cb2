"""A look at a server, for someone who is about to write assertions."""

from collections.abc import Iterator
from itertools import islice

from lanes.trajectory.display_text import preview, shorten
from lanes.trajectory.json_values import MISSING, Json, Object, as_object, as_text, dig, objects, to_text
from lanes.trajectory.mcp.check_environment import CheckEnvironment
from lanes.trajectory.mcp.client import run_session
from lanes.trajectory.mcp.expect import json_in
from lanes.trajectory.mcp.pagination import list_all

MAX_PATHS = 200
MAX_PATH_LENGTH = 200


def call_tool(environment: CheckEnvironment, tool: str, arguments: Object) -> Object:
    return run_session(environment, lambda client: client.ask("tools/call", name=tool, arguments=arguments))


def list_tools(environment: CheckEnvironment) -> Object:
    listing = run_session(environment, lambda client: list_all(client, "tools"))
    return {"tools": listing["tools"]}


def describe_tools(listing: Object) -> Iterator[str]:
    if not listing["tools"]:
        yield "The server has no tools."
    for tool in listing["tools"]:
        required = dig(tool, "inputSchema", "required") or ()
        parameters = (
            f"{name}{'' if name in required else '?'}: {to_text(dig(schema, 'type') or 'any')}"
            for name, schema in as_object(dig(tool, "inputSchema", "properties")).items()
        )
        yield f"{tool['name']}({', '.join(parameters)})"
        if description := as_text(tool.get("description")).strip():
            yield f"    {shorten(description.splitlines()[0], 200)}"


def describe_reply(result: Object) -> Iterator[str]:
    yield f"isError: {to_text(bool(result.get('isError')))}"
    for number, block in enumerate(objects(result.get("content"))):
        content = as_object(block.get("resource")) or block
        facts = (block.get("type"), content.get("mimeType"), content.get("uri"))
        yield f"content[{number}]: {' '.join(filter(None, map(as_text, facts)))}"
        text = as_text(content.get("text"))
        if isinstance(document := json_in(text), dict | list):
            yield from _shape(document)
        if text and (document is MISSING or text.lstrip()[:1] not in "[{"):
            yield f"    {preview(text, 2_000)}"
    if (structured := result.get("structuredContent")) is not None:
        yield "structuredContent:"
        yield from _shape(structured)


def _shape(document: Json) -> Iterator[str]:
    return islice(_paths(document, "$"), MAX_PATHS)


def _paths(value: Json, path: str) -> Iterator[str]:
    """Each as `json_path` takes it. Of a list, the first item stands for all."""
    if len(path) > MAX_PATH_LENGTH:
        yield f"    {path}..."
    elif isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _paths(member, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield f"    {path}: a list of {len(value):,}"
        yield from _paths(value[0], f"{path}[0]")
    else:
        yield f"    {path}: {preview(value, 100)}"
