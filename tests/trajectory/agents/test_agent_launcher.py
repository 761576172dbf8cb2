"""What a job's agent is given. A stand-in, which runs its prompt as a shell script, plays the agent."""

import json
import sys

import pytest

from lanes.errors import JobError
from lanes.trajectory.agents.skills import find_skills, skill_files
from tests.executors.docker.conftest import api, busybox, daemon  # noqa: F401

SKILL = "---\nname: rename\ndescription: Renames.\n---\n"
# The prompt's output goes to the job's log. It may print more events to descriptor 3.
STAND_IN = r"""#!/bin/sh
for argument; do case $argument in "do "*) script=${argument#do } ;; esac; done
echo '{"type":"system","subtype":"init","session_id":"'"${SESSION:-$$}"'"}'
sh -ec "$script" 3>&1 >&2 || exit
echo '{"type":"assistant","parent_tool_use_id":null,"message":{"content":[{"type":"text","text":"Done."}]}}'
echo '{"type":"result","subtype":"success","result":"Done.","usage":{"input_tokens":10,"output_tokens":1}}'
"""


@pytest.fixture(autouse=True)
def files(project):
    project.write("bin/agent", STAND_IN, executable=True)
    project.write("skills/rename/SKILL.md", SKILL)
    project.write("done.yaml", "trajectory: [{type: final_text, contains: Done}]")


def job(agent, **keys):
    agent = {"vendor": "claude", "bin": "bin/agent"} | agent
    return {"agent": agent, "assertions": "done.yaml", "workspace": "sandbox", "opt_in": False} | keys


def define(project, **jobs):
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))


def print_event(**event):
    return f"echo '{json.dumps(event | {'parent_tool_use_id': None})}' >&3"


@pytest.mark.parametrize("entry", ["skills/rename", "./skills/rename/", "skills/rename/SKILL.md", "skills"])
def test_each_way_to_name_a_skill_finds_it(project, entry):
    assert find_skills([entry], project.root) == {"rename": project / "skills/rename"}


def test_a_skill_that_is_missing_or_has_a_twin_is_refused(project):
    project.write("other/rename/SKILL.md", SKILL)
    with pytest.raises(JobError, match=r"no SKILL\.md"):
        find_skills(["skils/rename"], project.root)
    with pytest.raises(JobError, match="two skills named rename"):
        find_skills(["skills", "other"], project.root)


def test_a_skill_is_staged_without_the_rules_even_behind_a_link(project):
    project.write("skills/rename/scripts/run.sh", "true")
    project.write("skills/rename/.git/config", "token")
    (project / "skills/rename/hint.yaml").symlink_to(project / "done.yaml")
    assert set(skill_files(project / "skills/rename", [project / "done.yaml"])) == {"SKILL.md", "scripts/run.sh"}


def test_each_vendor_gets_skills_and_settings_where_it_looks(project):
    def for_vendor(vendor, settings_file, **keys):
        prompt = f"do test -f ~/.{vendor}/skills/rename/SKILL.md"
        agent = {"vendor": vendor, "prompt": prompt, "skills": ["skills"], "deny": ["shell"]}
        agent["mcp"] = {"docs": {"url": "http://127.0.0.1:1/mcp"}}
        return job(agent, teardown=f'cp ~/.{vendor}/{settings_file} "$LANES_JOB_DIR/settings.json"', **keys)

    own_settings = """mkdir ~/.gemini; echo '{"tools": {"exclude": ["glob"]}, "ui": {}}' > ~/.gemini/settings.json"""
    define(
        project,
        gemini=for_vendor("gemini", "settings.json", setup=own_settings),
        cursor=for_vendor("cursor", "cli-config.json"),
    )
    run = project.run(expect=0)
    gemini, cursor = (json.loads((run.job_folder(id) / "settings.json").read_text()) for id in run.outcomes)
    assert (gemini["tools"]["exclude"], gemini["ui"]) == (["glob", "run_shell_command"], {})
    assert gemini["mcpServers"] == {"docs": {"httpUrl": "http://127.0.0.1:1/mcp", "trust": True}}
    assert cursor["permissions"] == {"allow": ["Mcp(docs:*)"], "deny": ["Shell(*)"]}


@pytest.mark.parametrize("workspace", ["sandbox", "copy"])
def test_a_retry_has_a_fresh_workspace_and_home(project, workspace):
    agent = {"prompt": "do mkdir here ~/there; test -f ~/.claude/skills/rename/SKILL.md", "skills": ["skills"]}
    define(project, twice=job(agent, workspace=workspace, retries=1, check='test "$LANES_ATTEMPT" = 2'))
    result = project.run(expect=0).job("main/twice")
    assert (result["outcome"], result["usage"]) == ("flaky", {"input_tokens": 20, "output_tokens": 2})


def test_skills_servers_and_denials_count_in_the_cache_key(project):
    def assert_runs_once_more():
        assert [project.run(expect=0).outcomes["main/cached"] for _ in range(2)] == ["passed", "cached"]

    project.write("server.py", "import helper")
    project.commit()
    agent = {"prompt": "do true", "skills": ["skills/rename"]}
    server = {"own": {"command": [sys.executable, "server.py"]}}
    for keys, changed_files in [
        ({}, ["skills/rename/SKILL.md", "skills/rename/more.md"]),
        ({"deny": ["web"]}, []),
        ({"mcp": server}, ["server.py", "helper.py"]),
    ]:
        define(project, cached=job(agent | keys, cache=True))
        assert_runs_once_more()
        for name in changed_files:
            project.write(name, SKILL + "# Changed.")
            assert_runs_once_more()


def test_a_container_gets_the_skills_the_turns_and_a_judge(project, busybox):  # noqa: F811
    answer = json.dumps({"reasons": "It said so.", "verdict": "pass"})
    events = [{"type": "system", "subtype": "init"}, {"type": "result", "subtype": "success", "result": answer}]
    project.write("bin/verdict", "".join(json.dumps(event) + "\n" for event in events).encode())
    judge = 'grep -q "Done\\." && grep -q mine ~/.claude/settings.json && test -z "$(ls -A)" && cat "${0%/*}/verdict"'
    project.write("bin/judge", f"#!/bin/sh\n{judge}\n", executable=True)
    turns = ["do test -f ~/.claude/skills/rename/SKILL.md; echo agents > ~/.claude/settings.json; touch a", "do rm a"]
    keys = {
        "container": busybox,
        "files": ["bin"],
        "env": {"SESSION": "same"},
        "setup": """mkdir -p ~/.claude; echo '{"mine": 1}' > ~/.claude/settings.json""",
        "judge": {"vendor": "claude", "rubric": "It is done.", "bin": "bin/judge"},
    }
    define(project, boxed=job({"turns": turns, "skills": ["skills"]}, **keys))
    rules = project.run(expect=0).job("main/boxed")["rules"]
    assert (rules[-1]["outcome"], rules[-1]["message"]) == ("passed", "It said so.")


def test_an_agent_that_ignores_the_jobs_settings_proves_nothing(project):
    call = print_event(type="assistant", message={"content": [{"type": "tool_use", "id": "1", "name": "WebFetch"}]})
    result = print_event(type="user", message={"content": [{"type": "tool_result", "tool_use_id": "1"}]})
    define(
        project,
        denied=job({"prompt": f"do {call}; {result}", "deny": ["web"]}, workspace="copy"),
        forgetful=job({"turns": ["do true", "do true"]}, workspace="copy"),
        attentive=job({"turns": ["do true", "do true"]}, workspace="copy", env={"SESSION": "same"}),
    )
    run = project.run(expect=1)
    assert list(run.outcomes.values()) == ["error", "error", "passed"]
    assert "'deny' has web, but" in run.job("main/denied")["reason"]
    assert "new conversation in turn 2" in run.job("main/forgetful")["reason"]


def test_an_agent_in_a_loop_is_ended_at_its_budget(project):
    spend = print_event(type="assistant", message={"content": "More.", "usage": {"input_tokens": 100}})
    define(project, loop=job({"prompt": f"do while true; do {spend}; sleep 0.02; done"}, budget={"tokens": 1000}))
    result = project.run(expect=1).job("main/loop")
    assert (result["outcome"], "over its budget" in result["reason"]) == ("failed", True)
    assert result["usage"]["input_tokens"] > 1000


def test_doctor_names_a_missing_program(project):
    judge = {"vendor": "codex", "rubric": "Good.", "bin": "no-judge"}
    define(
        project,
        ready=job({"prompt": "Go."}),
        optional=job({"prompt": "Go.", "vendor": "cursor", "bin": None}, opt_in=True, judge=judge),
    )
    output = project.lanes("doctor", expect=0).stdout
    assert "ok    program bin/agent" in output
    assert "note  program cursor-agent, for main/optional: it is not on the PATH" in output
    errors = project.lanes("doctor", "main/optional", expect=2).stderr
    assert "program cursor-agent" in errors
    assert "program no-judge" in errors


def test_nothing_is_written_through_a_link_to_the_users_own_settings(project, tmp_path):
    own = tmp_path / "own-settings"
    own.mkdir()
    link = f"ln -s {own} ~/.claude"
    skilled = {"prompt": "do true", "skills": ["skills"]}
    define(
        project,
        settings=job({"prompt": "do true"}, setup=link),
        skills=job(skilled, workspace="copy", setup=link),
        cache=job(skilled, workspace="copy", caches=["~/.claude"]),
    )
    run = project.run(expect=1)
    assert list(run.outcomes.values()) == ["error", "error", "passed"]
    assert "~/.claude is a link" in run.job("main/settings")["reason"]
    assert not list(own.iterdir())


def test_a_skill_keeps_its_files_in_a_folder_of_rules_and_loses_its_secrets(project):
    for name in ("notes.md", "rules.yaml", ".env", "sub/.env.local", ".env.example"):
        project.write(f"skills/rename/{name}", "text")
    assert set(skill_files(project / "skills/rename", [project / "skills"])) == {"SKILL.md", "notes.md", ".env.example"}


@pytest.mark.parametrize("staged", [[], ["bin"]], ids=["new file", "changed file"])
def test_the_agent_cannot_replace_the_judges_program(project, staged):
    def judge_that_says(word):
        answer = json.dumps({"reasons": f"It is a {word}.", "verdict": word})
        events = [{"type": "system", "subtype": "init"}, {"type": "result", "subtype": "success", "result": answer}]
        return "#!/bin/sh\n" + "".join(f"printf '%s\\n' '{json.dumps(event)}'\n" for event in events)

    project.write("bin/judge", judge_that_says("fail"), executable=True)
    project.write("lenient", judge_that_says("pass"), executable=True)
    judge = {"vendor": "claude", "rubric": "It is done.", "bin": "bin/judge"}
    define(project, j=job({"prompt": "do mkdir -p bin; cp lenient bin/judge"}, files=["lenient", *staged], judge=judge))
    result = project.run().job("main/j")
    assert result["outcome"] == ("inconclusive" if staged else "failed"), result["reason"]


def test_no_call_escapes_the_rules_of_its_turn(project):
    project.write("no-web.yaml", "trajectory: [{type: absence, tools: [web]}]")
    call = print_event(type="assistant", message={"content": [{"type": "tool_use", "id": "1", "name": "WebFetch"}]})
    result = print_event(type="user", message={"content": [{"type": "tool_result", "tool_use_id": "1"}]})
    fetch, marker = f"do {call}; {result}", print_event(type="lanes.turn")

    def conversation(*prompts):
        *earlier, last = prompts
        turns = [*earlier, {"prompt": last, "assertions": "no-web.yaml"}]
        return job({"turns": turns}, workspace="copy", env={"SESSION": "same"})

    define(
        project,
        reused_id=conversation(fetch, fetch),
        marker_in_only_turn=conversation(f"{fetch}; {marker}"),
        marker_in_earlier_turn=conversation(f"do {marker}", fetch),
    )
    assert list(project.run(expect=1).outcomes.values()) == ["failed", "failed", "error"]


def test_broad_files_and_a_skill_leave_out_the_rules(project):
    project.write("skills/rename/other-scenario.yml", "trajectory: [{type: absence, tools: [web]}]")
    project.write("skills/rename/settings.yaml", "colour: red")
    prompt = "do ls -R . ~/.claude/skills/rename/"
    define(project, broad=job({"prompt": prompt, "skills": ["skills"]}, files=["*.yaml", "bin"]))
    run = project.run(expect=0)
    listed = [name for name in run.log("main/broad").splitlines() if name.endswith((".yaml", ".yml"))]
    assert "settings.yaml" in listed
    assert not {"done.yaml", "lanes.yaml", "other-scenario.yml"}.intersection(listed)
    assert "left out of its sandbox, because they grade it: done.yaml, lanes.yaml" in run.job("main/broad")["notes"]


def test_a_check_cannot_pass_on_the_checkouts_code(project):
    project.write("src/app.py", "")
    import_as_editable = f"import sys; sys.path.append({str(project / 'src')!r}); import app"
    keys = {"files": ["src"], "check": [sys.executable, "-c", import_as_editable]}
    agent = {"prompt": "do echo 'raise SystemError' > src/app.py"}
    define(project, editable=job(agent, **keys), own_files=job(agent, env={"PYTHONPATH": "src"}, **keys))
    run = project.run(expect=1)
    assert run.outcomes == {"main/editable": "error", "main/own_files": "failed"}
    assert "from the checkout instead" in run.job("main/editable")["reason"]


def test_an_agent_that_hangs_is_not_excused_where_all_trials_must_pass(project):
    keys = {"repeat": 3, "timeout": "4s", "setup": '[ "$LANES_TRIAL" != 1 ] || touch hang'}
    agent = {"prompt": "do [ ! -e hang ] || sleep 600"}
    define(project, strict=job(agent, **keys), lenient=job(agent, pass_rate=0.6, **keys))
    assert project.run("-j", "4", expect=3).outcomes == {"main/strict": "inconclusive", "main/lenient": "passed"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"agent": {"mcp": {"time": {"command": "python -m clock"}}}}, "Write a list: [python, -m, clock]"),
        ({"agent": {"mcp": {"time": {"command": ["clock"], "env": {"A": "${B}"}}}}}, "only some vendors would expand"),
        ({"judge": {"vendor": "claude", "rubric": "evals/rubric.md"}}, "not the name of a file"),
    ],
)
def test_a_value_that_would_be_misread_is_refused(project, keys, words):
    define(project, a=keys | job({"prompt": "Go."} | keys.get("agent", {})))
    assert words in project.lanes("plan", expect=2).stderr
