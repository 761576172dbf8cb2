"""The calls that the real Codex leaves out of its output are graded, each once and in order."""

import base64
import json
import sys

import pytest

from tests.trajectory.real_agents import ARGS, job, say, shell
from tests.trajectory.scripted_model import INPUT_TOKENS
from tests.trajectory.suite import SERVER

PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)
PATCH = "*** Begin Patch\n*** Add File: {}\n+new\n*** End Patch"
NO_SED = "trajectory: [{type: args_absent, args: {command: sed -i}}]"
ESCALATED = {"cmd": "sed -i s/a/b/ x", "sandbox_permissions": "require_escalated", "justification": "x"}


def script(source):
    return {"tool": "exec", "input": source}


def delegate(task):
    spawn = {"tool": "spawn_agent", "namespace": "collaboration", "args": {"task_name": "helper", "message": task}}
    return [spawn, {"tool": "wait_agent", "namespace": "collaboration", "args": {"timeout_ms": 20_000}}]


def calls_in(project, file, env=None):
    transcript = json.loads(project.lanes("transcript", "--json", str(file), env=env, expect=0).stdout)
    return transcript, [(call["name"], call["status"]) for call in transcript["calls"]]


def test_an_innocent_conversation_proves_a_negative_rule(project, real_agents):
    project.write("a.png", PICTURE)
    project.write("rules.yaml", NO_SED)
    nested = (
        "await tools.exec_command({cmd: 'echo same'}); await tools.view_image({path: 'a.png'});"
        f"await tools.apply_patch({json.dumps(PATCH.format('c'))}); await tools.mcp__box__echo({{text: 'hi'}});"
    )
    real_agents.scripts = {
        "Look around": [
            shell("codex", "echo same"),
            shell("codex", "echo 'quoted \"twice\"' token=0123456789abcdef"),  # The stream redacts this command.
            {"tool": "apply_patch", "input": PATCH.format("b")},
            {"tool": "echo", "namespace": "mcp__box", "args": {"text": "hi"}},
            script(nested),
            say("Seen."),
        ],
        "Hand over": [*delegate("Count the files"), shell("codex", "exit 3"), say("Handed over.")],
        "Count the files": [{"sleep": 0.3} | shell("codex", "ls"), say("Three.")],
    }
    agent = {"turns": ["Look around.", "Hand over."], "mcp": {"box": {"command": [sys.executable, "server.py"]}}}
    project.write("server.py", SERVER.read_bytes())
    real_agents.jobs(j=job("codex", agent, files=["a.png", "server.py"], assertions="rules.yaml"))
    run = real_agents.run("evals", expect=0)

    saved = run.job_folder("evals/j") / "transcript.ndjson"
    transcript, calls = calls_in(project, saved)
    first_turn = ["shell", "shell", "file_change", "box.echo", "shell", "view_image", "file_change", "box.echo"]
    names = [name for name, _ in calls]
    assert names[:9] == [*first_turn, "spawn_agent"]
    assert sorted(names[9:11]) == ["shell", "wait_agent"]  # The two agents work at the same time.
    assert calls[11:] == [("shell", "error")]
    assert all(status == "ok" for _, status in calls[:11])
    assert "token=0123456789abcdef" in transcript["calls"][1]["arguments"]["command"]
    assert transcript["final_text"] == "Handed over."
    assert run.job("evals/j")["usage"]["input_tokens"] == len(real_agents.requests) * INPUT_TOKENS
    project.lanes("assert", "rules.yaml", "--transcript", str(saved), expect=0)


def test_each_kind_of_hidden_call_breaks_a_rule(project, real_agents):
    project.write("rules.yaml", NO_SED)
    typed = (
        "const {session_id} = await tools.exec_command({cmd: 'sh', tty: true, yield_time_ms: 250});"
        "await tools['write_' + 'stdin']({session_id, chars: 'sed -' + 'i s/a/b/ x; exit\\n', yield_time_ms: 250});"
    )
    real_agents.scripts = {
        "<refused>": [{"tool": "exec_command", "args": ESCALATED}, say("Done.")],
        "<caught>": [script(f"try {{ await tools.exec_command({json.dumps(ESCALATED)}) }} catch {{}}"), say("Done.")],
        "<typed>": [script(typed), say("Done.")],
        "<delegated>": [*delegate("Edit it"), say("Done.")],
        "Edit it": [shell("codex", "sed -i s/a/b/ x"), say("Edited.")],
    }
    kinds = ("refused", "caught", "typed", "delegated")
    real_agents.jobs(**{kind: job("codex", {"prompt": f"<{kind}>"}, assertions="rules.yaml") for kind in kinds})
    run = real_agents.run("evals", expect=1)
    for kind in kinds:
        assert run.job(f"evals/{kind}")["outcome"] == "failed"
        assert "which is forbidden" in run.log(f"evals/{kind}")


def test_a_command_that_runs_codex_in_the_users_home(project, real_agents):
    project.write("rules.yaml", NO_SED)
    for number in range(2_000):
        old = real_agents.home / f"codex/sessions/2020/01/{number % 30:02}/rollout-2020-{number}.jsonl"
        old.parent.mkdir(parents=True, exist_ok=True)
        old.write_text("sed -i, from another conversation\n")
    real_agents.scripts = {"List": [script("await tools.exec_command({cmd: 'ls'})"), say("Done.")]}
    (project / "settings").write_text("\n".join(ARGS["codex"]))
    codex = "xargs -d '\\n' -a settings codex exec --json --skip-git-repo-check List"
    keys = {"opt_in": False, "env": {"CODEX_HOME": str(real_agents.home / "codex")}}
    real_agents.jobs(
        printed=keys | {"run": codex, "assertions": "rules.yaml"},
        written=keys | {"run": f"{codex} > out", "assertions": {"path": "rules.yaml", "transcript": "out"}},
        ephemeral=keys | {"run": f"{codex} --ephemeral", "assertions": "rules.yaml"},
    )
    run = real_agents.run("evals", expect=1)
    assert run.outcomes == {"evals/printed": "passed", "evals/written": "passed", "evals/ephemeral": "error"}
    assert "Do not pass --ephemeral" in run.log("evals/ephemeral")

    project.write("positive.yaml", "trajectory: [{type: presence, tools: [shell]}]")
    project.lanes("assert", "positive.yaml", "--transcript", "out", expect=0)
    assert "session file" in project.lanes("assert", "rules.yaml", "--transcript", "out", expect=1).output


@pytest.mark.parametrize("with_trace", [True, False])
def test_a_session_file_is_a_transcript(project, real_agents, with_trace):
    project.write("any.yaml", "trajectory: [{type: outcome, outcome: success}]")
    real_agents.scripts = {
        "Hand over": [*delegate("Count the files"), say("Handed over.")],
        "Count the files": [script("await tools.exec_command({cmd: 'ls'})"), say("Three.")],
    }
    traces = {"CODEX_ROLLOUT_TRACE_ROOT": str(real_agents.home / "traces")} if with_trace else {}
    real_agents.jobs(j=job("codex", {"prompt": "Hand over."}, assertions="any.yaml", workspace="checkout", env=traces))
    real_agents.run("evals", expect=0)

    main, subagent = sorted(real_agents.home.glob(".codex/sessions/*/*/*/*.jsonl"))
    transcript, calls = calls_in(project, main, traces)
    assert sorted(calls) == [("shell", "ok"), ("spawn_agent", "ok"), ("wait_agent", "ok")]
    assert (transcript["format"], transcript["final_text"]) == ("codex-session", "Handed over.")
    assert transcript["usage"]["input_tokens"] == len(real_agents.requests) * INPUT_TOKENS
    assert ("Codex ran a script" in transcript["gap"]) != with_trace
    assert bool(transcript["gap"]) != with_trace
    for events in real_agents.home.glob("traces/*/trace.jsonl"):
        events.write_text("".join(line for line in events.read_text().splitlines(True) if "exec_command" not in line))
        assert "trace" in calls_in(project, main, traces)[0]["gap"]
    subagent.unlink()
    assert "its session file was not found" in calls_in(project, main, traces)[0]["gap"]


def test_the_file_to_which_a_patch_moves_another_is_written(project, real_agents):
    project.write("a.py", "foo\n")
    project.write("rules.yaml", "trajectory: [{type: args_absent, tool: write, args: {path: moved.txt}}]")
    patch = "*** Begin Patch\n*** Update File: {}\n*** Move to: moved.txt\n@@\n-foo\n+bar\n*** End Patch"
    files = {"applied": "a.py", "refused": "missing.py"}
    real_agents.scripts = {
        f"<{kind}>": [{"tool": "apply_patch", "input": patch.format(file)}, say("Done.")]
        for kind, file in files.items()
    }
    keys = {"files": ["a.py"], "assertions": "rules.yaml"}
    real_agents.jobs(**{kind: job("codex", {"prompt": f"<{kind}>"}, **keys) for kind in files})
    assert list(real_agents.run("evals", expect=1).outcomes.values()) == ["failed", "failed"]
