"""An ACP agent on the official SDK, which follows a script instead of a model.

usage: scripted_agent.py SCRIPT

SCRIPT is JSON. Its "turns" has a list of steps for each prompt, and each step names a method of `Turn` below. Its
optional "models" are offered as a config option, and "login" is the id of the method that a session needs first.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


class Turn:
    """The steps of a script. One that returns a stop reason ends the turn."""

    def __init__(self, agent):
        self.agent = agent

    async def update(self, update):
        await self.agent.client.session_update(session_id="session", update=update)

    async def say(self, text):
        await self.update(schema.AgentMessageChunk(content={"type": "text", "text": text.format(agent=self.agent)}))

    async def call(self, title, kind=None, arguments=None, run="true", ask=True):
        """Ask for permission, and run a command if it is given. A rejected call gets no further update."""
        self.agent.calls += 1
        id = f"call-{self.agent.calls}"
        await self.update(schema.ToolCallStart(tool_call_id=id, title=title, kind=kind, raw_input=arguments))
        if ask:
            answer = await self.agent.client.request_permission(
                session_id="session", tool_call=schema.ToolCallUpdate(tool_call_id=id), options=OPTIONS
            )
            self.agent.answers.append(getattr(answer.outcome, "option_id", "cancelled"))
            if not self.agent.answers[-1].startswith("allow"):
                return
        done = subprocess.run(run, shell=True, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        status = "failed" if done.returncode else "completed"
        await self.update(schema.ToolCallProgress(tool_call_id=id, status=status, raw_output=done.stdout + done.stderr))

    async def start_server(self):
        """Start the first MCP server with nothing but the variables that the client has given it."""
        server = self.agent.servers[0]
        subprocess.run([server.command, *server.args], env={item.name: item.value for item in server.env}, check=True)

    async def spend(self, dollars, tokens):
        total = {"totalTokens": tokens + 1, "inputTokens": tokens, "outputTokens": 1, "cachedReadTokens": 1}
        cost = {"amount": dollars, "currency": "USD"}
        await self.update(schema.UsageUpdate(used=1, size=9, cost=cost, cumulativeUsage=total))

    async def wait_for_cancel(self, marker):
        Path(marker).write_text(f"{os.getpid()}\n")
        await self.agent.cancelled.wait()

    async def freeze(self, marker):
        Path(marker).write_text(f"{os.getpid()}\n")
        subprocess.run(["sleep", "600"])

    async def crash(self, code):
        subprocess.Popen(["sleep", "600"])  # This keeps the agent's output open.
        os._exit(code)

    async def fail(self, code, message, data=None):
        raise acp.RequestError(code, message, data)

    async def stop(self, reason):
        return reason


class Agent:
    def __init__(self, script):
        self.script = script
        self.model = None
        self.prompts = []
        self.answers = []
        self.calls = 0
        self.cancelled = asyncio.Event()

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        methods = [schema.AuthMethodAgent(id=id, name=id) for id in ("browser", "api-key")]
        return schema.InitializeResponse(protocol_version=protocol_version, auth_methods=methods)

    async def authenticate(self, method_id, **_):
        if method_id != self.script["login"]:
            raise acp.RequestError.invalid_params()
        del self.script["login"]
        return schema.AuthenticateResponse()

    async def new_session(self, mcp_servers, **_):
        if "login" in self.script:
            raise acp.RequestError.auth_required()
        self.servers = mcp_servers
        return schema.NewSessionResponse(session_id="session", config_options=self._options())

    async def set_config_option(self, value, **_):
        self.model = value
        return schema.SetSessionConfigOptionResponse(config_options=self._options())

    async def prompt(self, prompt, **_):
        self.prompts.append(prompt[0].text)
        for name, *arguments in self.script["turns"][len(self.prompts) - 1]:
            if reason := await getattr(Turn(self), name)(*arguments):
                return schema.PromptResponse(stop_reason=reason)
        return schema.PromptResponse(stop_reason="end_turn")

    async def cancel(self, **_):
        self.cancelled.set()

    def _options(self):
        choices = [{"value": model, "name": model.title()} for model in self.script.get("models", [])]
        option = {"type": "select", "id": "llm", "name": "Model", "category": "model", "options": choices}
        return [option | {"currentValue": self.model or ""}] if choices else []


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent(json.loads(sys.argv[1]))))
