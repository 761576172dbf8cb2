"""Asks an agent vendor, built in or from a plugin, what it supports and which command runs a prompt."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import msgspec

from lanes.config.model.agent import Agent
from lanes.plugins import find_plugin
from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentRequest

# Claude Code starts its turn without a slow MCP server, and never reports that it then failed. With these variables it
# waits until each server has connected or failed, which its own `MCP_TIMEOUT` limits.
_WAIT_FOR_SERVERS = {"MCP_CONNECTION_NONBLOCKING": "0", "MCP_CONNECT_TIMEOUT_MS": "600000"}


class Vendor:
    """An `AgentVendor` whose answers are checked. A plugin's fault raises `PluginError`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._plugin = find_plugin("agent", name)
        self._vendor = self._plugin.create(methods=["command_for"])
        with self._plugin.guard("credentials"):
            self.login_remedy = f"Set {self._vendor.credentials}, and list it in the job's 'secrets'."
        with self._plugin.guard("its attributes"):
            self.supports = msgspec.convert(list(getattr(self._vendor, "supports", ())), list[str])
            self.skills_folder = msgspec.convert(getattr(self._vendor, "skills_folder", ""), str)
            self.login_files = msgspec.convert(list(getattr(self._vendor, "login_files", ())), list[str])
        self._require_paths_in_home(self.skills_folder, *self.login_files)

    def describe_unsupported_keys(self, agent: Agent) -> str:
        """Return a message if the job uses a key that this vendor would ignore, or an empty string."""
        is_used = {"turns": len(agent.turns) > 1, "mcp": bool(agent.mcp), "deny": bool(agent.deny)}
        keys = [key for key in is_used if is_used[key] and key not in self.supports]
        if agent.skills and not self.skills_folder:
            keys.append("skills")
        if not keys:
            return ""
        return f"the vendor {self.name} does not support {' or '.join(map(repr, keys))}. Remove that from 'agent'."

    def command_for(self, request: AgentRequest) -> AgentCommand:
        """Return the command that runs one turn."""
        with self._plugin.guard("command_for"):
            command = self._vendor.command_for(request)
            if not isinstance(command, AgentCommand) or isinstance(command.argv, str) or not command.argv:
                raise self._plugin.error("did not return an AgentCommand with a list of arguments from command_for")
            checked = AgentCommand(
                argv=msgspec.convert(list(command.argv), list[str]),
                env=msgspec.convert(dict(command.env), dict[str, str]),
                stdin=msgspec.convert(command.stdin, str),
                settings=msgspec.json.decode(msgspec.json.encode(command.settings), type=dict[str, dict[str, Any]]),
                client=msgspec.convert(list(command.client), list[str]),
                runs_all_turns=bool(command.runs_all_turns),
            )
        self._require_paths_in_home(*checked.settings)
        return checked

    def _require_paths_in_home(self, *paths: str) -> None:
        for path in paths:
            if path.startswith("/") or ".." in PurePosixPath(path).parts:
                raise self._plugin.error(f"names {path}, which is no relative path inside the agent's home")


def recording_env(job_env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that make Claude Code wait for its MCP servers. The job's own values win.

    They are set for every command whose transcript is recorded, because a script may start Claude Code too.
    """
    return {name: job_env.get(name, value) for name, value in _WAIT_FOR_SERVERS.items()}
