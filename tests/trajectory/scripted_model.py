"""Runs a command beside a scripted model, which speaks Anthropic's Messages API and OpenAI's Responses API.

usage: scripted_model.py FOLDER COMMAND...

Start this in a new network namespace. It refuses to run where there is a route to another host.

FOLDER/scripts.json maps a phrase to a list of steps. The last message from the user that has one of the phrases picks
the script, and the first phrase wins if it has several. The number of tool results since then picks the step:

    {"text": "Done."}                                     an answer
    {"tool": "Bash", "args": {...}, "namespace": "..."}   a function call; the namespace is optional
    {"tool": "exec", "input": "JavaScript"}               a call of one of Codex's custom tools
    {"status": 529}                                       an error of the service
    {"cycle": [STEP, ...]}                                the next of these steps, each time that it is reached

A step may also have "sleep", in seconds, or "break_off": true, which leaves out the end of the reply. Each request's
body is appended to FOLDER/requests.ndjson.
"""

import ctypes
import fcntl
import itertools
import json
import os
import signal
import socket
import struct
import sys
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 18080
INPUT_TOKENS = 100  # Every reply reports this usage.
OUTPUT_TOKENS = 7

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
_PR_SET_PDEATHSIG = 1
_serial_numbers = itertools.count(1)


def user_parts(request):
    """Yield the text of each part of the user's messages, and None for each tool result."""
    for entry in request.get("messages") or request["input"]:
        if entry.get("type", "message").endswith("_output"):
            yield None
        elif entry.get("type") == "agent_message" and "NEW_TASK" in json.dumps(entry):  # Codex briefs a sub-agent so.
            yield json.dumps(entry["content"])
        elif entry.get("role") == "user" and isinstance(entry["content"], str):
            yield entry["content"]
        elif entry.get("role") == "user":
            for part in entry["content"]:
                yield None if part["type"] == "tool_result" else part.get("text", "")


def messages_events(request, step, serial):
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    if "text" in step:
        opening = {"type": "text", "text": ""}
        content = {"type": "text_delta", "text": step["text"]}
    else:
        opening = {"type": "tool_use", "id": f"toolu_{serial}", "name": step["tool"], "input": {}}
        content = {"type": "input_json_delta", "partial_json": json.dumps(step["args"])}
    return [
        ("message_start", {"message": message | {"usage": usage}}),
        ("content_block_start", {"index": 0, "content_block": opening}),
        ("content_block_delta", {"index": 0, "delta": content}),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": "end_turn" if "text" in step else "tool_use"}, "usage": usage}),
        ("message_stop", {}),
    ]


def responses_events(request, step, serial):
    if "text" in step:
        content = [{"type": "output_text", "text": step["text"]}]
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
    elif "input" in step:
        item = {"type": "custom_tool_call", "call_id": f"call_{serial}", "name": step["tool"], "input": step["input"]}
    else:
        item = {"type": "function_call", "call_id": f"call_{serial}", "name": step["tool"]}
        item["arguments"] = json.dumps(step["args"])
        if "namespace" in step:
            item["namespace"] = step["namespace"]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    return [
        ("response.created", {"response": {"id": f"resp_{serial}"}}),
        ("response.output_item.done", {"item": item}),
        ("response.completed", {"response": {"id": f"resp_{serial}", "usage": usage}}),
    ]


class Model(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", PORT), Handler)
        self.folder = folder
        self.scripts = json.loads((folder / "scripts.json").read_text())
        self.visits = Counter()
        self.lock = threading.Lock()

    def step_for(self, request):
        phrase, results = None, 0
        for text in user_parts(request):
            if text is None:
                results += 1
            elif found := next((phrase for phrase in self.scripts if phrase in text), None):
                phrase, results = found, 0
        steps = self.scripts.get(phrase, [{"text": "No script has a phrase of this prompt."}])
        position = min(results, len(steps) - 1)
        with self.lock, (self.folder / "requests.ndjson").open("a") as log:
            print(json.dumps(request), file=log)
            choices = steps[position].get("cycle", [steps[position]])
            self.visits[phrase, position] += 1
            return choices[(self.visits[phrase, position] - 1) % len(choices)]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        events_for = {"/v1/messages": messages_events, "/v1/responses": responses_events}.get(self.path.split("?")[0])
        if events_for is None:
            return self.do_GET()
        step = self.server.step_for(request)
        time.sleep(step.get("sleep", 0))
        if "status" in step:
            error = {"type": step.get("kind", "api_error"), "message": step.get("message", "scripted error")}
            return self.answer(step["status"], "application/json", json.dumps({"type": "error", "error": error}))
        events = events_for(request, step, next(_serial_numbers))
        if step.get("break_off"):
            events = events[:-2]
        stream = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n" for kind, fields in events)
        return self.answer(200, "text/event-stream", stream)

    def do_GET(self):
        self.answer(404, "application/json", "")

    do_HEAD = do_GET

    def answer(self, status, content_type, text):
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def main(folder, *command):
    with socket.socket() as probe:
        fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    # Some kernels put unconfigured tunnel devices in every namespace, so the routes are what counts.
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        sys.exit("This network namespace has a route to other hosts.")
    model = Model(Path(folder))
    if os.fork() == 0:
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        model.serve_forever()
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
