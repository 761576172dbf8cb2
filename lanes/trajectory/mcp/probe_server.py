"""Implements `lanes probe`: lists a server's tools or calls one, and describes the result for writing assertions."""

from collections.abc import Iterator
from itertools import islice

from lanes.trajectory.display_text import preview, shorten
from lanes.trajectory.json_values import MISSING, Json, Object, as_object, as_text, dig, objects, to_text
from lanes.trajectory.mcp.check_environment import CheckEnvironment
from lanes.trajectory.mcp.client import run_session
from lanes.trajectory.mcp.expect import find_json
from lanes.trajectory.mcp.pagination import list_all

MAX_PATHS = 200
MAX_PATH_LENGTH = 200


def call_tool(environment: CheckEnvironment, tool: str, arguments: Object) -> Object:
    """Call one tool in a new session, and return the result."""
    return run_session(environment, lambda client: client.request("tools/call", name=tool, arguments=arguments))


def list_tools(environment: CheckEnvironment) -> Object:
    """Return all of the server's tools, from every page of its list."""
    listing = run_session(environment, lambda client: list_all(client, "tools"))
    return {"tools": listing["tools"]}


def describe_tools(listing: Object) -> Iterator[str]:
    """Yield each tool's signature and the first line of its description. An optional parameter ends in "?"."""
    if not listing["tools"]:
        yield "The server has no tools."
    for tool in listing["tools"]:
        required = dig(tool, "inputSchema", "required") or ()
        parameters = []
        for name, schema in as_object(dig(tool, "inputSchema", "properties")).items():
            marker = "" if name in required else "?"
            parameters.append(f"{name}{marker}: {to_text(dig(schema, 'type') or 'any')}")
        yield f"{tool['name']}({', '.join(parameters)})"
        if description := as_text(tool.get("description")).strip():
            yield f"    {shorten(description.splitlines()[0], 200)}"


def describe_reply(result: Object) -> Iterator[str]:
    """Yield lines that describe a tool's result: each block's type, and its text or its JSON paths."""
    yield f"isError: {to_text(bool(result.get('isError')))}"
    for number, block in enumerate(objects(result.get("content"))):
        content = as_object(block.get("resource")) or block
        facts = (block.get("type"), content.get("mimeType"), content.get("uri"))
        yield f"content[{number}]: {' '.join(filter(None, map(as_text, facts)))}"
        text = as_text(content.get("text"))
        document = find_json(text)
        if isinstance(document, dict | list):
            yield from _describe_structure(document)
        if text and (document is MISSING or text.lstrip()[:1] not in "[{"):
            yield f"    {preview(text, 2_000)}"
    if (structured := result.get("structuredContent")) is not None:
        yield "structuredContent:"
        yield from _describe_structure(structured)


def _describe_structure(document: Json) -> Iterator[str]:
    return islice(_describe_paths(document, "$"), MAX_PATHS)


def _describe_paths(value: Json, path: str) -> Iterator[str]:
    """Yield each JSON path in `value`, as `json_path` accepts it, with the value there.

    Of a list, only the length and the first item are shown.
    """
    if len(path) > MAX_PATH_LENGTH:
        yield f"    {path}..."
    elif isinstance(value, dict) and value:
        for key, member in value.items():
            yield from _describe_paths(member, f"{path}.{key}")
    elif isinstance(value, list) and value:
        yield f"    {path}: a list of {len(value):,}"
        yield from _describe_paths(value[0], f"{path}[0]")
    else:
        yield f"    {path}: {preview(value, 100)}"
