"""Builds the command that runs Codex, for a job with `agent.vendor: codex`."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from lanes.errors import JobError
from lanes.trajectory.agents.agent_vendor import AgentCommand, AgentMcpServer, AgentRequest
from lanes.trajectory.agents.builtin.arguments import has_option, job_options, needs_stdin, trailing_prompt
from lanes.trajectory.json_values import as_object

_SERVER_SETTING = re.compile(r"(?:-c|--config=)?mcp_servers\.([\w-]+)\s*[.=]")
_LIKE_A_SUBCOMMAND = re.compile("[a-z-]+")  # Such as `review` or `help`.
_SANDBOX_OPTIONS = ("--sandbox", "-s")
_APPROVAL_KEY = "default_tools_approval_mode"
_DENIAL_SETTINGS = {
    "shell": ["features.shell_tool=false"],
    "write": [],  # No setting removes `apply_patch`, so the read-only sandbox has to refuse it.
    "web": ['web_search="disabled"'],
    "subagent": ["features.multi_agent=false", "agents.enabled=false"],
}


class CodexCli:
    """The `AgentVendor` for Codex."""

    credentials = "CODEX_API_KEY"
    supports = ("turns", "mcp", "deny")
    skills_folder = ".agents/skills"
    login_files = (".codex/config.toml", ".codex/auth.json")

    def command_for(self, request: AgentRequest) -> AgentCommand:
        argv = [request.program or "codex", "exec", "--json", "--skip-git-repo-check", *_sandbox_options(request)]
        argv += job_options(request)
        if request.is_judge and not has_option(request.args, "--ephemeral"):
            argv.append("--ephemeral")
        for setting in _settings(request):
            argv += ["-c", setting]
        if request.session_id:
            argv += ["resume", request.session_id]
        stdin = request.prompt if needs_stdin(request) else ""
        if stdin:
            argv.append("-")
        elif _LIKE_A_SUBCOMMAND.fullmatch(request.prompt):
            argv += ["--", request.prompt]
        else:
            argv += trailing_prompt(request.prompt)

        # Codex tells of an optional MCP server that failed to start only in its log, as a warning.
        log_levels = f"{request.env.get('RUST_LOG') or 'error'},codex_mcp=warn"
        return AgentCommand(argv=argv, env={"RUST_LOG": log_levels}, stdin=stdin)


def _sandbox_options(request: AgentRequest) -> list[str]:
    """Return the options that choose Codex's own sandbox. Codex refuses `--sandbox` if it is given twice."""
    job_has_chosen = has_option(request.args, *_SANDBOX_OPTIONS)
    if "write" in request.deny:
        if not job_has_chosen:
            return ["--sandbox", "read-only"]
        if not any(argument.endswith("read-only") for argument in request.args):
            raise JobError(
                "Codex can be kept from writing only by '--sandbox read-only'. Remove --sandbox from 'args'."
            )
        return []
    if request.approve:
        return ["--dangerously-bypass-approvals-and-sandbox"]
    return [] if job_has_chosen else ["--sandbox", "workspace-write"]


def _settings(request: AgentRequest) -> Iterator[str]:
    """Yield each KEY=VALUE that Lanes passes with `-c`."""
    if request.in_sandbox or request.in_container or request.skills or request.mcp:
        # A login shell would replace the job's PATH, and the job's home has no profile that restores it.
        yield "allow_login_shell=false"
    for kind in request.deny:
        yield from _DENIAL_SETTINGS[kind]
    configured = _servers_in_config_file(request)
    if request.is_judge:
        yield "features.view_image=false"
        yield "project_root_markers=[]"  # The agent may have left an AGENTS.md in a folder above the judge's.
        yield from (f"mcp_servers.{name}.enabled=false" for name in configured)
        return
    for name, server in request.mcp.items():
        yield f"mcp_servers.{name}={_toml(_server_settings(server, request.env))}"
    # `codex exec` cannot ask for approval, so without this it refuses each call of the job's own servers.
    in_arguments = _servers_in_arguments(request)
    job_servers = (configured if request.in_sandbox else {}) | in_arguments
    for name in job_servers:
        if _APPROVAL_KEY not in {*configured.get(name, ()), *in_arguments.get(name, ())}:
            yield f'mcp_servers.{name}.{_APPROVAL_KEY}="approve"'
    # Codex waits for a required server, and stops if it fails. Otherwise it starts the turn without a slow server, and
    # may never find out that the server is broken.
    for name in in_arguments | configured:
        if "required" not in {*configured.get(name, ()), *in_arguments.get(name, ())}:
            yield f"mcp_servers.{name}.required=true"


def _server_settings(server: AgentMcpServer, job_env: Mapping[str, str]) -> dict[str, object]:
    settings: dict[str, object] = {"required": True, _APPROVAL_KEY: "approve"}
    if server.url:
        return settings | {"url": server.url}
    # Codex passes on only the variables that are listed. Those of Lanes are withheld from the agent, names included.
    inherited = [name for name in job_env if not name.startswith(("LANES_", "MATRIX_"))]
    return settings | {"command": server.argv[0], "args": server.argv[1:], "env": server.env, "env_vars": inherited}


def _toml(value: object) -> str:
    """Return a value as inline TOML, which spells strings, booleans and their lists as JSON does."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _servers_in_arguments(request: AgentRequest) -> dict[str, set[str]]:
    """Return the keys that the job's `args` set for each MCP server that they mention."""
    servers: dict[str, set[str]] = {}
    for argument in request.args:
        if setting := _SERVER_SETTING.match(argument):
            servers.setdefault(setting[1], set()).update(re.findall(r"\b(\w+)\s*=", argument))
    return servers


def _servers_in_config_file(request: AgentRequest) -> dict[str, set[str]]:
    """Return the keys of each enabled MCP server in the `config.toml` that Codex will read."""
    import tomllib

    if request.in_container or "--ignore-user-config" in request.args:
        return {}
    home = request.env.get("CODEX_HOME") or Path(request.env.get("HOME", "/"), ".codex")
    try:
        servers = tomllib.loads(Path(home, "config.toml").read_text("utf-8")).get("mcp_servers")
    except (OSError, ValueError):  # There is no such file, or Codex will say what is wrong with it.
        return {}
    return {
        name: set(as_object(server))
        for name, server in as_object(servers).items()
        if as_object(server).get("enabled") is not False and re.fullmatch(r"[\w-]+", name)
    }
