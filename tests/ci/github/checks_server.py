"""The Checks API on loopback, with its documented limits."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "ghs_TokenOfTheTest"
CONCLUSIONS = {"success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"}


def is_valid(output):
    return (
        output["title"]
        and 0 < len(output["summary"].encode()) <= 65_535
        and len(output["annotations"]) <= 50
        and all(
            one["path"]
            and 1 <= one["start_line"] <= one["end_line"]
            and one["annotation_level"] in ("notice", "warning", "failure")
            and 0 < len(one["message"].encode()) <= 64_000
            and len(one["title"]) <= 255
            for one in output["annotations"]
        )
    )


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests += 1
        status, headers = self.server.refusals.pop(self.server.requests, None) or (self.take(body), {})
        reply = json.dumps({"id": 17} if status < 300 else {"message": "Resource not accessible by integration"})
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(reply)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_POST = do_PATCH = answer

    def take(self, body):
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401
        if self.headers["Accept"] != "application/vnd.github+json" or not self.headers["X-GitHub-Api-Version"]:
            return 400
        if self.path != "/repos/owner/name/check-runs" + ("/17" if self.command == "PATCH" else ""):
            return 404
        if not is_valid(body["output"]) or body.get("conclusion", "success") not in CONCLUSIONS:
            return 422
        self.server.check |= body
        self.server.annotations += body["output"]["annotations"]
        return 201 if self.command == "POST" else 200

    def log_message(self, *_):
        pass


@contextmanager
def checks_server():
    """`refusals` maps the number of a request to the status and headers that it gets instead."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.refusals, server.check, server.annotations = 0, {}, {}, []
        server.environ = {
            "GITHUB_API_URL": f"http://127.0.0.1:{server.server_port}",
            "GITHUB_REPOSITORY": "owner/name",
            "GITHUB_SHA": "a" * 40,
            "GITHUB_TOKEN": TOKEN,
        }
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
