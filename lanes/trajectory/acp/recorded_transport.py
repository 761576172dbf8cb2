"""Carries JSON-RPC messages between the SDK and an agent's process, and prints each of them as the transcript."""

import asyncio
import sys

import msgspec

from lanes.trajectory.json_values import Object, dig, objects, parse_json
from lanes.trajectory.transcripts.formats.acp import Acp
from lanes.trajectory.transcripts.json_lines import MAX_LINE_LENGTH, TooLarge

_SECONDS_BETWEEN_EXIT_CHECKS = 0.2


def record(line: bytes) -> None:
    """Print a line of the transcript at once, so that it is kept if this process is killed."""
    sys.stdout.buffer.write(line if line.endswith(b"\n") else line + b"\n")
    sys.stdout.buffer.flush()


class RecordedTransport:
    """A transport for the SDK's `Connection`. The SDK's own would drop the lines that are not valid messages.

    `reader` follows the traffic, so that a permission is decided on the same view of a call as the rules get.
    """

    def __init__(self, agent: asyncio.subprocess.Process) -> None:
        assert agent.stdin
        assert agent.stdout
        self.reader = Acp()
        self.has_ended = asyncio.Event()  # The agent's output has ended.
        self.problem = ""  # Why the output could not be read to its end.
        self._agent = agent
        self._input = agent.stdin
        self._output = agent.stdout

    @classmethod
    async def start(cls, argv: list[str]) -> "RecordedTransport":
        """Start the agent. It inherits the folder, the variables and the standard error of this process."""
        pipe = asyncio.subprocess.PIPE
        return cls(await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, limit=MAX_LINE_LENGTH))

    async def send(self, message: Object) -> None:
        if self._input.is_closing():
            raise ConnectionError("the agent's input is closed")
        record(msgspec.json.encode(_without_variable_values(message)))
        self.reader.read(message)
        self._input.write(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> Object | None:
        """Return the agent's next message, or None at the end of its output."""
        while line := await self._read_line():
            record(line)
            try:
                message = parse_json(line.removeprefix(b"\xef\xbb\xbf"))
            except ValueError:
                continue
            if isinstance(message, dict) and "jsonrpc" in message:
                self.reader.read(message)
                return message
        self.has_ended.set()
        return None

    async def close(self) -> None:
        """Close the agent's input, which tells it to exit."""
        self._input.close()

    async def exit_code(self, seconds: float) -> int | None:
        """Return the agent's exit code, or None if it still runs after this time."""
        deadline = asyncio.get_running_loop().time() + seconds
        # `Process.wait` would also wait for the agent's children to close its output.
        while self._agent.returncode is None and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.01)
        return self._agent.returncode

    async def _read_line(self) -> bytes:
        """Return the next line, or nothing once the agent has exited, even if a child of it keeps the pipe open."""
        while True:
            had_exited = self._agent.returncode is not None
            try:
                async with asyncio.timeout(_SECONDS_BETWEEN_EXIT_CHECKS):
                    return await self._output.readline()
            except TimeoutError:
                if had_exited:
                    return b""
            except ValueError:
                self.problem = str(TooLarge())
                return b""


def _without_variable_values(message: Object) -> Object:
    """Return a message without the variables of its MCP servers, which may be secrets that nobody has declared."""
    servers = objects(dig(message, "params", "mcpServers"))
    if not servers:
        return message
    shown = [{key: value for key, value in server.items() if key != "env"} for server in servers]
    return message | {"params": message["params"] | {"mcpServers": shown}}
