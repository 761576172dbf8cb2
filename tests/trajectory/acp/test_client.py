"""Jobs with `vendor: acp`, whose agent is scripted_agent.py."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lanes.trajectory.transcripts.read_transcript import read_transcript
from tests.support import is_running

AGENT = Path(__file__).with_name("scripted_agent.py").read_text()
SHELL = ["call", "Running ls", "execute", {"command": "ls"}, "touch ran-shell"]
NO_SHELL = "trajectory: [{type: absence, tools: [shell]}]"


def job(*turns, script=None, agent=None, **keys):
    """Return a job whose agent follows these turns. `script` and `agent` hold further keys of those two."""
    args = [json.dumps({"turns": turns} | (script or {}))]
    prompts = [f"Prompt {number}." for number in range(1, len(turns) + 1)]
    settings = {"vendor": "acp", "bin": "./agent.py", "args": args, "turns": prompts} | (agent or {})
    return {"agent": settings, "workspace": "sandbox", "assertions": "rules.yaml", "opt_in": False} | keys


@pytest.fixture
def write_jobs(project):
    project.write("agent.py", f"#!{sys.executable}\n{AGENT}", executable=True)
    project.write("rules.yaml", "trajectory: [{type: outcome, outcome: success}]")
    return lambda **jobs: project.write("lanes.yaml", json.dumps({"lanes": {"evals": {"jobs": jobs}}}))


def transcript_of(run, name):
    return read_transcript(run.job_folder(f"evals/{name}") / "transcript.ndjson")


def test_one_session_holds_every_turn_with_the_model_and_the_servers(project, write_jobs):
    project.write("first.yaml", NO_SHELL)
    project.write("rules.yaml", "trajectory: [{type: order, tools: [notes.read, shell]}]")
    first = [["start_server"], ["call", "notes/read", None, {}], ["spend", 0.25, 10], ["say", "Planned."]]
    second = [SHELL, ["spend", 0.75, 30], ["say", "{agent.model} {agent.prompts} {agent.answers}"]]
    agent = {
        "turns": [{"prompt": "Plan.", "assertions": "first.yaml"}, "Go."],
        "model": "Large",
        "approve": "all",
        "mcp": {"notes": {"command": ["sh", "-c", "env > server-env"], "env": {"OWN": "own-value"}}},
    }
    check = "grep OWN=own-value server-env && grep SHARED=job-value server-env && ! grep LANES_ server-env"
    script = {"models": ["small", "large"], "login": "api-key"}
    write_jobs(talk=job(first, second, script=script, agent=agent, env={"SHARED": "job-value"}, check=check))

    run = project.run("evals", expect=0)

    assert transcript_of(run, "talk").final_text == "large ['Plan.', 'Go.'] ['allow_once', 'allow_once']"
    assert run.job("evals/talk")["usage"] == {"input_tokens": 30, "output_tokens": 1}
    assert run.job("evals/talk")["cost_usd"] == 0.75
    assert "job-value" not in (run.job_folder("evals/talk") / "transcript.ndjson").read_text()


def test_permissions_follow_approve_and_deny(project, write_jobs):
    calls = [
        SHELL,
        ["call", "Editing", "edit", {"path": "a.py"}],
        ["call", "Editing", "edit", {"path": "../a.py"}],
        ["call", "Editing", "edit", {"path": ".agent/settings.json"}],
        ["call", "read (notes MCP Server)", "other", {}],
        ["call", "read (elsewhere MCP Server)", "other", {}],
        ["call", "Doing something", "other", {}],
    ]
    mcp = {"mcp": {"notes": {"command": ["true"]}}}
    write_jobs(
        default=job(calls, agent=mcp, check="test ! -e ran-shell"),
        denied=job(calls, agent=mcp | {"approve": "all", "deny": ["shell"]}, check="test ! -e ran-shell"),
        unasked=job([[*SHELL, False]], agent={"deny": ["shell"]}),
    )

    run = project.run("evals")

    assert run.outcomes == {"evals/default": "passed", "evals/denied": "passed", "evals/unasked": "error"}
    assert transcript_of(run, "default").calls.statuses == ["error", "ok", "error", "error", "ok", "error", "error"]
    assert transcript_of(run, "denied").calls.statuses == ["error", "ok", "ok", "ok", "ok", "ok", "error"]


def test_a_judge_is_refused_every_tool(project, write_jobs):
    verdict = json.dumps({"reasons": "Got ANSWERS", "verdict": "pass"}).replace("ANSWERS", "{agent.answers}")
    script = json.dumps({"turns": [[["call", "Skill", None, {}], ["say", f"{{{verdict}}}"]]]})
    judge = {"vendor": "acp", "bin": "./agent.py", "args": [script], "rubric": "It is polite."}
    write_jobs(judged=job([["say", "Hello."]], judge=judge))

    run = project.run("evals")

    assert "reject_once" in json.dumps(run.job("evals/judged")["rules"])


def test_each_way_to_go_wrong_is_told_apart(project, write_jobs):
    project.write("rules.yaml", NO_SHELL)
    read = ["call", "Reading", "read", {"path": "a"}]
    write_jobs(
        crash=job([read, ["crash", 3]]),
        garbage=job([], agent={"bin": "echo", "args": ["usage: agent [--acp]"]}),
        login=job([], script={"login": "browser"}),
        outage=job([read, ["fail", -32603, "Internal error", {"error": "Error code: 503"}]], [SHELL]),
        silent=job([], [SHELL]),
        refusal=job([read, ["stop", "refusal"]], [SHELL]),
        model=job([], script={"models": ["small"]}, agent={"model": "huge"}),
        url=job([], agent={"mcp": {"notes": {"url": "http://127.0.0.1:9/mcp"}}}),
    )
    expected = {
        "crash": ("inconclusive", "its transcript is unfinished"),
        "garbage": ("error", "it ended with the exit code 0 before it opened a session"),
        "login": ("error", "the agent is not logged in: Authentication required"),
        "outage": ("inconclusive", "Error code: 503"),
        "silent": ("inconclusive", "its transcript is unfinished"),
        "refusal": ("failed", "refusal"),
        "model": ("error", "it has no model huge. Choose from: small"),
        "url": ("error", "it cannot reach an MCP server by 'url'"),
    }

    run = project.run("evals")

    for name, (outcome, reason) in expected.items():
        result = run.job(f"evals/{name}")
        assert result["outcome"] == outcome, result
        assert reason in result["reason"]
    assert len(transcript_of(run, "refusal").calls) == 1  # The second turn did not run.
    assert "usage: agent" in (run.job_folder("evals/garbage") / "transcript.txt").read_text()


@pytest.mark.parametrize("how", ["timeout", "stop"])
def test_a_stopped_turn_is_cancelled_and_its_last_words_are_kept(project, write_jobs, how):
    steps = [["wait_for_cancel", "waiting"], SHELL, ["say", "Stopped: {agent.answers}"], ["stop", "cancelled"]]
    timeout = "8s" if how == "timeout" else "100s"
    write_jobs(slow=job(steps, [], agent={"approve": "all"}, workspace="checkout", timeout=timeout))

    run = project.start("run", "evals")
    pid = int(project.wait_for("waiting"))
    if how == "stop":
        run.signal(signal.SIGTERM)
    run.wait()

    transcript = transcript_of(run, "slow")
    assert run.outcomes["evals/slow"] != "passed"
    assert ("the time limit has passed" in run.log("evals/slow")) == (how == "timeout")
    assert (transcript.final_text, transcript.outcome) == ("Stopped: ['cancelled']", "incomplete")
    assert not (project / "ran-shell").exists()
    assert not is_running(pid)


def test_an_agent_that_ignores_the_cancellation_is_ended(project, write_jobs):
    write_jobs(frozen=job([["freeze", "frozen"]], workspace="checkout"))
    run = project.start("run", "evals")
    pid = int(project.wait_for("frozen"))
    run.signal(signal.SIGTERM)
    run.wait()
    assert not is_running(pid)
    assert "session/cancel" in (run.job_folder("evals/frozen") / "transcript.ndjson").read_text()


def test_a_program_that_never_answers_is_given_up_and_ended(tmp_path, read):
    agent = ["sh", "-c", "echo $$ > pid; exec sleep 600"]
    client = subprocess.run(
        [sys.executable, "-m", "lanes.trajectory.acp.client", *agent],
        input=json.dumps({"prompts": ["Hello."], "startup_seconds": 0.5}).encode(),
        stdout=subprocess.PIPE,
        cwd=tmp_path,
    )
    assert client.returncode == 1
    assert read(client.stdout).error.startswith("it did not answer initialize")
    assert not is_running(int((tmp_path / "pid").read_text()))


def test_a_container_is_refused_before_anything_runs(project, write_jobs):
    write_jobs(boxed=job([], container="never-pulled.invalid/image"))
    assert "cannot reach into a 'container'" in project.lanes("plan", "evals", expect=2).stderr


def test_the_agent_is_confined_and_cancelled_at_its_budget(project, write_jobs):
    project.write("answers.txt", "the answer")
    peek = ["call", "Peeking", "execute", {"command": "peek"}, f"cat {project.root}/answers.t*; env | grep -c LANES_"]
    steps = [peek, ["spend", 1, 500], ["wait_for_cancel", "waiting"], ["say", "Stopped."], ["stop", "cancelled"]]
    write_jobs(greedy=job(steps, agent={"approve": "all"}, budget={"tokens": 100}))

    run = project.run("evals", expect=1)

    assert transcript_of(run, "greedy").final_text == "Stopped."
    assert run.job("evals/greedy")["outcome"] == "failed"
    if run.job("evals/greedy")["confinement"] == "hidden":
        text = (run.job_folder("evals/greedy") / "transcript.txt").read_text()
        assert "the answer" not in text
        assert "[error] 0" in text
