"""Opens the message streams to an MCP server, over stdio, streamable HTTP or SSE."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from lanes.errors import LanesError
from lanes.trajectory.mcp.check_environment import CheckEnvironment, expand_env_variables
from lanes.trajectory.mcp.server_process import ServerProcess

MAX_MESSAGE_LENGTH = 64 * 1024 * 1024

Streams = tuple[Any, Any]  # The read stream and the write stream. Each transport of the SDK has its own types.


@asynccontextmanager
async def open_streams(environment: CheckEnvironment) -> AsyncIterator[Streams]:
    """Open the read and write streams to the environment's server, with the transport that the server uses."""
    if environment.process:
        async with _open_stdio(environment.process) as streams:
            yield streams
        return
    url = environment.server.url
    headers = _expand_headers(environment.server.headers)
    if environment.server.transport == "sse":
        seconds = environment.seconds
        async with sse_client(url, headers, seconds, seconds, max_sse_event_size=MAX_MESSAGE_LENGTH) as streams:
            yield streams
        return
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [_raise_if_unauthorized]}) as client,
        streamable_http_client(url, http_client=client, max_sse_event_size=MAX_MESSAGE_LENGTH) as streams,
    ):
        yield streams


def _expand_headers(templates: dict[str, str]) -> dict[str, str]:
    """Return the HTTP headers with their environment variables expanded.

    An invalid header is refused here, because the HTTP library's own error would show its value, which may be a secret.
    """
    headers = {}
    for name, template in templates.items():
        headers[name] = expand_env_variables(template).strip()
        if not re.fullmatch(r"[ -~]*", name + headers[name]):
            raise LanesError(f"the header {name} holds a line break, or a character that is not ASCII.")
    return headers


async def _raise_if_unauthorized(response: httpx2.Response) -> None:
    if response.request.method == "POST" and response.status_code in (401, 403):
        raise LanesError(f"the server answered HTTP {response.status_code}. Check its 'headers' and their variables.")


@asynccontextmanager
async def _open_stdio(process: ServerProcess) -> AsyncIterator[Streams]:
    """Open message streams over the pipes of a server process that is already running.

    The SDK's stdio transport is not used, because it hides the process and leaves the process's children running.
    """
    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    with received, incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_receive, process, received)
            tasks.start_soon(_send, process, to_send)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def _receive(process: ServerProcess, messages: ObjectSendStream[SessionMessage]) -> None:
    """Parse the server's stdout line by line, and send each MCP message to `messages`."""
    pending = bytearray()
    try:
        while data := await _read_stdout(process):
            pending += data
            if len(pending) > MAX_MESSAGE_LENGTH:
                raise LanesError(f"the server sent a line of more than {MAX_MESSAGE_LENGTH >> 20} MB, the limit.")
            if b"\n" in data:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    if message := _parse_message(process, bytes(line)):
                        await messages.send(message)
    except anyio.BrokenResourceError:
        return  # The session has ended, so nobody reads the messages.
    finally:
        process.stray_output.add(bytes(pending))
    await messages.aclose()


async def _read_stdout(process: ServerProcess) -> bytes:
    """Return the next bytes of the server's stdout.

    Once the server has exited and its output is read, the result is empty, even if a child process keeps the pipe open.
    """
    while True:
        exited = process.exit_code() is not None
        with anyio.move_on_after(0.1):
            await anyio.wait_readable(process.stdout)
            return os.read(process.stdout.fileno(), 65536)
        if exited:
            return b""


def _parse_message(process: ServerProcess, line: bytes) -> SessionMessage | None:
    """Return the MCP message in a line. Any other line is kept to be shown to the user, and gives None."""
    if b"jsonrpc" in line:
        with suppress(ValueError):
            return SessionMessage(types.jsonrpc_message_adapter.validate_json(line, by_name=False))
    process.stray_output.add(line + b"\n")
    return None


async def _send(process: ServerProcess, messages: ObjectReceiveStream[SessionMessage]) -> None:
    """Write each message to the server's stdin, without blocking if the server does not read."""
    os.set_blocking(process.stdin.fileno(), False)
    async for message in messages:
        rest = memoryview(message.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        with suppress(BrokenPipeError):  # `_receive` notices that the server has exited.
            while rest:
                await anyio.wait_writable(process.stdin)
                rest = rest[process.stdin.write(rest) or 0 :]
