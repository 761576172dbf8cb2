"""A stand-in agent: it runs each line of its prompt as a Bash call, and prints the events that Claude Code would."""

import json
import subprocess
import sys


def say(**event):
    print(json.dumps(event | {"session_id": "s"}), flush=True)


say(type="system", subtype="init", tools=["Bash"])
for number, command in enumerate(sys.argv[2].splitlines()):
    call = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": command}}
    say(type="assistant", message={"content": [call]})
    output = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output.decode(errors="replace")}
    say(type="user", message={"content": [result]})
say(type="assistant", message={"content": [{"type": "text", "text": "DONE"}]})
say(type="result", subtype="success", is_error=False, result="DONE")
