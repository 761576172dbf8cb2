"""Gives a job's agent its skills, MCP servers and settings, and builds the process for each turn."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from lanes.config.locate import yaml_file
from lanes.config.model.agent import McpServer
from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError
from lanes.trajectory.agents.agent_home import AgentHome
from lanes.trajectory.agents.agent_process import find_in_checkout, process_for
from lanes.trajectory.agents.agent_vendor import AgentMcpServer, AgentRequest
from lanes.trajectory.agents.skills import find_skills, skill_files
from lanes.trajectory.agents.vendors import Vendor
from lanes.trajectory.confinement.confinement import AGENT_FOLDER, Confinement


class AgentLauncher:
    """Starts the turns of one conversation with the job's `agent`."""

    def __init__(self, supervisor: Supervisor, confinement: Confinement, base: Path) -> None:
        """Put the job's skills in the agent's home. The paths of skills and assertion files start at `base`."""
        job = supervisor.job.definition
        assert job.agent
        self.vendor = Vendor(job.agent.vendor)
        self.has_sent_all_turns = False
        self._supervisor = supervisor
        self._job = job
        self._agent = job.agent
        self._confinement = confinement
        self._home = AgentHome(supervisor, supervisor.env.get("HOME", "/"))
        in_container = not supervisor.executor.sees_host_files
        self._request = AgentRequest(
            prompt="",
            model=job.agent.model,
            program=job.agent.bin and self._program(job.agent.bin),
            args=job.agent.args,
            approve=in_container or job.agent.approve is not None,
            in_container=in_container,
            in_sandbox=job.workspace == "sandbox",
            env=supervisor.env,
            skills=self._stage_skills(base),
            mcp={name: self._server(server) for name, server in job.agent.mcp.items()},
            deny=tuple(dict.fromkeys(job.agent.deny)),
            max_cost_usd=job.budget.cost_usd if job.budget else None,
        )

    def launch(self, turn: int, session_id: str, confine: Callable[[ProcessSpec], ProcessSpec]) -> ProcessSpec:
        """Return the process for one turn, counted from 1. `session_id` is the one that the first turn printed.

        `confine` puts a process in the job's sandbox.
        """
        prompt, *later_prompts = self._agent.prompts[turn - 1 :]
        request = replace(self._request, prompt=prompt, later_prompts=later_prompts, turn=turn, session_id=session_id)
        command = self.vendor.command_for(request)
        if command.settings and not (self._job.has_empty_home or self._job.container):
            raise JobError(f"the vendor {self.vendor.name} needs a home of its own. Add 'workspace: sandbox'.")
        if turn == 1:
            self._home.add_settings(command.settings)
        self.has_sent_all_turns = command.runs_all_turns or not later_prompts
        folder = self._supervisor.paths.scratch / AGENT_FOLDER
        return process_for(self._supervisor, command, folder, confine=confine)

    def _stage_skills(self, base: Path) -> list[str]:
        """Copy the job's skills to where the vendor looks for them, and return their names."""
        skills = find_skills(self._agent.skills, base)
        withheld = [base / path for path in self._job.assertion_paths]
        if skills and (config := yaml_file(base)):
            withheld.append(config)
        for name, folder in skills.items():
            files = skill_files(folder, withheld)
            self._home.write({f"{self.vendor.skills_folder}/{name}/{path}": file for path, file in files.items()})
        return list(skills)

    def _program(self, word: str) -> str:
        """Return the word that starts a program, which may be a file of the checkout that the sandbox lacks."""
        if "/" in word and (path := find_in_checkout(self._supervisor, word)):
            return self._confinement.expose(path)
        return word

    def _server(self, server: McpServer) -> AgentMcpServer:
        if server.url:
            return AgentMcpServer(url=server.url)
        program, *arguments = (*server.command, *server.args)
        argv = [self._program(program), *map(self._server_argument, arguments)]
        return AgentMcpServer(argv=argv, env={str(name): value for name, value in server.env.items()})

    def _server_argument(self, word: str) -> str:
        """Return an argument of an MCP server, with a file of the checkout, such as its script, made readable.

        A folder is made readable only if it is among the job's `tools`.
        """
        path = find_in_checkout(self._supervisor, word)
        if path and (path.is_file() or os.path.normpath(word) in map(os.path.normpath, self._job.tools)):
            return self._confinement.expose(path)
        return word
