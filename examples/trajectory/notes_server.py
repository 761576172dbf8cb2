"""An MCP server on stdio for the notes in one folder. It needs no library."""

import json
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])
TOOLS = {"read_note": ["name"], "write_note": ["name", "text"]}


def call(name, arguments):
    note = FOLDER / Path(arguments["name"]).name
    if name == "write_note":
        note.write_text(arguments["text"])
    text = note.read_text() if note.is_file() else "There is no such note."
    return {"content": [{"type": "text", "text": text}], "isError": not note.is_file()}


def schema(keys):
    return {"type": "object", "properties": {key: {"type": "string"} for key in keys}, "required": keys}


def answer(method, params):
    if method == "initialize":
        info = {"name": "notes", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": name, "inputSchema": schema(keys)} for name, keys in TOOLS.items()]}}
    if method == "tools/call" and params["name"] in TOOLS:
        return {"result": call(params["name"], params["arguments"])}
    return {"error": {"code": -32601, "message": "Not found"}}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
