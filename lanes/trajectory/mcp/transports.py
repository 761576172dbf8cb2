"""The streams of messages to and from a server."""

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
from lanes.trajectory.mcp.check_environment import CheckEnvironment, expanded
from lanes.trajectory.mcp.server_process import ServerProcess

MAX_MESSAGE_LENGTH = 64 * 1024 * 1024

Streams = tuple[Any, Any]  # to read and to write; each of the SDK's transports has its own types


@asynccontextmanager
async def open_streams(environment: CheckEnvironment) -> AsyncIterator[Streams]:
    if environment.process:
        async with _stdio(environment.process) as streams:
            yield streams
        return
    url, headers = (
        environment.server.url,
        {name: expanded(value).strip() for name, value in environment.server.headers.items()},
    )
    for name, value in headers.items():
        if not re.fullmatch(r"[ -~]*", name + value):  # the HTTP library's own error would show the value
            raise LanesError(f"the header {name} holds a line break, or a character that is not ASCII.")
    if environment.server.transport == "sse":
        async with sse_client(
            url, headers, environment.seconds, environment.seconds, max_sse_event_size=MAX_MESSAGE_LENGTH
        ) as streams:
            yield streams
        return
    async with (
        httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [_raise_if_refused]}) as client,
        streamable_http_client(url, http_client=client, max_sse_event_size=MAX_MESSAGE_LENGTH) as streams,
    ):
        yield streams


async def _raise_if_refused(response: httpx2.Response) -> None:
    if response.request.method == "POST" and response.status_code in (401, 403):
        raise LanesError(f"the server answered HTTP {response.status_code}. Check its 'headers' and their variables.")


@asynccontextmanager
async def _stdio(process: ServerProcess) -> AsyncIterator[Streams]:
    """The SDK's own would hide the process, and leave its children running."""
    received, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    with received, incoming, outgoing, to_send:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_receive, process, received)
            tasks.start_soon(_send, process, to_send)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def _receive(process: ServerProcess, messages: ObjectSendStream[SessionMessage]) -> None:
    pending = bytearray()
    try:
        while data := await _read(process):
            pending += data
            if len(pending) > MAX_MESSAGE_LENGTH:
                raise LanesError(f"the server sent a line of more than {MAX_MESSAGE_LENGTH >> 20} MB, the limit.")
            if b"\n" in data:
                *lines, pending = pending.split(b"\n")
                for message in filter(None, (_message(process, bytes(line)) for line in lines)):
                    await messages.send(message)
    except anyio.BrokenResourceError:
        return  # the session is over
    finally:
        process.stray_output.add(bytes(pending))
    await messages.aclose()


async def _read(process: ServerProcess) -> bytes:
    """Nothing once the server has exited, even if a child of it keeps the pipe open."""
    while True:
        exited = process.exit_code() is not None
        with anyio.move_on_after(0.1):
            await anyio.wait_readable(process.stdout)
            return os.read(process.stdout.fileno(), 65536)
        if exited:
            return b""


def _message(process: ServerProcess, line: bytes) -> SessionMessage | None:
    if b"jsonrpc" in line:
        with suppress(ValueError):
            return SessionMessage(types.jsonrpc_message_adapter.validate_json(line, by_name=False))
    process.stray_output.add(line + b"\n")
    return None


async def _send(process: ServerProcess, messages: ObjectReceiveStream[SessionMessage]) -> None:
    os.set_blocking(process.stdin.fileno(), False)
    async for message in messages:
        rest = memoryview(message.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
        with suppress(BrokenPipeError):  # `_receive` will see the server's end
            while rest:
                await anyio.wait_writable(process.stdin)
                rest = rest[process.stdin.write(rest) or 0 :]
