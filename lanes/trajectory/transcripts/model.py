"""Defines `Transcript`, the common record of an agent's run into which every format is read."""

import io
import sys
from array import array
from typing import IO, Literal

import msgspec
from msgspec import Struct, field

from lanes.trajectory.json_values import Json, dig
from lanes.trajectory.transcripts.conversation import Conversation

Status = Literal["ok", "error", "unfinished", "unknown"]  # "unknown": the format does not record call results.
Ending = Literal["success", "failure", "incomplete"]

ARGUMENTS_IN_MEMORY = 8 * 1024 * 1024


class Calls:
    """A transcript's tool calls. A call is identified by its index, counted from 0 in order of first appearance.

    To let millions of calls fit in memory, each field is kept in a list of its own, and the arguments move to a
    temporary file once they pass `ARGUMENTS_IN_MEMORY` bytes.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.statuses: list[Status] = []
        # These two are filled only by formats that state them apart from a call's name and arguments.
        self.kinds: dict[int, frozenset[str]] = {}  # The vendor-neutral kinds of which each call may be.
        self.paths: dict[int, list[str]] = {}  # The files that each call concerns.
        self.launchers: set[int] = set()  # A sub-agent ran inside these calls, as it does in a skill that forks.
        self.first_number = 1  # Messages give this number to the first call. It differs for a part of a transcript.
        self._offsets = array("q")
        self._sizes = array("q")
        self._store: IO[bytes] = io.BytesIO()

    def __len__(self) -> int:
        return len(self.names)

    def __del__(self) -> None:
        self._store.close()

    def add(self, name: str, arguments: Json, status: Status = "unfinished") -> int:
        """Append a call, and return its index."""
        self.names.append(sys.intern(name))
        self.statuses.append(status)
        self._offsets.append(0)
        self._sizes.append(0)
        call = len(self.names) - 1
        self.set_arguments(call, arguments)
        return call

    def between(self, start: int, end: int) -> "Calls":
        """Return a copy of the calls from the index `start` up to `end`."""
        part = Calls()
        part.first_number = self.first_number + start
        for call in range(start, end):
            copy = part.add(self.names[call], self.arguments(call), self.statuses[call])
            if call in self.kinds:
                part.kinds[copy] = self.kinds[call]
            if call in self.paths:
                part.paths[copy] = self.paths[call]
            if call in self.launchers:
                part.launchers.add(copy)
        return part

    def set_arguments(self, call: int, arguments: Json) -> None:
        """Store a call's arguments, in place of any that it had."""
        data = msgspec.json.encode(arguments)
        end = self._store.seek(0, io.SEEK_END)
        if end + len(data) > ARGUMENTS_IN_MEMORY and isinstance(self._store, io.BytesIO):
            from tempfile import TemporaryFile

            file = TemporaryFile()  # noqa: SIM115
            file.write(self._store.getvalue())
            self._store = file
        self._offsets[call] = end
        self._sizes[call] = self._store.write(data)

    def arguments(self, call: int) -> Json:
        """Return a call's arguments: None if they were not recorded, and a string if they were not valid JSON."""
        return msgspec.json.decode(self.arguments_json(call))

    def arguments_json(self, call: int, max_bytes: int = sys.maxsize) -> bytes:
        """Return a call's arguments as JSON, cut off after `max_bytes`."""
        self._store.seek(self._offsets[call])
        return self._store.read(min(self._sizes[call], max_bytes))


class Usage(Struct, omit_defaults=True):
    """The tokens and the money that an agent's run used, as far as its transcript says."""

    input_tokens: int = 0  # This includes cached tokens.
    output_tokens: int = 0
    cost_usd: float | None = None  # None if the vendor reports no cost.

    @classmethod
    def from_json(cls, usage: Json, input_keys: tuple[str, ...], output_key: str) -> "Usage":
        """Return the token counts under these keys of `usage`."""

        def tokens(key: str) -> int:
            number = dig(usage, key)
            return number if isinstance(number, int) else 0

        return cls(sum(map(tokens, input_keys)), tokens(output_key))

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        total_cost = sum(costs) if costs else None
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens, total_cost)

    def since(self, earlier: "Usage") -> "Usage":
        """Return by how much a running total has grown. A total that has fallen started again, and counts in full."""
        cost = None if self.cost_usd is None else self.cost_usd - (earlier.cost_usd or 0)
        growth = Usage(self.input_tokens - earlier.input_tokens, self.output_tokens - earlier.output_tokens, cost)
        return self if min(growth.input_tokens, growth.output_tokens, cost or 0) < 0 else growth


class Turn(Struct):
    """Where one turn of a conversation starts, and how it ended. The last turn's ending is the transcript's own."""

    first_call: int
    outcome: Ending = "incomplete"
    final_text: str | None = None


class Transcript(Struct, kw_only=True):
    """What an agent did in one run, and any signs that this record is incomplete."""

    format: str
    outcome: Ending = "incomplete"  # How the last turn ended.
    error: str = ""  # Why the run failed, in the agent's words.
    final_text: str | None = None
    calls: Calls = field(default_factory=Calls)
    turns: list[Turn] = []  # This is empty unless the file has turn markers.
    conversation: Conversation = field(default_factory=Conversation)  # This is filled only if the text is written.
    usage: Usage = field(default_factory=Usage)
    outage: str = ""  # The error of the model's service, such as a rate limit, that ended the last turn or a sub-agent.
    gap: str = ""  # The first sign that a call may be missing from `calls`.
    server_failure: str = ""  # The first report that an MCP server did not start.
    unready_servers: dict[str, str] = {}  # The last status of each MCP server that neither connected nor failed.
    offered_tools: set[str] = set()  # The names of the tools that the agent had, if the format lists them.
    noise: int = 0  # The number of lines that are not events.
    unmasked: "Transcript | None" = None  # The same run with its secrets, if any were masked. Never show this.

    @property
    def is_cut_short(self) -> bool:
        """Whether the agent might have done more, had the transcript not broken off or the model's service failed."""
        return self.outcome == "incomplete" or bool(self.outage)
