"""Defines what Lanes tells its ACP client, as JSON on the client's standard input."""

from msgspec import Struct

from lanes.trajectory.agents.agent_vendor import AgentMcpServer

SKILLS_FOLDER = ".agents/skills"  # The protocol has no skills. Many agents read this folder beside their own.


class ClientSettings(Struct, frozen=True, kw_only=True):
    """The conversation to hold, and what the agent may do in it."""

    prompts: list[str]
    model: str | None = None
    mcp: dict[str, AgentMcpServer] = {}
    server_variables: list[str] = []  # The names of the client's variables that an MCP server gets too.
    deny: list[str] = []
    approve: bool = False
    is_judge: bool = False
    in_sandbox: bool = False  # The agent's files and its home are throwaway.
    startup_seconds: float = 120  # The time for each request before the first prompt. `npx` may download the agent.
