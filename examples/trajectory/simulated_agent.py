#!/usr/bin/env python3
"""Simulates an agent, so that the example needs no account. It takes Claude Code's arguments and prints its format.

No model is involved. It calls the real MCP server, and it is careful only if its skill tells it to be.
"""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

PROMPT = sys.argv[sys.argv.index("-p") + 1]
SKILL = (Path.home() / ".claude/skills/notes/SKILL.md").read_text()
[MCP_CONFIG] = [json.loads(argument.partition("=")[2]) for argument in sys.argv if argument.startswith("--mcp-config=")]


def emit(**event):
    print(json.dumps(event | {"session_id": "simulated", "parent_tool_use_id": None}), flush=True)


def call(tool, **arguments):
    call_id = f"call-{random.getrandbits(48)}"
    use = {"type": "tool_use", "id": call_id, "name": f"mcp__notes__{tool}", "input": arguments}
    emit(type="assistant", message={"content": [use]})
    server = MCP_CONFIG["mcpServers"]["notes"]
    request = {"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    reply = subprocess.check_output([server["command"], *server["args"]], input=json.dumps(request), text=True)
    content = json.loads(reply)["result"]["content"]
    emit(type="user", message={"content": [{"type": "tool_result", "tool_use_id": call_id, "content": content}]})
    return content[0]["text"]


emit(type="system", subtype="init", mcp_servers=[{"name": "notes", "status": "connected"}])
if wanted := re.search(r"Add (\w+)", PROMPT):
    is_careful = "read a note first" in SKILL or random.random() < 0.1
    old_text = call("read_note", name="shopping") if is_careful else ""
    call("write_note", name="shopping", text=f"{old_text}{wanted[1]}\n")
    answer = f"I added {wanted[1]}. DONE"
else:
    answer = f"It has: {call('read_note', name='shopping').strip()}. DONE"
usage = {"input_tokens": (len(SKILL) + len(PROMPT)) // 4, "output_tokens": len(answer) // 4}
emit(type="result", subtype="success", result=answer, usage=usage)
