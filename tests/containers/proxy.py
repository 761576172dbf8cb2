"""Stands between Lanes and the daemon, so that a test can take the daemon away."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, daemon_socket):
        self._daemon_socket = daemon_socket
        self._server = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._server]
        self._frozen = False
        port = self._server.getsockname()[1]
        self.url = f"tcp://127.0.0.1:{port}"
        self.remote_url = f"tcp://127.1:{port}"  # the same address, in a spelling that Lanes takes for a host name

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.die()

    def freeze(self):
        self._frozen = True

    def die(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, daemon = self._server.accept()[0], socket.socket(socket.AF_UNIX)
                self._sockets += [client, daemon]
                daemon.connect(self._daemon_socket)
                for pair in ((client, daemon), (daemon, client)):
                    threading.Thread(target=self._forward, args=pair, daemon=True).start()

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if not self._frozen:
                    target.sendall(data)
            target.shutdown(socket.SHUT_WR)
