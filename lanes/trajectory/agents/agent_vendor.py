"""Defines the interface through which a plugin adds a coding agent. `lanes.api` exports these names."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct


class AgentMcpServer(Struct, frozen=True, kw_only=True):
    """An MCP server of the job. It has either `argv` or `url`."""

    argv: Sequence[str] = ()  # The command of a server that speaks on its standard streams.
    env: Mapping[str, str] = {}  # The server's own variables. It should also inherit the agent's.
    url: str | None = None


class AgentRequest(Struct, frozen=True, kw_only=True):
    """One prompt for an agent, with the job's settings."""

    prompt: str
    model: str | None
    program: str | None  # The job's `agent.bin`, which replaces the vendor's usual program.
    args: Sequence[str]  # The job's `agent.args`.
    approve: bool  # Permission prompts may be switched off only if this is true.
    in_container: bool
    env: Mapping[str, str]  # The job's variables.
    in_sandbox: bool = False  # The agent works on throwaway files, so it should be able to edit them without asking.
    turn: int = 1  # A later turn must continue the conversation. It runs in the same folder, with the same home.
    session_id: str = ""  # In a later turn, the first `session_id` or `thread_id` that the first turn printed.
    later_prompts: Sequence[str] = ()  # The prompts of the turns after this one.
    skills: Sequence[str] = ()  # The names of the skills that Lanes has put in the vendor's `skills_folder`.
    mcp: Mapping[str, AgentMcpServer] = {}
    deny: Sequence[str] = ()  # Any of "shell", "write", "web" and "subagent".
    max_cost_usd: float | None = None  # The job's budget, for a program that can stop itself at a cost.
    is_judge: bool = False  # The prompt asks for a verdict, for which the agent needs no tool at all.


class AgentCommand(Struct, frozen=True, kw_only=True):
    """A command that runs the agent and prints its transcript on standard output."""

    argv: Sequence[str]
    env: Mapping[str, str] = {}  # These variables are set on top of the job's.
    stdin: str = ""  # The command's standard input.
    settings: Mapping[str, Mapping[str, Any]] = {}  # Values to add to JSON files, by their paths in the agent's home.
    runs_all_turns: bool = False  # The command also sends `later_prompts`, so no other command follows it.
    # A program that drives the agent from outside its sandbox. It gets `argv` as further arguments and `stdin` as its
    # input, prints the transcript, and gets SIGTERM a moment before the agent does.
    client: Sequence[str] = ()


class AgentVendor(Protocol):
    """A coding agent that `agent.vendor` can name. Register the class in the entry-point group `lanes.agents`.

    Lanes creates instances without arguments. If the agent prints a format that Lanes does not read, the same class
    also implements `TranscriptParser`.

    Three attributes are optional. Lanes refuses a job that needs one which the vendor lacks.

    - `supports` holds those of "turns", "mcp" and "deny" that `command_for` honours.
    - `skills_folder` is where the agent looks for skills in its home, such as ".acme/skills".
    - `login_files` are the files in the home that a judge needs a copy of, such as ".acme/token".
    """

    credentials: str  # The variables that log the agent in, as words for a message: "ACME_KEY or ACME_TOKEN".

    @abstractmethod
    def command_for(self, request: AgentRequest) -> AgentCommand:
        """Return the command that runs the prompt once, without asking for input."""


class Message(Struct, frozen=True, kw_only=True):
    """Text from the user or the agent. The agent's last message is its final answer."""

    role: Literal["user", "agent"]
    text: str


class ToolCall(Struct, frozen=True, kw_only=True):
    """The start of a tool call."""

    id: str
    name: str
    arguments: Any = None  # A JSON value, or None if the transcript does not record the arguments.


class ToolResult(Struct, frozen=True, kw_only=True):
    """The end of the tool call with the same `id`."""

    id: str
    succeeded: bool
    output: Any = None  # A JSON value.


class TurnEnded(Struct, frozen=True, kw_only=True):
    """The event that says that the agent has finished. A transcript that does not end with it is incomplete."""

    succeeded: bool
    error: str = ""


TranscriptEvent = Message | ToolCall | ToolResult | TurnEnded


class TranscriptParser(Protocol):
    """Converts an agent's own transcript format, with one JSON object on each line, to Lanes' events.

    Lanes creates a new instance each time that it reads a transcript.
    """

    @abstractmethod
    def parse_event(self, event: Mapping[str, Any]) -> Iterable[TranscriptEvent] | None:
        """Return the messages, calls, results and turn ends in one line, or None if the line's kind is unknown.

        Lanes searches an unknown line for signs of a tool call, so that no rule passes because a call went unread.
        """
