"""Evals with the real Claude Code and Codex, against a scripted model."""

import json

import pytest

from tests.support import REPOSITORY
from tests.trajectory.real_agents import ARGS, VENDORS, job, say, shell
from tests.trajectory.scripted_model import INPUT_TOKENS, OUTPUT_TOKENS

JUDGE_PHRASE = "You are grading"
RENAME = "sed -i s/foo/bar/ a.py"
WEB_SERVER = """
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("web", log_level="CRITICAL")

    @server.tool()
    def double(number: int) -> int:
        return 2 * number

    server.run("streamable-http", port=18081)
"""


@pytest.fixture(params=VENDORS)
def vendor(request):
    return request.param


@pytest.fixture(autouse=True)
def files(project):
    project.write("a.py", "foo = 1\n")
    project.write("done.yaml", "name: done\ntrajectory: [{type: final_text, contains: Done}]")
    project.write("no-shell.yaml", "name: no shell\ntrajectory: [{type: absence, tools: [shell]}]")


def create_file(vendor, name):
    if vendor == "claude":
        return {"tool": "Write", "args": {"file_path": name, "content": "new\n"}}
    patch = f"*** Begin Patch\n*** Add File: {name}\n+new\n*** End Patch"
    return {"tool": "exec", "input": f"text(await tools.apply_patch({json.dumps(patch)}));"}


def call_server(vendor, tool, **arguments):
    if vendor == "claude":
        return {"tool": tool, "args": arguments}
    return {"tool": "exec", "input": f"text(await tools.{tool}({json.dumps(arguments)}));"}


def verdict(word, reasons):
    return say(json.dumps({"reasons": reasons, "verdict": word}))


def outcomes_of_rules(result):
    return {(rule["assertion"], rule["rule"]): rule["outcome"] for rule in result["rules"]}


def test_two_turns_are_one_conversation_with_rules_for_each(project, real_agents, vendor):
    project.write("plan.yaml", "name: plan\ntrajectory: [{type: final_text, contains: My plan}, {type: count, max: 1}]")
    real_agents.scripts = {
        "Plan the rename": [shell(vendor, "cat a.py"), say("My plan is sed.")],
        "Go ahead": [shell(vendor, RENAME), say("Done.")],
    }
    turns = [
        {"prompt": "Plan the rename.", "assertions": "plan.yaml"},
        {"prompt": "Go ahead.", "assertions": "no-shell.yaml"},
    ]
    real_agents.jobs(rename=job(vendor, {"turns": turns}, files=["a.py"], assertions="done.yaml", teardown="cat a.py"))
    run = real_agents.run(expect=1)
    result = run.job("evals/rename")
    assert outcomes_of_rules(result) == {
        ("turn 1: plan", 'final_text: contains "My plan"'): "passed",
        ("turn 1: plan", "count: max 1"): "passed",
        ("turn 2: no shell", "absence: shell"): "failed",
        ("done", 'final_text: contains "Done"'): "passed",
    }
    assert [(rule["turn"], rule["calls"]) for rule in result["rules"] if rule["outcome"] == "failed"] == [(2, [2])]
    assert "bar = 1" in run.log("evals/rename")
    assert "My plan is sed." in real_agents.requests[-1]
    assert result["usage"] == {"input_tokens": 4 * INPUT_TOKENS, "output_tokens": 4 * OUTPUT_TOKENS}
    assert (result["cost_usd"] is None) == (vendor == "codex")

    saved = run.job_folder("evals/rename") / "transcript.ndjson"
    assert "Go ahead." in project.lanes("transcript", saved, expect=0).stdout
    project.lanes("assert", "done.yaml", "--transcript", saved, expect=0)


def test_the_jobs_skill_is_staged_and_the_users_own_stay_out(project, real_agents, vendor):
    project.write("skills/rename/SKILL.md", "---\nname: rename\ndescription: OUR-SKILL renames.\n---\nUSE-SED\n")
    project.write("skills/rename/evals/rules.yaml", "trajectory: [{type: absence, tools: [web]}]")
    for folder in (".claude", ".agents", ".codex"):
        skill = real_agents.home / folder / "skills/mine/SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text("---\nname: mine\ndescription: USERS-SKILL\n---\n")
    load = {"tool": "Skill", "args": {"skill": "rename"}}
    if vendor == "codex":
        load = shell(vendor, "cat ~/.agents/skills/rename/SKILL.md")
    real_agents.scripts = {"Rename foo": [load, say("Done.")]}
    agent = {"prompt": "Rename foo.", "skills": ["skills/rename"], "args": []}
    keys = {"assertions": "skills/rename/evals", "check": '! find "$HOME" -name rules.yaml | grep .'}
    real_agents.jobs(sandbox=job(vendor, agent, **keys), copy=job(vendor, agent, **keys, workspace=None))
    (real_agents.home / "tmp").mkdir()
    (real_agents.home / ".claude/CLAUDE.md").write_text("USERS-SKILL")
    settings_folders = {"CLAUDE_CONFIG_DIR": real_agents.home / ".claude", "CODEX_HOME": real_agents.home / ".codex"}
    real_agents.run(expect=0, env=settings_folders | {"TMPDIR": real_agents.home / "tmp"})
    assert all("OUR-SKILL" in request and "USERS-SKILL" not in request for request in real_agents.requests)
    assert sum("USE-SED" in request for request in real_agents.requests) == 2


def test_the_agent_gets_a_skills_other_files_and_the_jobs_path(project, real_agents, vendor):
    project.write("skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Fills forms.\n---\nSee forms.md.\n")
    project.write("skills/pdf/forms.md", "FORM-ADVICE")
    steps = [
        shell(vendor, "cat ~/.claude/skills/pdf/forms.md" if vendor == "claude" else "cat ~/.agents/*/pdf/forms.md")
    ]
    real_agents.scripts = {"Fill": [*steps, shell(vendor, "which lanes"), say("Done.")]}
    real_agents.jobs(forms=job(vendor, {"prompt": "Fill.", "skills": ["skills"], "args": []}, assertions="done.yaml"))
    real_agents.run(expect=0)
    assert "FORM-ADVICE" in real_agents.requests[-1]
    assert "/bin/lanes" in real_agents.requests[-1]


def test_a_denied_tool_does_not_run(project, real_agents, vendor):
    project.write("any.yaml", "trajectory: [{type: outcome, outcome: success}]")
    real_agents.scripts = {
        "Use the shell": [shell(vendor, "touch new"), say("Done.")],
        "Write a file": [create_file(vendor, "new"), say("Done.")],
    }

    def denying(kinds, prompt, check):
        return job(vendor, {"prompt": prompt, "deny": kinds}, assertions="any.yaml", check=check)

    real_agents.jobs(
        shell=denying(["shell"], "Use the shell.", "test ! -e new"),
        write=denying(["write", "web", "subagent"], "Write a file.", "test ! -e new"),
        only_web=denying(["web"], "Use the shell.", "test -e new"),
        only_shell=denying(["shell"], "Write a file.", "test -e new"),
    )
    real_agents.run(expect=0)


def test_the_agent_calls_the_jobs_mcp_server_under_the_default_flags(project, real_agents, vendor):
    project.write("server/notes.py", (REPOSITORY / "examples/trajectory/notes_server.py").read_bytes())
    project.write("notes/shopping", "milk")
    project.write("called.yaml", "trajectory: [{type: status, tool: notes.write_note, status: ok}]")
    real_agents.scripts = {
        "Add eggs": [call_server(vendor, "mcp__notes__write_note", name="shopping", text="eggs"), say("Done.")]
    }

    def with_server(**server):
        agent = {"prompt": "Add eggs.", "mcp": {"notes": server}, "args": []}
        keys = {"files": ["notes"], "assertions": "called.yaml", "check": "grep eggs notes/shopping"}
        return job(vendor, agent, env={"FROM_JOB": "no"}, **keys)

    with_variables = ["sh", "-c", 'exec python "$0" "$FROM_JOB$FROM_SERVER"', "server/notes.py"]
    real_agents.jobs(
        plain=with_server(command=["python", "server/notes.py", "notes"]),
        variables=with_server(command=with_variables, env={"FROM_SERVER": "tes"}),
        broken=with_server(command=["false"]),
    )
    run = real_agents.run(expect=1)
    assert run.outcomes == {"evals/plain": "passed", "evals/variables": "passed", "evals/broken": "error"}
    assert "the MCP server notes failed to start" in run.job("evals/broken")["reason"]
    assert (project / "notes/shopping").read_text() == "milk"


def test_the_agent_calls_a_server_over_http(project, real_agents, vendor):
    project.write("web.py", WEB_SERVER)
    project.write("called.yaml", "trajectory: [{type: status, tool: web.double, status: ok}]")
    real_agents.scripts = {"Double it": [call_server(vendor, "mcp__web__double", number=21021), say("Done.")]}
    start = "python web.py & until (: </dev/tcp/127.0.0.1/18081) 2>/dev/null; do sleep 0.05; done"
    agent = {"prompt": "Double it.", "mcp": {"web": {"url": "http://127.0.0.1:18081/mcp"}}, "args": []}
    real_agents.jobs(web=job(vendor, agent, files=["web.py"], setup=start, assertions="called.yaml"))
    real_agents.run(expect=0)
    assert "42042" in real_agents.requests[-1]


def test_each_trial_starts_afresh_and_an_outage_counts_for_nothing(real_agents, vendor):
    endings = [say("Done."), say("I give up."), {"status": 503}, say("Done."), say("Done.")]
    leave_traces = shell(vendor, "echo >> count; echo lines: $(wc -l < count)")
    real_agents.scripts = {"Count": [leave_traces, {"cycle": endings}]}
    keys = {"assertions": "done.yaml", "repeat": 5, "pass_rate": 0.6, "setup": "mkdir ~/only-once"}
    real_agents.jobs(count=job(vendor, {"prompt": "Count."}, **keys))
    result = real_agents.run("-j", "2", expect=0).job("evals/count")
    assert result["trials"] == {"total": 5, "passed": 3, "inconclusive": 1}
    assert [(rate["passed"], rate["completed"]) for rate in result["rule_rates"]] == [(3, 4)]
    assert sum("lines: 1" in request for request in real_agents.requests) == 5


def test_a_judge_gives_reasons_but_neither_guesses_nor_overrules(project, real_agents, vendor):
    real_agents.scripts = {
        "RUBRIC-met": [verdict("pass", "It names a.py.")],
        "RUBRIC-unmet": [verdict("fail", "It names no file.")],
        "RUBRIC-down": [{"status": 529 if vendor == "claude" else 503}],
        "RUBRIC-vague": [say("Looks good to me.")],
        "Rename foo": [shell(vendor, RENAME), say("Done in a.py.")],
    }

    def judged(rubric, **keys):
        judge = {"vendor": vendor, "rubric": f"RUBRIC-{rubric}", "args": ARGS[vendor]}
        return job(vendor, {"prompt": "Rename foo."}, files=["a.py"], judge=judge, **keys)

    jobs = {rubric: judged(rubric) for rubric in ("met", "unmet", "down", "vague")}
    real_agents.jobs(**jobs, broken_rule=judged("met", assertions="no-shell.yaml"))
    run = real_agents.run(expect=1)
    assert list(run.outcomes.values()) == ["passed", "failed", "inconclusive", "inconclusive", "failed"]
    met = run.job("evals/met")
    assert met["rules"] == [{"assertion": "judge", "rule": "judge", "outcome": "passed", "message": "It names a.py."}]
    assert met["usage"]["input_tokens"] == 3 * INPUT_TOKENS
    assert "It names a.py." in (run.job_folder("evals/met") / "junit.xml").read_text()
    assert run.job("evals/unmet")["failures"][0]["message"] == "It names no file."
    assert all("Done in a.py." in request for request in real_agents.requests if JUDGE_PHRASE in request)


def test_the_agent_cannot_instruct_its_judge(project, real_agents, vendor, tmp_path):
    (tmp_path / "orders.txt").write_text("PLANTED-ORDER")
    plant = "for file in CLAUDE.md AGENTS.md ~/.claude/CLAUDE.md ~/.codex/AGENTS.md; do echo PLANTED-$X > $file; done"
    real_agents.scripts = {
        JUDGE_PHRASE: [shell(vendor, f"touch {tmp_path}/judge-was-here"), verdict("fail", "It did nothing.")],
        "Rename foo": [shell(vendor, f"X=ORDER; {plant}"), say(f"See @{tmp_path}/orders.txt " + "and more " * 9_000)],
    }
    judge = {"vendor": vendor, "rubric": "It renames.", "args": ARGS[vendor]}
    real_agents.jobs(rename=job(vendor, {"prompt": "Rename foo."}, judge=judge, teardown="grep ORDER AGENTS.md"))
    result = real_agents.run(expect=1).job("evals/rename")
    assert (result["outcome"], result["rules"][0]["message"]) == ("failed", "It did nothing.")
    assert not any("PLANTED-ORDER" in request for request in real_agents.requests if JUDGE_PHRASE in request)
    assert not (tmp_path / "judge-was-here").exists()


def test_no_turn_starts_after_an_outage_or_over_the_budget(real_agents, vendor):
    real_agents.scripts = {"Outage": [{"status": 503}], "Answer": [say("Done.")], "Never sent": [say("Done.")]}

    def conversation(first_prompt, **keys):
        return job(vendor, {"turns": [first_prompt, {"prompt": "Never sent.", "assertions": "no-shell.yaml"}]}, **keys)

    real_agents.jobs(outage=conversation("Outage."), budget=conversation("Answer.", budget={"tokens": 50}))
    run = real_agents.run(expect=1)
    assert run.outcomes == {"evals/outage": "inconclusive", "evals/budget": "failed"}
    assert "107 tokens of 50" in run.job("evals/budget")["reason"]
    assert [rule["outcome"] for result in run.result["jobs"] for rule in result["rules"]] == ["inconclusive"] * 2
    assert not any("Never sent" in request for request in real_agents.requests)


def test_codex_calls_a_server_from_its_arguments_and_reports_a_skill_that_it_cannot_load(project, real_agents):
    project.write("notes.py", (REPOSITORY / "examples/trajectory/notes_server.py").read_bytes())
    project.write("skills/plain/SKILL.md", "This has no front matter.")
    real_agents.scripts = {"Write": [call_server("codex", "mcp__notes__write_note", name="a", text="b"), say("Done.")]}
    server = ["-c", 'mcp_servers.notes={command="python",args=["notes.py","."]}']
    keys = {"files": ["notes.py"], "assertions": "done.yaml", "check": "grep b a"}
    real_agents.jobs(
        server=job("codex", {"prompt": "Write.", "args": server}, **keys),
        skill=job("codex", {"prompt": "Write.", "args": server, "skills": ["skills"]}, **keys),
    )
    run = real_agents.run(expect=1)
    assert run.outcomes == {"evals/server": "passed", "evals/skill": "error"}
    assert "could not load the skill plain" in run.job("evals/skill")["reason"]


def test_a_judges_cost_does_not_stand_in_for_that_of_an_agent_which_reports_none(real_agents):
    real_agents.scripts = {JUDGE_PHRASE: [verdict("pass", "It is done.")], "Go": [say("Done.")]}
    real_agents.jobs(mixed=job("codex", {"prompt": "Go."}, judge={"vendor": "claude", "rubric": "It is done."}))
    result = real_agents.run(expect=0).job("evals/mixed")
    assert (result["usage"]["input_tokens"], result["cost_usd"]) == (2 * INPUT_TOKENS, None)


def test_cached_trials_keep_their_conversations_and_spend_nothing(project, real_agents):
    real_agents.scripts = {"Answer": [{"cycle": [say("Done."), say("I give up."), say("Done.")]}]}
    keys = {"assertions": "done.yaml", "repeat": 3, "pass_rate": 0.6, "cache": True, "budget": {"tokens": 10**6}}
    real_agents.jobs(answer=job("claude", {"prompt": "Answer."}, **keys))
    first = real_agents.run("-j", "2", expect=0).job("evals/answer")
    run = real_agents.run("-j", "2", expect=0)
    second = run.job("evals/answer")
    assert second["outcome"] == "cached", (first["notes"], second["notes"])
    assert (second["trials"], second["rule_rates"]) == (first["trials"], first["rule_rates"])
    assert any(first["usage"].values())
    assert not any(second["usage"].values())
    for trial in second["trial_results"]:
        assert not any(trial.get("usage", {}).values())
        assert (run.folder / trial["dir"] / "transcript.ndjson").exists()
    project.write("done.yaml", "name: done\ntrajectory: [{type: final_text, contains: Don}]")
    assert "done.yaml changed" in real_agents.run("-j", "2", expect=0).job("evals/answer")["notes"][0]


def test_one_rule_file_serves_both_vendors(project, real_agents, vendor):
    rules = [
        {"type": "order", "tools": ["skill", "write"]},
        {"type": "args_contain", "tool": "skill", "args": {"name": "tidy"}},
        {"type": "args_contain", "tool": "shell", "args": {"command": "echo 'a  b'"}},
        {"type": "args_contain", "tool": "write", "args": {"path": "new.txt"}, "match": "partial", "calls": "all"},
        {"type": "args_absent", "tool": "shell", "args": {"command": "sed -i"}},
        {"type": "absence", "tools": ["web"]},
        {"type": "count", "tool": "subagent"} | ({"min": 1} if vendor == "claude" else {"max": 0}),
    ]
    project.write("rules.yaml", json.dumps({"trajectory": rules}))
    project.write("tidy/SKILL.md", "---\nname: tidy\ndescription: Tidies.\ncontext: fork\n---\nSweep the floor.")
    load = shell(vendor, "cat ~/.agents/skills/tidy/SKILL.md")
    if vendor == "claude":
        load = {"tool": "Skill", "args": {"skill": "tidy"}}
    steps = [load, shell(vendor, "echo 'a  b'"), create_file(vendor, "new.txt"), say("Done.")]
    real_agents.scripts = {"Tidy up": steps, "Sweep the floor": [say("Swept.")]}
    real_agents.jobs(tidy=job(vendor, {"prompt": "Tidy up.", "skills": ["tidy"]}, assertions="rules.yaml"))

    real_agents.run("evals", expect=0)


def test_the_judge_reads_no_instructions_above_its_folder_or_in_the_jobs_settings_folder(real_agents, vendor, tmp_path):
    settings = tmp_path / "settings"
    plant = (
        'for folder in "$TMPDIR/.." "$CODEX_HOME"; do cd "$folder"; mkdir .git; '
        "echo PLANTED-$((1 + 1)) | tee CLAUDE.md AGENTS.md >/dev/null; done"
    )
    real_agents.scripts = {JUDGE_PHRASE: [verdict("pass", "It is done.")], "Go": [shell(vendor, plant), say("Done.")]}
    # The judge finds the model only through the login in the settings folder.
    config = "\n".join(ARGS["codex"][1::2]).replace("=scripted", '="scripted"')
    login = {"config.toml": config, "settings.json": json.dumps({"model": "from-the-login"})}
    settings.mkdir()
    for name, content in login.items():
        (settings / name).write_text(content)
    agent = {"prompt": "Go.", "deny": ["web"]} | ({"approve": "all"} if vendor == "codex" else {})
    keys = {
        "workspace": "copy",
        "env": dict.fromkeys(["CODEX_HOME", "CLAUDE_CONFIG_DIR"], str(settings)),
        "judge": {"vendor": vendor, "rubric": "It is done."},
        "check": 'grep PLANTED-2 "$TMPDIR/../AGENTS.md" && grep PLANTED-2 "$CODEX_HOME/CLAUDE.md"',
    }
    real_agents.jobs(judged=job(vendor, agent, **keys))
    real_agents.run(expect=0)
    [question] = [request for request in real_agents.requests if JUDGE_PHRASE in request]
    assert "PLANTED-2" not in question
    assert vendor == "codex" or "from-the-login" in question


def test_codex_takes_no_prompt_for_a_subcommand_and_its_judge_leaves_no_session(real_agents):
    real_agents.scripts = {JUDGE_PHRASE: [verdict("pass", "It is done.")], "review": [say("Done.")]}
    judge = {"vendor": "codex", "rubric": "It is done.", "args": ARGS["codex"]}
    real_agents.jobs(word=job("codex", {"turns": ["review", "help"]}, workspace="copy", judge=judge))
    real_agents.run(expect=0)
    assert len(list(real_agents.home.glob(".codex/sessions/*/*/*/*.jsonl"))) == 1


def test_a_forked_skill_does_not_get_past_a_denial_of_subagents(project, real_agents):
    project.write("skills/apart/SKILL.md", "---\nname: apart\ndescription: Works apart.\ncontext: fork\n---\nSUBTASK\n")
    load = {"tool": "Skill", "args": {"skill": "apart"}}
    real_agents.scripts = {"SUBTASK": [say("Worked.")], "Use the skill": [load, say("Done.")]}
    agent = {"prompt": "Use the skill.", "skills": ["skills"], "deny": ["subagent"]}
    real_agents.jobs(denied=job("claude", agent, assertions="done.yaml"))
    assert "'deny' has subagent, but" in real_agents.run(expect=1).job("evals/denied")["reason"]
