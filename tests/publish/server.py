"""An artifact store on loopback."""

import io
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Store(ThreadingHTTPServer):
    request_queue_size = 128  # With the default of 5, some parallel connections would have to wait for a second.

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/repo"
        self.files = {}
        self.puts = []  # (name, headers)
        self.answer = lambda name: 201  # a status, (status, headers), or None to hang up
        self.reply_body = b""  # what each answer to a PUT says
        self.connections = []  # the client's address for each
        self.closing = threading.Event()

    def unzipped(self, ending):
        [data] = [data for name, data in self.files.items() if name.endswith(ending)]
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.client_address)

    @property
    def name(self):
        return unquote(self.path).removeprefix("/repo/")

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.puts.append((self.name, self.headers))
        if answer := self.server.answer(self.name):
            status, headers = answer if isinstance(answer, tuple) else (answer, {})
            if status < 300:
                self.server.files[self.name] = body
            self.reply(status, headers, self.server.reply_body)
        else:
            self.close_connection = True

    def do_GET(self):
        body = self.server.files.get(self.name)
        self.reply(503 if self.name == "unwell" else 404 if body is None else 200, {}, body or b"")

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serving():
    with running(Store()) as store:
        try:
            yield store
        finally:
            store.closing.set()
