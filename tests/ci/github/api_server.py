"""What every endpoint of GitHub's API has in common, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = "ghs_TokenOfTheTest"
REFUSAL = {"message": "Resource not accessible by integration"}


class ApiHandler(BaseHTTPRequestHandler):
    """A subclass has `take(body)`, which returns a status and the answer."""

    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests += 1
        if refusal := self.server.refusals.pop(self.server.requests, None):
            self.reply(*refusal)
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.reply(401, {})
        elif self.headers["Accept"] != "application/vnd.github+json" or not self.headers["X-GitHub-Api-Version"]:
            self.reply(400, {})
        else:
            status, answer = self.take(body)
            if self.server.requests not in self.server.lost_answers:
                self.reply(status, {}, answer)

    do_POST = do_PATCH = answer

    def reply(self, status, headers, answer=REFUSAL):
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def api_server(handler):
    """`refusals` maps the number of a request to the status, headers and perhaps body that it gets instead.

    A request whose number is in `lost_answers` takes effect, and then the connection is closed.
    """
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.refusals, server.lost_answers = 0, {}, set()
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
