"""Builds the command that runs an ACP agent under Lanes' client."""

import sys

import msgspec

from lanes.trajectory.acp.settings import SKILLS_FOLDER, ClientSettings
from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentRequest


class AcpAgent:
    """The `AgentVendor` for any program that speaks the Agent Client Protocol on its standard streams."""

    credentials = "the variable that holds the agent's API key"
    supports = ("turns", "mcp", "deny")
    skills_folder = SKILLS_FOLDER

    def command_for(self, request: AgentRequest) -> AgentCommand:
        assert request.program, "the config requires 'bin'"
        settings = ClientSettings(
            prompts=[request.prompt, *request.later_prompts],
            model=request.model,
            mcp=dict(request.mcp),
            server_variables=[name for name in request.env if not name.startswith("LANES_")],
            deny=list(request.deny),
            approve=request.approve,
            is_judge=request.is_judge,
            in_sandbox=request.in_sandbox,
        )
        return AgentCommand(
            argv=[request.program, *request.args],
            # With -E, the job's PYTHONPATH cannot replace a module that the client imports.
            client=[sys.executable, "-E", "-P", "-m", "lanes.trajectory.acp.client"],
            stdin=msgspec.json.encode(settings).decode(),
            runs_all_turns=True,
        )
