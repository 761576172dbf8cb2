"""Loads a real MCP server's package once, and forks a fresh server for each connection on loopback.

A server takes seconds to import. With a port in place of the package, this is the stdio end of one connection.
"""

import gc
import importlib
import os
import socket
import socketserver
import sys
import threading


class Server(socketserver.BaseRequestHandler):
    def handle(self):
        for descriptor in (0, 1):
            os.dup2(self.request.fileno(), descriptor)
        package.main()


def copy(source, target):
    while data := os.read(source, 65536):
        os.write(target, data)
    os._exit(0)


if (name := sys.argv.pop()).isdecimal():
    connection = socket.create_connection(("127.0.0.1", int(name)))
    threading.Thread(target=copy, args=(0, connection.fileno())).start()
    copy(connection.fileno(), 1)
else:
    gc.disable()  # a collection would copy every page that a fork shares
    package = importlib.import_module(name)
    listener = socketserver.ForkingTCPServer(("127.0.0.1", 0), Server)
    print(listener.server_address[1], flush=True)
    listener.serve_forever()
