"""What every format is read into."""

import io
import sys
from array import array
from typing import IO, Literal

import msgspec
from msgspec import Struct, field

from lanes.trajectory.json_values import Json

Status = Literal["ok", "error", "unfinished", "unknown"]  # unknown: the format does not say how a call ended
Ending = Literal["success", "failure", "incomplete"]

ARGUMENTS_IN_MEMORY = 8 * 1024 * 1024


class Calls:
    """Tool calls, numbered from 0 in order of first appearance.

    They are kept by column, and their arguments move to disk, so that millions of calls take little memory.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.statuses: list[Status] = []
        self._offsets = array("q")
        self._sizes = array("q")
        self._store: IO[bytes] = io.BytesIO()

    def __len__(self) -> int:
        return len(self.names)

    def __del__(self) -> None:
        self._store.close()

    def add(self, name: str, arguments: Json, status: Status = "unfinished") -> int:
        self.names.append(sys.intern(name))
        self.statuses.append(status)
        self._offsets.append(0)
        self._sizes.append(0)
        call = len(self.names) - 1
        self.set_arguments(call, arguments)
        return call

    def set_arguments(self, call: int, arguments: Json) -> None:
        data = msgspec.json.encode(arguments)
        end = self._store.seek(0, io.SEEK_END)
        if end + len(data) > ARGUMENTS_IN_MEMORY and isinstance(self._store, io.BytesIO):
            from tempfile import TemporaryFile

            held, self._store = self._store.getvalue(), TemporaryFile()  # noqa: SIM115
            self._store.write(held)
        self._offsets[call], self._sizes[call] = end, self._store.write(data)

    def arguments(self, call: int) -> Json:
        """None where they were not recorded, and text where they are not valid JSON."""
        return msgspec.json.decode(self.arguments_json(call))

    def arguments_json(self, call: int, most: int = sys.maxsize) -> bytes:
        self._store.seek(self._offsets[call])
        return self._store.read(min(self._sizes[call], most))


class Usage(Struct, omit_defaults=True):
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cost_usd: float = 0.0


class Transcript(Struct, kw_only=True):
    format: str
    outcome: Ending = "incomplete"  # of the last turn
    error: str = ""  # why it failed, in the agent's words
    final_text: str | None = None
    calls: Calls = field(default_factory=Calls)
    usage: Usage = field(default_factory=Usage)
    gap: str = ""  # the first sign that a call may be missing from `calls`
    server_failure: str = ""  # the first report that an MCP server did not start
    unready_servers: dict[str, str] = {}  # the last status of each MCP server that neither connected nor failed
    noise: int = 0  # lines that are no events
    unmasked: "Transcript | None" = None  # the same run with its secrets, where masking took any out; never shown
