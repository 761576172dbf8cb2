"""A small MCP server on stdio. It needs no library, so it starts at once. Its argument names a way to misbehave."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MODE = sys.argv[1] if sys.argv[1:] else ""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(method, **params):
    send(id="question", method=method, params=params)
    return json.loads(input()).get("result")


def text(value, **fields):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}], **fields}


def call(name, arguments, _meta=None):
    match name:
        case "echo":
            return text(arguments.get("text", arguments))
        case "env":
            return text(os.environ.get(arguments["name"], "unset"))
        case "write":
            return text(Path(arguments["path"]).write_text(arguments["text"]))
        case "work":
            for step in range(3 if _meta else 0):
                send(
                    method="notifications/progress", params={"progressToken": _meta["progressToken"], "progress": step}
                )
            send(method="notifications/message", params={"level": "warning", "data": "disk is low"})
            send(method="custom/event", params={"job": "seven"})
            return text("worked")
        case "sample":
            return text(ask("sampling/createMessage", messages=[], maxTokens=9))
        case "roots":
            return text(ask("roots/list"))
        case "elicit":
            return text(ask("elicitation/create", message="?", requestedSchema={"type": "object", "properties": {}}))
        case "reply":
            return arguments
        case "malformed":
            return {"content": "no list"}
    return text("it broke", isError=True) if name == "fail" else None


def page(kind, name):
    """A page of one item, which has the cursor for its name. Pages that are numbered never end."""
    following = {"first": "later", "greet": "later", "later": 'the "last"', "circle": "circle", "sloppy": ""}
    cursor = str(int(name) + 1) if name.isdigit() else following.get(name)
    if name == "":
        return page(kind, "sloppy")
    return {kind: [{"uri": "memo://a", "name": name}]} | ({} if cursor is None else {"nextCursor": cursor})


def answer(method, params):
    match method:
        case "initialize":
            info = {"name": "small", "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": {}, "serverInfo": info}
        case "tools/list" if "cursor" in params:
            return {"tools": [{"name": "fail", "inputSchema": {"type": "object"}}]}
        case "tools/list":
            schema = {"type": "object", "properties": {"text": {"type": "string"}}}
            return {"tools": [{"name": "echo", "description": "Says it.", "inputSchema": schema}], "nextCursor": "2"}
        case "tools/call":
            return call(**params)
        case "resources/list":
            return page("resources", params.get("cursor", "first"))
        case "resources/read" if params["uri"].startswith("blob:"):
            return {"contents": [{"uri": params["uri"], "blob": params["uri"].removeprefix("blob:")}]}
        case "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"text of {params['uri']}"}]}
        case "resources/subscribe" if params["uri"] == "memo://busy":
            send(method="notifications/resources/updated", params=params)
        case "prompts/list":
            return page("prompts", params.get("cursor", "greet"))
        case "prompts/get":
            content = {"type": "text", "text": f"Hello, {params['arguments']['who']}"}
            return {"description": "A greeting", "messages": [{"role": "user", "content": content}]}
        case "completion/complete" if params["argument"]["value"] == "many":
            return {"completion": {"values": ["one"], "hasMore": True}}
        case "completion/complete":
            return {"completion": {"values": [params["argument"]["value"] + "thon", *params["ref"]]}}
    return {}


if MODE:
    print("a word on stderr", file=sys.stderr, flush=True)
    child = subprocess.Popen(["sleep", "300"], start_new_session=True)  # it keeps the server's pipes open
    Path("pids.part").write_text(f"{os.getpid()} {child.pid}\n")
    os.rename("pids.part", f"{MODE}.pids")
if MODE == "hang":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(300)
if MODE == "chatter":
    print("Listening!")
while MODE == "flood":
    print("a word on stdout " * 10)
for request in map(json.loads, sys.stdin):
    if MODE == "crash" and request["method"] == "tools/call":
        sys.exit(7)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        error = {"code": -32602, "message": "no such tool"}
        send(id=request["id"], **{"error": error} if result is None else {"result": result})
