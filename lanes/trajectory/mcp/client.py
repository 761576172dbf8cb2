"""Runs one MCP session with a server, through the official SDK and within a time limit.

Importing the SDK takes over a second, so import this module only when it is needed.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio.abc import ObjectSendStream
from mcp import ClientSession, MCPError, types
from mcp.shared.message import SessionMessage
from pydantic import RootModel, ValidationError

from lanes import __version__
from lanes.errors import LanesError
from lanes.text import duration
from lanes.trajectory.display_text import shorten
from lanes.trajectory.json_values import Object
from lanes.trajectory.mcp.check_environment import CheckEnvironment
from lanes.trajectory.mcp.expect import FailedRequest, Notification
from lanes.trajectory.mcp.transports import open_streams

T = TypeVar("T")

MAX_NOTIFICATIONS = 100_000


class Client:
    """An MCP client that returns results as plain JSON, and records every notification from the server."""

    _session: ClientSession

    def __init__(self, environment: CheckEnvironment) -> None:
        self.environment = environment
        self.notifications: list[Notification] = []
        self.current_request = "initialize"

    async def request(self, method: str, **params: object) -> Object:
        """Send a request, and return its result.

        Raise `FailedRequest` for a JSON-RPC error, and for a result that the protocol does not allow.
        """
        self.current_request = f"{method} {params.get('name', '')}".strip()
        request = types.Request[Object, str](method=method, params=params)
        try:
            return (await self._session.send_request(request, RootModel[Object])).root
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED and error.message == "Connection closed":
                raise
            raise FailedRequest(
                f"{self.current_request} gave JSON-RPC error {error.code}: {shorten(error.message, 500)}"
            ) from None
        except ValidationError as error:
            raise FailedRequest(
                f"the result of {self.current_request} is not valid MCP: {_first_validation_error(error)}"
            ) from None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Connect to the server and complete the `initialize` handshake. Disconnect on exit."""
        to_session, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        identity = types.Implementation(name="lanes", version=__version__)
        async with (
            to_session,
            incoming,
            open_streams(self.environment) as (read, write),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._record_notifications, read, to_session)
            callbacks = _client_callbacks(self.environment)
            async with ClientSession(incoming, write, client_info=identity, **callbacks) as self._session:
                await self._session.initialize()
                yield
            tasks.cancel_scope.cancel()

    async def _record_notifications(self, read: Any, to_session: ObjectSendStream[SessionMessage | Exception]) -> None:
        """Record each incoming notification, and forward all other messages to the SDK's session.

        The session cannot do the recording, because it drops notifications whose method it does not know.
        """
        async with to_session:
            async for item in read:
                if isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCNotification):
                    self.notifications.append(Notification(item.message.method, item.message.params or {}))
                    if len(self.notifications) > MAX_NOTIFICATIONS:
                        raise LanesError(f"the server sent more than {MAX_NOTIFICATIONS:,} notifications, the limit.")
                else:
                    with suppress(anyio.BrokenResourceError):
                        await to_session.send(item)


def run_session(environment: CheckEnvironment, script: Callable[[Client], Awaitable[T]]) -> T:
    """Connect to the server, run `script` with the client, and return what `script` returns.

    Raise `LanesError` if the server fails, or the time limit passes, before `script` has finished.
    """
    logging.disable()  # The SDK would log a traceback for each error that this function reports anyway.
    client = Client(environment)
    results = []  # This list stays empty unless `script` finishes.

    async def run() -> None:
        with anyio.move_on_after(environment.seconds):
            async with client.connected():
                results.append(await script(client))

    try:
        anyio.run(run)
    except Exception as error:
        if not results:  # An error while disconnecting does not invalidate a result that has arrived.
            raise _explain_failure(error, client) from None
    if not results:
        raise LanesError(f"the server did not answer {client.current_request} within {duration(environment.seconds)}.")
    return results[0]


def _explain_failure(error: BaseException, client: Client) -> LanesError:
    """Turn an exception from a session into an error that names the request, and the server's exit if it exited."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, LanesError):
        return error
    process = client.environment.process
    if process and (code := process.exit_code(wait=0.5)) is not None:
        ending = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"
        return LanesError(f"the server {ending} before it answered {client.current_request}.")
    cause = str(error) or type(error).__name__
    if isinstance(error, ValidationError):
        cause = _first_validation_error(error)
    return LanesError(f"{client.current_request} failed: {shorten(cause.splitlines()[0], 500)}")


def _first_validation_error(error: ValidationError) -> str:
    """Return the first field that pydantic rejects and the reason, as in "content.0.text: Field required"."""
    first_error = error.errors()[0]
    return f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"


def _client_callbacks(environment: CheckEnvironment) -> dict[str, Any]:
    """Return the SDK callbacks that give fixed answers to the server's own requests.

    The SDK announces a client capability for each callback that it gets.
    """
    offered = environment.server.client_capabilities
    answers: dict[str, object] = {}
    if offered.roots:
        paths = [Path(root).absolute() for root in environment.substitute(offered.roots)]
        roots = [{"uri": path.as_uri(), "name": path.name} for path in paths]
        answers["list_roots_callback"] = types.ListRootsResult.model_validate({"roots": roots})
    if sampling := offered.sampling:
        answers["sampling_callback"] = types.CreateMessageResult(
            role="assistant",
            content=types.TextContent(text=sampling.text),
            model=sampling.model,
            stop_reason=sampling.stop_reason,
        )
    if offered.elicitation:
        values = dict(offered.elicitation)
        action = values.pop("action", "accept")
        content = values.get("content", values) if action == "accept" else None
        answers["elicitation_callback"] = types.ElicitResult(action=action, content=content)

    def constant_callback(answer: object) -> Callable[..., Awaitable[object]]:
        async def callback(*_: object) -> object:
            return answer

        return callback

    return {name: constant_callback(answer) for name, answer in answers.items()}
