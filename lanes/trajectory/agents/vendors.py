"""Asks a job's agent vendor, built in or from a plugin, for the command that runs the job's prompt."""

from collections.abc import Mapping

import msgspec

from lanes.config.model.agent import Agent
from lanes.plugins import find_plugin
from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentRequest

# Claude Code starts its turn without a slow MCP server, and never reports that it then failed. With these variables it
# waits until each server has connected or failed, which its own `MCP_TIMEOUT` limits.
_WAIT_FOR_SERVERS = {"MCP_CONNECTION_NONBLOCKING": "0", "MCP_CONNECT_TIMEOUT_MS": "600000"}


def agent_command(agent: Agent, job_env: Mapping[str, str], in_container: bool) -> AgentCommand:
    """Return the command that runs the agent. Raise `PluginError` if the vendor's plugin gives no usable one."""
    request = AgentRequest(
        prompt=agent.prompts[0],
        model=agent.model,
        program=agent.bin,
        args=agent.args,
        approve=in_container or agent.approve is not None,
        in_container=in_container,
        env=dict(job_env),
    )
    plugin = find_plugin("agent", agent.vendor)
    vendor = plugin.create(methods=["command_for"])
    with plugin.guard("command_for"):
        command = vendor.command_for(request)
        if not isinstance(command, AgentCommand) or isinstance(command.argv, str) or not command.argv:
            raise plugin.error("did not return an AgentCommand with a list of arguments from command_for")
        argv = msgspec.convert(list(command.argv), list[str])
        env = msgspec.convert(dict(command.env), dict[str, str])
    return AgentCommand(argv=argv, env=env)


def recording_env(job_env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that make Claude Code wait for its MCP servers. The job's own values win.

    They are set for every command whose transcript is recorded, because a script may start Claude Code too.
    """
    return {name: job_env.get(name, value) for name, value in _WAIT_FOR_SERVERS.items()}


def login_remedy(agent: Agent) -> str:
    """Return the sentence that tells a user how to log the agent in."""
    plugin = find_plugin("agent", agent.vendor)
    vendor = plugin.create(methods=["command_for"])
    with plugin.guard("credentials"):
        return f"Set {vendor.credentials}, and list it in the job's 'secrets'."
