"""Stands between Lanes and the daemon, so that a test can slow the daemon down, hang it or take it away."""

import re
import socket
import tempfile
import threading
import time
from contextlib import suppress


class Proxy:
    """Listens on a socket file, and on a port, which speaks TLS if it is given a context."""

    def __init__(self, daemon_socket, tls=None):
        self._daemon_socket = daemon_socket
        self._tls = tls
        self._folder = tempfile.TemporaryDirectory()
        self._port = socket.create_server(("127.0.0.1", 0))
        self._file = socket.create_server(f"{self._folder.name}/s", family=socket.AF_UNIX)
        self._sockets = [self._port, self._file]
        self._frozen = False
        self._hangs_at = None
        self._freezes = False
        self.has_hung = threading.Event()
        self.delay = 0  # seconds, for each request
        port = self._port.getsockname()[1]
        self.url = f"tcp://127.0.0.1:{port}"
        self.remote_url = f"tcp://127.1:{port}"  # the same address, in a spelling that Lanes takes for a host name
        self.socket_url = f"unix://{self._folder.name}/s"

    def __enter__(self):
        for server in (self._port, self._file):
            threading.Thread(target=self._accept, args=[server], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.die()
        self._folder.cleanup()

    def freeze(self):
        self._frozen = True
        self.has_hung.set()

    def hang_at(self, request, freezes=False):
        """Never answer a request that matches. With `freezes`, pass on nothing at all from then on."""
        self._hangs_at, self._freezes = request and re.compile(request.encode()), freezes

    def die(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self, server):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[server.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError):
            if self._tls and client.family == socket.AF_INET:
                client = self._tls.wrap_socket(client, server_side=True)
            daemon = socket.socket(socket.AF_UNIX)
            self._sockets += [client, daemon]
            daemon.connect(self._daemon_socket)
            threading.Thread(target=self._forward, args=[daemon, client], daemon=True).start()
            self._forward(client, daemon)

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if self._hangs_at and self._hangs_at.match(data):
                    self._frozen |= self._freezes
                    self.has_hung.set()
                    return
                if re.match(rb"[A-Z]+ /\S* HTTP/", data):
                    time.sleep(self.delay)
                if not self._frozen:
                    target.sendall(data)
        with suppress(OSError):
            socket.socket.shutdown(target, socket.SHUT_WR)
