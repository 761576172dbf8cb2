import json

import pytest

COMMAND = "return AgentCommand(argv=['sh', '-c', 'echo \"$0 $MODE\" > asked; cat events', request.prompt], env=mode)"
READ = [{"use": "read"}, {"done": "read"}]
END = {"bye": "Finished."}


def vendor(command=COMMAND, end="TurnEnded(succeeded=True)"):
    return f"""
    class Plugin:
        credentials = "ACME_KEY"

        def command_for(self, request):
            mode = dict(MODE="yolo" if request.approve else "ask")
            {command}

        def parse_event(self, event):
            if "use" in event:
                return [ToolCall(id=event["use"], name=event["use"], arguments=dict(path="a"))]
            if "done" in event:
                return [ToolResult(id=event["done"], succeeded=True)]
            if "bye" in event:
                return [Message(role="agent", text=event["bye"]), {end}]
    """


def run_agent(project, env, events, keys=""):
    project.write("events", "".join(json.dumps(event) + "\n" for event in events))
    project.write("rules.yaml", "name: rules\ntrajectory:\n  - {type: absence, tools: [delete]}\n")
    project.jobs(f"a: {{agent: {{vendor: acme, prompt: Tidy}}, assertions: rules.yaml, {keys}}}")
    return project.run("main/a", env=env)  # An agent job runs only when it is named.


def test_a_plugins_agent_runs_and_its_own_format_is_graded(project, install):
    run = run_agent(project, install("agents", vendor()), [*READ, END])
    assert run.code == 0, run.output
    assert (project / "asked").read_text() == "Tidy ask\n"
    assert "Finished." in (run.job_folder("main/a") / "transcript.txt").read_text()


@pytest.mark.parametrize(
    ("events", "outcome"),
    [
        ([{"use": "delete"}, {"done": "delete"}, END], "failed"),
        (READ, "inconclusive"),
        ([{"type": "tool_use", "id": "1", "name": "delete", "input": {}}, END], "error"),
    ],
    ids=["forbidden call", "no end", "call that the plugin cannot read"],
)
def test_a_plugins_transcript_is_held_to_the_same_rules(project, install, events, outcome):
    assert run_agent(project, install("agents", vendor()), events).outcomes == {"main/a": outcome}


@pytest.mark.parametrize(
    "source",
    [
        vendor(command="sys.exit(0)"),
        vendor(command="return ['true']"),
        vendor(command="return AgentCommand(argv=[1])"),
        vendor(end="sys.exit(0)"),
        vendor(end="'done'"),
        vendor(end="TurnEnded(succeeded='no')"),
    ],
)
def test_a_broken_agent_plugin_is_named_and_the_job_is_an_error(project, install, source):
    job = run_agent(project, install("agents", source), [*READ, END]).job("main/a")
    assert job["outcome"] == "error"
    assert "'acme' (from acme-tools 2.5)" in job["reason"]


def test_a_key_that_a_plugin_would_ignore_is_refused(project, install):
    project.write("rules.yaml", "trajectory: [{type: absence, tools: [delete]}]")
    project.jobs("a: {agent: {vendor: acme, turns: [Plan, Go], deny: [shell]}, assertions: rules.yaml}")
    run = project.run("main/a", env=install("agents", vendor()), expect=2)
    assert "acme does not support 'turns' or 'deny'" in run.stderr
    assert not (project / "asked").exists()


def test_a_plugin_without_credentials_fails_before_its_agent_runs(project, install):
    source = vendor().replace('credentials = "ACME_KEY"', "")
    job = run_agent(project, install("agents", source), [*READ, END]).job("main/a")
    assert job["outcome"] == "error"
    assert "'acme' (from acme-tools 2.5) failed in credentials" in job["reason"]
    assert not (project / "asked").exists()
