"""Holds one conversation with an ACP agent, and prints the messages of both directions as its transcript.

Usage: python -m lanes.trajectory.acp.client AGENT [ARGUMENT...], with `ClientSettings` as JSON on standard input.
SIGTERM and SIGINT cancel the current turn. The protocol is described at https://agentclientprotocol.com.
"""

import asyncio
import os
import signal
import sys
from contextlib import suppress

import acp
import msgspec
from acp import schema
from acp.connection import Connection

from lanes.trajectory.acp.permissions import CANCELLED, choose_outcome, is_allowed
from lanes.trajectory.acp.recorded_transport import RecordedTransport, record
from lanes.trajectory.acp.session import SessionStarter, StartupError, to_params
from lanes.trajectory.acp.settings import ClientSettings
from lanes.trajectory.json_values import Json, dig
from lanes.trajectory.rules.neutral_arguments import neutral_values
from lanes.trajectory.tool_kinds import ANY_KIND, possible_kinds
from lanes.trajectory.transcripts.formats.acp import client_error
from lanes.trajectory.transcripts.turns import turn_marker

_SECONDS_TO_CANCEL = 3.0
_SECONDS_TO_EXIT = 2.0


class Client:
    """The client's side of one conversation."""

    def __init__(self, settings: ClientSettings, transport: RecordedTransport) -> None:
        self._settings = settings
        self._transport = transport
        self._connection = Connection(self._handle, transport)
        self._session_id = ""
        self._stop_signal = 0

    async def run(self, stop_signal: asyncio.Future[int]) -> int:
        """Hold the conversation until it ends or `stop_signal` is set, end the agent, and return an exit code."""
        conversation = asyncio.create_task(self._converse())
        try:
            await asyncio.wait([conversation, stop_signal], return_when=asyncio.FIRST_COMPLETED)
            if conversation.done():
                return conversation.result()
            self._stop_signal = stop_signal.result()
            await self._cancel(conversation)
            return 128 + self._stop_signal
        finally:
            await self._transport.close()
            conversation.cancel()
            await self._end_agent()

    async def _converse(self) -> int:
        """Open the session and send the prompts, until a turn does not end well. Return an exit code."""
        try:
            self._session_id = await SessionStarter(self._connection, self._settings).start()
        except StartupError as error:
            return _fail(str(error))
        except acp.RequestError as error:
            record(client_error(error.to_error_obj()))
            return 1
        except ConnectionError:
            code = await self._transport.exit_code(_SECONDS_TO_EXIT)
            ending = "closed its output" if code is None else f"ended with the exit code {code}"
            return _fail(f"it {ending} before it opened a session. Check that 'bin' and 'args' start an ACP agent")
        for number, prompt in enumerate(self._settings.prompts, 1):
            if self._stop_signal:
                return 1
            if len(self._settings.prompts) > 1:
                record(turn_marker(number, prompt))
            request = schema.PromptRequest(
                session_id=self._session_id, prompt=[schema.TextContentBlock(type="text", text=prompt)]
            )
            try:
                response = await self._connection.send_request("session/prompt", to_params(request))
            except acp.RequestError:
                return 1  # The transcript has the error.
            except ConnectionError:
                _log(self._transport.problem or "the agent ended in the middle of its turn")
                code = await self._transport.exit_code(_SECONDS_TO_EXIT) or 1
                return code if code > 0 else 128 - code
            if dig(response, "stopReason") != "end_turn" or self._stop_signal:
                return 1
            if self._transport.reader.transcript.outcome != "success":
                _log("the agent did not end its turn with an answer. Its model's service may be down")
                return 1
        return 0

    async def _cancel(self, conversation: asyncio.Task[int]) -> None:
        """Cancel the current turn, and wait a moment for the agent's last updates and its answer."""
        if not self._session_id:
            _log("the agent has not opened a session. Check that 'bin' and 'args' start it as an ACP agent")
            return
        with suppress(ConnectionError):
            notification = schema.CancelNotification(session_id=self._session_id)
            await self._connection.send_notification("session/cancel", to_params(notification))
        await asyncio.wait([conversation], timeout=_SECONDS_TO_CANCEL)

    async def _end_agent(self) -> None:
        """Record the agent's output until it exits. Kill it, with all that it has started, if it does not."""
        if await self._transport.exit_code(_SECONDS_TO_EXIT) is None:
            from lanes.system.process_table import kill_descendants_of

            kill_descendants_of(os.getpid())
            await self._transport.exit_code(_SECONDS_TO_EXIT)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._transport.has_ended.wait(), _SECONDS_TO_EXIT)
        await self._connection.close()

    async def _handle(self, method: str, params: Json, is_notification: bool) -> Json:
        """Answer a request from the agent. A notification needs nothing more, because the transport has recorded it."""
        if is_notification:
            return None
        if method != "session/request_permission":
            raise acp.RequestError.method_not_found(method)
        if self._stop_signal:
            return {"outcome": CANCELLED}
        allow = self._is_allowed(dig(params, "toolCall", "toolCallId"))
        return {"outcome": choose_outcome(dig(params, "options"), allow)}

    def _is_allowed(self, call_id: Json) -> bool:
        reader = self._transport.reader
        call = reader.find_call(call_id)
        if call is None:
            return is_allowed(self._settings, ANY_KIND, None, [])
        paths = neutral_values("write", reader.calls.arguments(call), reader.calls.paths.get(call, []))
        return is_allowed(self._settings, possible_kinds(reader.transcript, call), reader.server_of(call), paths)


def _log(message: str) -> None:
    sys.stderr.write(f"lanes: {message}\n")


def _fail(problem: str) -> int:
    record(client_error({"message": problem}))
    return 1


async def main(argv: list[str], settings: ClientSettings) -> int:
    loop = asyncio.get_running_loop()
    stop_signal: asyncio.Future[int] = loop.create_future()

    def stop(number: int) -> None:
        if not stop_signal.done():
            stop_signal.set_result(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop, number)
    try:
        transport = await RecordedTransport.start(argv)
    except OSError as error:
        return _fail(f"{argv[0]} could not start: {error.strerror}")
    exit_code = await Client(settings, transport).run(stop_signal)
    # If a child of the agent still holds its pipes, a normal exit prints "Event loop is closed" with a traceback.
    sys.stdout.flush()
    os._exit(exit_code)


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:], msgspec.json.decode(sys.stdin.buffer.read(), type=ClientSettings))))
