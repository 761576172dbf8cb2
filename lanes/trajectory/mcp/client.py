"""One conversation with a server, within one time limit. Importing the SDK takes over a second."""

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
    _session: ClientSession

    def __init__(self, environment: CheckEnvironment) -> None:
        self.environment = environment
        self.notifications: list[Notification] = []
        self.asking = "initialize"

    async def ask(self, method: str, **params: object) -> Object:
        """Raises `FailedRequest` for a JSON-RPC error, and for a result that the protocol does not allow."""
        self.asking = f"{method} {params.get('name', '')}".strip()
        request = types.Request[Object, str](method=method, params=params)
        try:
            return (await self._session.send_request(request, RootModel[Object])).root
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED and error.message == "Connection closed":
                raise
            raise FailedRequest(
                f"{self.asking} gave JSON-RPC error {error.code}: {shorten(error.message, 500)}"
            ) from None
        except ValidationError as error:
            raise FailedRequest(f"the result of {self.asking} is not valid MCP: {_first_fault(error)}") from None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        passed_on, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        identity = types.Implementation(name="lanes", version=__version__)
        async with (
            passed_on,
            incoming,
            open_streams(self.environment) as (read, write),
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(self._note_notifications, read, passed_on)
            async with ClientSession(
                incoming, write, client_info=identity, **_callbacks(self.environment)
            ) as self._session:
                await self._session.initialize()
                yield
            tasks.cancel_scope.cancel()

    async def _note_notifications(self, read: Any, passed_on: ObjectSendStream[SessionMessage | Exception]) -> None:
        """Before the session sees them, because it drops those of methods that it does not know."""
        async with passed_on:
            async for item in read:
                if isinstance(item, SessionMessage) and isinstance(item.message, types.JSONRPCNotification):
                    self.notifications.append(Notification(item.message.method, item.message.params or {}))
                    if len(self.notifications) > MAX_NOTIFICATIONS:
                        raise LanesError(f"the server sent more than {MAX_NOTIFICATIONS:,} notifications, the limit.")
                else:
                    with suppress(anyio.BrokenResourceError):
                        await passed_on.send(item)


def run_session(environment: CheckEnvironment, script: Callable[[Client], Awaitable[T]]) -> T:
    """Raises `LanesError` when the server does not get to the end of the script."""
    logging.disable()  # the SDK logs a traceback for each fault that is reported here anyway
    client, results = Client(environment), []

    async def run() -> None:
        with anyio.move_on_after(environment.seconds):
            async with client.connected():
                results.append(await script(client))

    try:
        anyio.run(run)
    except Exception as error:
        if not results:  # a rude goodbye takes nothing from an answer
            raise _explained(error, client) from None
    if not results:
        raise LanesError(f"the server did not answer {client.asking} within {duration(environment.seconds)}.")
    return results[0]


def _explained(error: BaseException, client: Client) -> LanesError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, LanesError):
        return error
    if client.environment.process and (code := client.environment.process.exit_code(wait=0.5)) is not None:
        ending = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"
        return LanesError(f"the server {ending} before it answered {client.asking}.")
    cause = _first_fault(error) if isinstance(error, ValidationError) else str(error) or type(error).__name__
    return LanesError(f"{client.asking} failed: {shorten(cause.splitlines()[0], 500)}")


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"


def _callbacks(environment: CheckEnvironment) -> dict[str, Any]:
    """Fixed answers to what the server asks. The SDK announces a capability for each."""
    offered, answers = environment.server.client_capabilities, dict[str, object]()
    if offered.roots:
        paths = [Path(root).absolute() for root in environment.fill(offered.roots)]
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

    def answering(answer: object) -> Callable[..., Awaitable[object]]:
        async def callback(*_: object) -> object:
            return answer

        return callback

    return {name: answering(answer) for name, answer in answers.items()}
