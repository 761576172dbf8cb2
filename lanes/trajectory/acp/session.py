"""Opens an ACP session with the job's MCP servers and model."""

import asyncio
import os
import re
import shutil

import acp
from acp import schema
from acp.connection import Connection
from pydantic import BaseModel

from lanes import __version__
from lanes.text import duration, list_briefly
from lanes.trajectory.acp.settings import ClientSettings
from lanes.trajectory.agents.agent_vendor import AgentMcpServer
from lanes.trajectory.json_values import Object, as_object, as_text, dig, objects

_AUTHENTICATION_REQUIRED = acp.RequestError.auth_required().code


class StartupError(Exception):
    """The agent cannot give the job the session that it asks for."""


def to_params(request: BaseModel) -> Object:
    """Return one of the SDK's requests as the parameters of a JSON-RPC message."""
    return request.model_dump(mode="json", by_alias=True, exclude_none=True)


class SessionStarter:
    """Makes the requests that come before the first prompt.

    The responses are read as plain JSON, because the SDK's types drop what agents on older versions of it send.
    """

    def __init__(self, connection: Connection, settings: ClientSettings) -> None:
        self._connection = connection
        self._settings = settings

    async def start(self) -> str:
        """Return the id of a new session. Raise `StartupError`, or the agent's `RequestError`, if there is none."""
        # The client offers no files and no terminal. It runs outside the sandbox, so the agent must use its own.
        client_info = schema.Implementation(name="lanes", version=__version__)
        greeting = schema.InitializeRequest(protocol_version=acp.PROTOCOL_VERSION, client_info=client_info)
        agent = await self._request("initialize", to_params(greeting))
        if (version := agent.get("protocolVersion")) != acp.PROTOCOL_VERSION:
            raise StartupError(f"it speaks version {version} of the protocol, and Lanes speaks {acp.PROTOCOL_VERSION}")
        session = await self._new_session(agent)
        if not as_text(session.get("sessionId")):
            raise StartupError("its answer to session/new has no sessionId")
        if self._settings.model:
            await self._select_model(session, self._settings.model)
        return as_text(session["sessionId"])

    async def _request(self, method: str, params: Object) -> Object:
        try:
            async with asyncio.timeout(self._settings.startup_seconds):
                return as_object(await self._connection.send_request(method, params))
        except TimeoutError:
            problem = f"it did not answer {method} within {duration(self._settings.startup_seconds)}"
            raise StartupError(f"{problem}. Check that 'bin' and 'args' start it as an ACP agent") from None

    async def _new_session(self, agent: Object) -> Object:
        """Request a session. If the agent wants a login first, try the ways that take a key from its variables."""
        servers = [self._server(name, server, agent) for name, server in self._settings.mcp.items()]
        params = to_params(schema.NewSessionRequest(cwd=os.getcwd(), mcp_servers=[*servers]))
        try:
            return await self._request("session/new", params)
        except acp.RequestError as error:
            # A login may change the agent's stored settings, so it is not tried in the user's own home.
            may_log_in = error.code == _AUTHENTICATION_REQUIRED and self._settings.in_sandbox
            if not (may_log_in and await self._log_in(agent)):
                raise
        return await self._request("session/new", params)

    async def _log_in(self, agent: Object) -> bool:
        """Return whether the agent accepts an API key. Its other ways to log in need a person."""
        for method in objects(agent.get("authMethods")):
            if re.search(r"api[-_]?key", as_text(method.get("id")), re.IGNORECASE) and method.get("type") != "terminal":
                try:
                    await self._request("authenticate", to_params(schema.AuthenticateRequest(method_id=method["id"])))
                except acp.RequestError:
                    continue
                return True
        return False

    def _server(self, name: str, server: AgentMcpServer, agent: Object) -> schema.HttpMcpServer | schema.McpServerStdio:
        if server.url:
            if not dig(agent, "agentCapabilities", "mcpCapabilities", "http"):
                raise StartupError(f"it cannot reach an MCP server by 'url'. Give the server {name} a 'command'")
            return schema.HttpMcpServer(type="http", name=name, url=server.url, headers=[])
        # Most agents pass only a few of their own variables on to a server.
        env = {name: os.environ[name] for name in self._settings.server_variables if name in os.environ}
        env |= server.env
        program = shutil.which(server.argv[0], path=env.get("PATH")) or server.argv[0]
        if "/" not in program:
            raise StartupError(f"the program of the MCP server {name}, {program}, is not on the PATH")
        return schema.McpServerStdio(
            name=name,
            command=os.path.abspath(program),  # The protocol requires an absolute path.
            args=list(server.argv[1:]),
            env=[schema.EnvVariable(name=name, value=value) for name, value in env.items()],
        )

    async def _select_model(self, session: Object, model: str) -> None:
        """Select a model by its id or its name, through a config option or else the earlier `session/set_model`."""
        session_id = session["sessionId"]
        for option in objects(session.get("configOptions")):
            if "model" in (option.get("category"), option.get("id")):
                entries = objects(option.get("options"))  # They may be in groups.
                choices = [choice for entry in entries for choice in objects(entry.get("options")) or [entry]]
                value = _find_model(model, choices, "value")
                request = schema.SetSessionConfigOptionSelectRequest(
                    session_id=session_id, config_id=as_text(option.get("id")), value=value
                )
                answer = await self._request("session/set_config_option", to_params(request))
                for changed in objects(answer.get("configOptions")):
                    if changed.get("id") == option.get("id") and changed.get("currentValue") != value:
                        raise StartupError(f"it uses the model {changed.get('currentValue')} instead of {model}")
                return
        value = _find_model(model, objects(dig(session, "models", "availableModels")), "modelId")
        await self._request("session/set_model", {"sessionId": session_id, "modelId": value})


def _find_model(model: str, choices: list[Object], id_key: str) -> str:
    """Return the id of the choice that has `model` as its id or its name."""
    for key in (id_key, "name"):
        for choice in choices:
            if choice.get(key) == model:
                return as_text(choice.get(id_key))
    if not choices:
        raise StartupError("it offers no choice of model. Remove 'model', and select one in its 'args' or variables")
    offered = list_briefly([as_text(choice.get(id_key)) for choice in choices], 8)
    raise StartupError(f"it has no model {model}. Choose from: {offered}")
