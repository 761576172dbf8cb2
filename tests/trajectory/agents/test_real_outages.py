"""What the real Claude Code and Codex report when the model's service fails, and what they say that they used."""

import pytest

from tests.trajectory.agents.test_hidden_codex_calls import delegate
from tests.trajectory.real_agents import VENDORS, job, say, shell
from tests.trajectory.scripted_model import INPUT_TOKENS

RULES = "trajectory: [{type: final_text, contains: Done}, {type: args_absent, args: {command: rm}}]"


def hand_over(vendor, task):
    if vendor == "codex":
        return delegate(task)
    arguments = {"description": "d", "prompt": task, "subagent_type": "general-purpose", "run_in_background": False}
    return [{"tool": "Agent", "args": arguments}]


@pytest.mark.parametrize("vendor", VENDORS)
def test_an_outage_is_inconclusive_and_other_errors_are_not(project, real_agents, vendor):
    project.write("rules.yaml", RULES)
    look = shell(vendor, "echo API Error: 529 overloaded")
    cases = {
        "limited": ([{"status": 429}], "inconclusive"),
        "overloaded": ([look, {"status": 529}], "inconclusive"),
        "broken-off": ([look, say("Done.") | {"break_off": True}], "inconclusive"),
        "sub-agent": ([*hand_over(vendor, "<down>"), say("Done.")], "inconclusive"),
        "forbidden": ([shell(vendor, "echo rm"), {"status": 500}], "failed"),
        "rejected": ([look, {"status": 400, "kind": "invalid_request_error"}], "failed"),
        "logged-out": ([{"status": 401, "kind": "authentication_error"}], "error"),
        "mentioned": ([look, say("Done. API Error: 429 rate limit.")], "passed"),
    }
    real_agents.scripts = {f"<{name}>": steps for name, (steps, _) in cases.items()} | {"<down>": [{"status": 503}]}
    real_agents.jobs(**{name: job(vendor, {"prompt": f"<{name}>"}, assertions="rules.yaml") for name in cases})
    run = real_agents.run("evals", expect=1)
    assert run.outcomes == {f"evals/{name}": outcome for name, (_, outcome) in cases.items()}, run.output
    for name in ("limited", "sub-agent"):
        assert "the model's service was unavailable" in run.job(f"evals/{name}")["reason"]
        saved = run.job_folder(f"evals/{name}") / "transcript.ndjson"
        project.lanes("assert", "rules.yaml", "--transcript", str(saved), expect=3)


def test_a_retry_overcomes_an_outage(project, real_agents):
    project.write("rules.yaml", RULES)
    flaky = {"cycle": [{"status": 529}, say("Done.")]}
    real_agents.scripts = {"<job>": [flaky], "<program>": [*hand_over("claude", "<flaky>"), flaky], "<flaky>": [flaky]}
    real_agents.scripts["<refused>"] = [say("Done.")]
    closed_port = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:18081"}
    real_agents.jobs(
        job=job("claude", {"prompt": "<job>"}, assertions="rules.yaml", retries=1),
        program=job("claude", {"prompt": "<program>"}, assertions="rules.yaml", env={"CLAUDE_CODE_MAX_RETRIES": "1"}),
        refused=job("claude", {"prompt": "<refused>"}, assertions="rules.yaml", env=closed_port),
    )
    run = real_agents.run("evals", expect=3)
    assert run.outcomes == {"evals/job": "flaky", "evals/program": "passed", "evals/refused": "inconclusive"}


def test_claudes_usage_covers_each_turn_and_sub_agent_once(project, real_agents):
    project.write("rules.yaml", RULES)
    real_agents.scripts = {"<first>": [*hand_over("claude", "<task>"), say("Done.")], "<second>": [say("Done.")]}
    real_agents.scripts["<task>"] = [shell("claude", "ls"), say("Listed.")]
    real_agents.jobs(j=job("claude", {"turns": ["<first>", "<second>"]}, assertions="rules.yaml"))
    run = real_agents.run("evals", expect=0)
    assert run.job("evals/j")["usage"]["input_tokens"] == len(real_agents.requests) * INPUT_TOKENS == 5 * INPUT_TOKENS
    last_result = (run.job_folder("evals/j") / "transcript.ndjson").read_text().rpartition('"total_cost_usd":')[2]
    assert run.job("evals/j")["cost_usd"] == pytest.approx(float(last_result.partition(",")[0]))
