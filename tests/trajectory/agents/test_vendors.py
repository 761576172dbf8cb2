import pytest

from lanes.config.model.trajectory import Agent
from lanes.trajectory.agents.vendors import agent_argv

APPROVALS = {
    "claude": "--dangerously-skip-permissions",
    "codex": "--dangerously-bypass-approvals-and-sandbox",
    "gemini": "yolo",
    "cursor": "--force",
}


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
