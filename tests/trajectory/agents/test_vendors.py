import pytest

from lanes.config.model.agent import Agent
from lanes.trajectory.agents.agent_vendor import AgentRequest
from lanes.trajectory.agents.vendors import Vendor

APPROVALS = {
    "claude": "--dangerously-skip-permissions",
    "codex": "--dangerously-bypass-approvals-and-sandbox",
    "gemini": "yolo",
    "cursor": "--force",
}


def agent_command(agent, job_env, in_container, **fields):
    request = AgentRequest(
        prompt=agent.prompt,
        model=agent.model,
        program=agent.bin,
        args=agent.args,
        approve=in_container or agent.approve is not None,
        in_container=in_container,
        env=job_env,
        **fields,
    )
    return Vendor(agent.vendor).command_for(request)


def agent_argv(agent, in_container, **job_env):
    return agent_command(agent, job_env, in_container).argv


@pytest.mark.parametrize(("vendor", "flag"), APPROVALS.items())
def test_prompts_are_switched_off_only_in_a_container_or_on_request(vendor, flag):
    assert flag not in agent_argv(Agent(vendor=vendor, prompt="Go."), in_container=False)
    assert flag in agent_argv(Agent(vendor=vendor, prompt="Go."), in_container=True)
    assert flag in agent_argv(Agent(vendor=vendor, prompt="Go.", approve="all"), in_container=False)
    with pytest.raises(ValueError, match="approve: all"):
        Agent(vendor=vendor, prompt="Go.", args=(flag,))


@pytest.mark.parametrize("vendor", APPROVALS)
def test_a_prompt_that_starts_with_a_dash_is_no_option(vendor):
    argv = agent_argv(Agent(vendor=vendor, prompt="--yolo", model="m"), in_container=False)
    assert argv[-2:] == (["m", "--prompt=--yolo"] if vendor == "gemini" else ["--", "--yolo"])


@pytest.mark.parametrize(
    "argument",
    ["-y", "-f", "--approval-mode=yolo", 'sandbox_mode="danger-full-access"', '{"defaultMode":"bypassPermissions"}'],
)
def test_other_spellings_that_switch_prompts_off_are_refused_too(argument):
    with pytest.raises(ValueError, match="approve: all"):
        Agent(vendor="claude", prompt="Go.", args=(argument,))


def test_a_job_may_choose_the_sandbox_of_codex():
    argv = agent_argv(Agent(vendor="codex", prompt="Go.", args=("--sandbox", "read-only")), in_container=False)
    assert argv[-4:] == ["--skip-git-repo-check", "--sandbox", "read-only", "Go."]


def test_codex_must_start_each_server_that_the_job_defines():
    settings = ['mcp_servers.a={command="a"}', "mcp_servers.a.args=[]", 'mcp_servers.b={command="b",required=false}']
    args = (*(word for setting in settings for word in ("-c", setting)), "--config=mcp_servers.c.url=u")
    argv = agent_argv(Agent(vendor="codex", prompt="Go.", args=args), in_container=False)
    assert argv[-5:] == ["-c", "mcp_servers.a.required=true", "-c", "mcp_servers.c.required=true", "Go."]


def test_codex_must_start_each_server_of_its_config_file_that_leaves_it_open(tmp_path):
    assert "-c" not in agent_argv(Agent(vendor="codex", prompt="Go."), in_container=False, HOME=str(tmp_path))
    (tmp_path / ".codex").mkdir()
    config = '[mcp_servers]\na = {command = "a"}\nb = {required = false}\nc = {enabled = false}\n'
    (tmp_path / ".codex/config.toml").write_text(config)
    argv = agent_argv(Agent(vendor="codex", prompt="Go."), in_container=False, HOME=str(tmp_path))
    assert argv[-4:] == ["workspace-write", "-c", "mcp_servers.a.required=true", "Go."]


def test_an_agent_is_asked_for_the_evidence_that_it_leaves_out_by_default():
    def env(vendor, **job_env):
        return agent_command(Agent(vendor=vendor, prompt="Go."), job_env, in_container=False).env

    assert env("claude") == {"CLAUDE_CODE_FORWARD_SUBAGENT_TEXT": "1"}
    assert env("codex") == {"RUST_LOG": "error,codex_mcp=warn"}
    assert env("codex", RUST_LOG="app=debug") == {"RUST_LOG": "app=debug,codex_mcp=warn"}
