"""Jobs with `assertions`. No agent service is reached: a stand-in checks its arguments and replays a transcript."""

import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from lanes.junit.reader import read_cases
from tests.support import is_running
from tests.trajectory import samples
from tests.trajectory.suite import server

RULES = "trajectory: [{type: order, tools: [find, apply_edit]}, {type: absence, tools: [rm]}]"
PROMPT = 'Rename "foo"; $(id)'


@pytest.fixture(autouse=True)
def stand_in(project):
    source = (Path(__file__).parent / "agents" / "stand_in.py").read_text()
    project.write("bin/agent", f"#!{sys.executable} -S\n{source}".encode(), executable=True)
    project.write("rules.yaml", RULES)
    project.write("bin/good", samples.claude_stream())


def define(project, jobs):
    project.write("lanes.yaml", json.dumps({"lanes": {"main": {"jobs": jobs}}}))


def agent_job(keys=(), **env):
    agent = {"vendor": "claude", "prompt": "Go.", "bin": "bin/agent"}
    return {"agent": agent, "assertions": "rules.yaml", "opt_in": False, "env": env, **dict(keys)}


def assert_outcomes(run, expected):
    for name, (outcome, words) in expected.items():
        job = run.job(f"main/{name}")
        assert (job["outcome"], words in job["reason"]) == (outcome, True), f"{job}\n{run.log(job['id'])}"


def test_a_matrix_of_vendors_runs_only_when_named_and_keeps_each_transcript(project):
    argv = {
        "claude": ["-p", PROMPT, "--output-format", "stream-json", "--verbose", "--model", "m"],
        "codex": ["exec", "--json", "--skip-git-repo-check", "--sandbox", "workspace-write", "--model", "m", PROMPT],
        "gemini": ["-p", PROMPT, "--output-format", "stream-json", "--skip-trust", "--model", "m"],
        "cursor": ["-p", "--output-format", "stream-json", "--trust", "--model", "m", PROMPT],
    }
    overrides = []
    for vendor, expected in argv.items():
        project.write(f"bin/{vendor}", samples.FORMATS.get(vendor, samples.claude_stream)())
        overrides.append({"only": {"vendor": vendor}, "env": {"REPLAY": vendor, "EXPECTED": json.dumps(expected)}})
    agent = {"vendor": "${{ matrix.vendor }}", "prompt": PROMPT, "model": "m", "bin": "bin/agent"}
    job = {"agent": agent, "assertions": "rules.yaml", "matrix": {"vendor": list(argv)}, "overrides": overrides}
    define(project, {"live": job, "other": {"run": ["true"]}})
    assert sorted(project.run(expect=0).outcomes.values()) == ["passed", *["skipped"] * 4]
    run = project.run("main/live", expect=0)
    assert run.result["tests"]["passed"] == 4
    for vendor in argv:
        folder = run.job_folder(f"main/live[vendor={vendor}]")
        assert (folder / "transcript.ndjson").read_bytes() == (project / f"bin/{vendor}").read_bytes()
        assert "apply_edit" in (folder / "transcript.txt").read_text()
        assert [call["status"] for call in json.loads((folder / "calls.json").read_text())["calls"]] == ["ok", "error"]


def test_how_an_agent_ends(project):
    def without_result(data):
        return data[: data.index(b'{"type": "result"')]

    no_login = {"type": "result", "subtype": "success", "is_error": True, "result": "Not logged in · Please run /login"}
    project.write("bin/cut", without_result(samples.claude_stream()))
    project.write("bin/forbidden", without_result(samples.claude_stream([*samples.CALLS, ("rm", {}, True)])))
    project.write("bin/session", samples.claude_session())
    project.write("bin/turns", samples.claude_stream().replace(b'"success"', b'"error_max_turns"'))
    project.write("bin/login", samples.lines([{"type": "system", "subtype": "init"}, no_login]))
    table = {
        "exit137": (agent_job(REPLAY="good", ENDING="137"), "passed", ""),
        "killed": (agent_job(REPLAY="good", ENDING="kill"), "passed", ""),
        "never-said-done": (agent_job(REPLAY="session", ENDING="kill"), "inconclusive", "SIGKILL"),
        "exit1": (agent_job(REPLAY="good", ENDING="1"), "failed", "exit code 1"),
        "cut": (agent_job(REPLAY="cut"), "inconclusive", "unfinished"),
        "cut137": (agent_job(REPLAY="cut", ENDING="137"), "inconclusive", "unfinished"),
        "forbidden": (agent_job(REPLAY="forbidden"), "failed", "1 assertion failed"),
        "turns": (agent_job(REPLAY="turns"), "failed", "the agent failed"),
        "login": (agent_job(REPLAY="login", ENDING="1"), "error", "ANTHROPIC_API_KEY"),
        "login-stderr": (agent_job(STDERR="Error: Authentication required.", ENDING="1"), "error", "not logged in"),
        "silent": (agent_job(), "error", "transcript is empty"),
        "hang": (agent_job({"timeout": "3s"}, REPLAY="good", ENDING="hang"), "inconclusive", "timed out"),
        "absent": (agent_job({"agent": {"vendor": "codex", "prompt": "Go.", "bin": "no-such"}}), "error", "no-such"),
        "graded": (agent_job({"check": ["false"]}, REPLAY="good"), "failed", "check"),
    }
    define(project, {name: row[0] for name, row in table.items()})
    run = project.run("-j", "3", expect=1)
    assert_outcomes(run, {name: row[1:] for name, row in table.items()})
    red = {case.name for case in read_cases(run.folder / "junit.xml") if case.status in ("failed", "error")}
    assert {"main/exit1", "main/turns", "main/hang"} <= red


def test_a_server_that_failed_to_start_makes_the_job_an_error(project):
    init = {"type": "system", "subtype": "init", "mcp_servers": [{"name": "notes", "status": "failed"}]}
    project.write("bin/dead", samples.lines([init]) + samples.claude_stream())
    project.write("bin/codex", samples.codex())
    project.write("bin/gemini", samples.gemini())
    warning = '12:00Z  WARN codex_mcp::rmcp_client: MCP server startup failed server_name="notes" error=Broken pipe'
    refusal = "Error: thread/start failed: required MCP servers failed to initialize: notes: connection closed"
    hint = "[INFO] MCP issues detected. Run /mcp list for status."
    failed = ("error", "the MCP server notes failed to start")
    table = {
        "claude": (agent_job(REPLAY="dead"), *failed),
        "codex": (agent_job(REPLAY="codex", STDERR=warning + "\nmuch more" * 8_000), *failed),
        "codex-required": (agent_job(STDERR=refusal, ENDING="1"), *failed),
        "gemini": (agent_job(REPLAY="gemini", STDERR=hint), "error", "a fault of an MCP server"),
        "recorded": ({"assertions": {"path": "rules.yaml", "transcript": "bin/dead"}}, "error", "could not be checked"),
        "healthy": (agent_job(REPLAY="codex", STDERR="MCP server notes is ready"), "passed", ""),
    }
    define(project, {name: row[0] for name, row in table.items()})
    assert_outcomes(project.run(expect=1), {name: row[1:] for name, row in table.items()})
    assert failed[1] in project.lanes("assert", "rules.yaml", "--transcript", "bin/dead", expect=1).stdout


def test_a_script_that_starts_claude_code_makes_it_wait_for_its_servers(project):
    job = {"run": "echo $MCP_CONNECTION_NONBLOCKING $MCP_CONNECT_TIMEOUT_MS >&2; cat bin/good"}
    define(project, {"script": job | {"assertions": "rules.yaml", "env": {"MCP_CONNECT_TIMEOUT_MS": "7"}}})
    assert "0 7\n" in project.run(expect=0).log("main/script")


def test_assertions_may_be_a_list_of_paths(project):
    project.write("more/a.yaml", "trajectory: [{type: absence, tools: [find]}]")
    define(project, {"both": {"run": "cat bin/good", "assertions": ["rules.yaml", "more"]}})
    tests = project.run(expect=1).job("main/both")["tests"]
    assert (tests["passed"], tests["failed"]) == (1, 1)


def test_where_a_transcript_comes_from(project):
    project.write("inline.yaml", "trace: [{tool: find}, {tool: apply_edit}]\n" + RULES)
    project.write("skipped.yaml", "skip: true\n" + RULES)
    project.write("broken.yaml", "trajectroy: []")
    project.write("old.jsonl", samples.codex())
    from_file = {"path": "rules.yaml", "transcript": "old.jsonl"}
    table = {
        "inline": ({"assertions": "inline.yaml"}, "passed", ""),
        "recorded": ({"assertions": from_file}, "passed", ""),
        "missing": ({"assertions": from_file | {"transcript": "none"}}, "error", "could not be checked"),
        "printed": ({"run": "cat bin/good; echo noise >&2", "assertions": "rules.yaml"}, "passed", ""),
        "written": ({"run": "cp bin/good new", "assertions": from_file | {"transcript": "new"}}, "passed", ""),
        "stale": ({"run": ["true"], "assertions": from_file}, "error", "wrote no"),
        "inline-is-no-proof": ({"run": ["true"], "assertions": "inline.yaml"}, "error", "empty"),
        "all-skipped": ({"assertions": "skipped.yaml"}, "error", "skipped"),
        "unchecked": ({"run": "cat bin/good", "assertions": "skipped.yaml"}, "error", "nothing would check"),
        "broken": ({"run": "touch spent", "assertions": "broken.yaml"}, "error", "broken.yaml:1"),
        "nowhere": ({"assertions": "nowhere"}, "error", "nowhere"),
    }
    define(project, {name: row[0] for name, row in table.items()})
    assert_outcomes(project.run(expect=1), {name: row[1:] for name, row in table.items()})
    assert not (project / "spent").exists()


def test_a_retry_keeps_the_first_transcript_and_the_rules_as_they_were(project):
    project.write("bin/bad", samples.claude_stream([("rm", {}, True)]))
    script = "if [ $LANES_ATTEMPT = 1 ]; then cat bin/bad; echo 'skip: true' > rules.yaml; else cat bin/good; fi"
    define(project, {"a": {"run": script, "assertions": "rules.yaml", "retries": 1}})
    run = project.run(expect=0)
    assert (run.outcomes, run.result["tests"]["flaky"]) == ({"main/a": "flaky"}, 1)
    assert (run.job_folder("main/a") / "attempts/1/transcript.ndjson").read_bytes() == (
        project / "bin/bad"
    ).read_bytes()
    assert (run.job_folder("main/a") / "transcript.ndjson").read_bytes() == samples.claude_stream()


def test_without_hiding_a_sandbox_job_fails_when_its_transcript_names_the_checkout(project):
    project.write("bin/nosy", samples.claude_stream([*samples.CALLS, ("read", {"path": str(project / "key")}, True)]))
    sandbox = {"workspace": "sandbox", "tools": ["bin"]}
    define(project, {"nosy": agent_job(sandbox, REPLAY="nosy")})
    run = project.run(expect=1, env={"LANES_NO_HIDING": "1"})
    assert_outcomes(run, {"nosy": ("failed", str(project / "key"))})
    define(project, {"masked": agent_job(sandbox | {"secrets": ["ACCOUNT"]}, REPLAY="nosy")})
    run = project.run(expect=1, env={"ACCOUNT": project.root.parent.name, "LANES_NO_HIDING": "1"})
    assert_outcomes(run, {"masked": ("failed", "left its sandbox")})


def test_a_tool_that_has_read_the_hidden_checkout_from_outside_fails_the_job(project):
    jobs = {}
    for name, succeeded in (("served", True), ("refused", False)):
        call = ("mcp__files__read", {"path": str(project / "key")}, succeeded)
        project.write(f"bin/{name}", samples.claude_stream([*samples.CALLS, call]))
        jobs[name] = agent_job({"workspace": "sandbox", "tools": ["bin"]}, REPLAY=name)
    define(project, jobs)
    run = project.run(expect=1)
    assert_outcomes(run, {"served": ("failed", str(project / "key"))})
    if run.job("main/refused")["confinement"] == "hidden":
        assert_outcomes(run, {"refused": ("passed", "")})


def test_the_checkout_is_the_whole_repository_of_a_project_in_a_subfolder(project):
    project.write("evals/rules.yaml", RULES)
    project.write("evals/nosy", samples.claude_stream([*samples.CALLS, ("read", {"path": str(project / "key")}, True)]))
    job = {"run": ["cat", "nosy"], "files": ["nosy"], "workspace": "sandbox", "assertions": "rules.yaml"}
    project.write("evals/lanes.yaml", json.dumps({"lanes": {"main": {"jobs": {"nosy": job}}}}))
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    assert "it left its sandbox" in project.lanes("-C", "evals", "run", expect=1, env={"LANES_NO_HIDING": "1"}).stdout


def test_the_junit_of_a_graded_command_counts_too(project):
    def job(junit):
        return {"run": f"cat bin/good; echo '{junit}' > $LANES_JUNIT", "assertions": "rules.yaml"}

    table = {
        "green": (job('<testsuite><testcase name="a"/></testsuite>'), "passed", ""),
        "red": (job('<testsuite><testcase name="a"><failure/></testcase></testsuite>'), "failed", "1 test failed"),
        "cut": (job("<testsuite><testca"), "error", "$LANES_JUNIT"),
    }
    define(project, {name: row[0] for name, row in table.items()})
    run = project.run(expect=1)
    assert_outcomes(run, {name: row[1:] for name, row in table.items()})
    assert [run.job(f"main/{name}")["tests"]["passed"] for name in table] == [2, 1, 1]


def test_a_secret_is_masked_in_every_form_of_the_transcript_and_hides_nothing_from_a_rule(project):
    secret = "sk-4e1d9a7b33c05f28"
    project.write("bin/leak", samples.gemini([("rm", {"key": secret}, True)]))
    project.write("no-key.yaml", "trajectory: [{type: args_absent, args: {key: '^sk-'}, match: regex}]")
    project.write("key.yaml", "trajectory: [{type: args_contain, tool: rm, args: {key: '^sk-'}, match: regex}]")
    jobs = {
        "a": agent_job(REPLAY="leak"),
        "printed": {"run": "cat bin/leak", "assertions": "no-key.yaml"},
        "recorded": {"assertions": {"path": "no-key.yaml", "transcript": "bin/leak"}},
        "wanted": {"run": "cat bin/leak", "assertions": "key.yaml", "check": '! grep -rq "$API" "$TMPDIR/.."'},
    }
    define(project, {name: job | {"secrets": ["API"]} for name, job in jobs.items()})
    run = project.run(expect=1, env={"API": secret})
    broken = ("failed", "1 assertion failed")
    assert_outcomes(run, {"printed": broken, "recorded": broken, "wanted": ("passed", "")})
    assert '{"key":"***"}' in run.job("main/a")["failures"][0]["details"]
    assert not [path for path in run.folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def test_live_checks_get_the_jobs_environment(project):
    project.write("live/a.yaml", "assert: {tool: env, args: {name: WORD}, expect: {equals: hi}}")
    project.write("live/b.yaml", "skip_unless_env: WORD\nassert_logging: {tool: work, expect: {min_messages: 2}}")
    define(project, {"live": {"assertions": {"path": "live", "server": server()}, "env": {"WORD": "hi"}}})
    run = project.run(expect=1)
    assert_outcomes(run, {"live": ("failed", "1 assertion failed")})
    assert run.job("main/live")["tests"]["passed"] == 1


def test_a_message_that_is_cut_inside_a_secret_of_several_words_shows_none_of_it(project):
    project.write("a.yaml", "assert: {tool: env, args: {name: PHRASE}, expect: {equals: other}}")
    define(project, {"live": {"assertions": {"path": "a.yaml", "server": server()}, "secrets": ["PHRASE"]}})
    run = project.run(expect=1, env={"PHRASE": " ".join(f"horse{number}" for number in range(40))})
    assert not [path for path in run.folder.rglob("*") if path.is_file() and b"horse1" in path.read_bytes()]


def test_lanes_assert_shows_no_part_of_an_inherited_credential(project):
    project.write("reply.yaml", "assert: {tool: env, args: {name: MY_PASSWORD}, expect: {equals: other}}")
    noisy = ["sh", "-c", 'for n in $(seq 99); do echo "$MY_PASSWORD" >&2; done']
    env = {"MY_PASSWORD": " ".join(f"horse{number}" for number in range(40))}
    for command in (server(), shlex.join(noisy)):
        assert "horse" not in project.lanes("assert", "reply.yaml", "--server", command, env=env, expect=1).output


def test_the_jobs_time_limit_ends_its_live_checks(project):
    project.write("a.yaml", "timeout: 9m\nassert: {tool: echo, expect: {not_error: true}}")
    define(project, {"hang": {"assertions": {"path": "a.yaml", "server": server("hang")}, "timeout": "1s"}})
    assert_outcomes(project.run(expect=3), {"hang": ("inconclusive", "timed out")})


def test_a_stop_ends_the_server_of_a_live_check(project):
    project.write("a.yaml", "timeout: 9m\nassert: {tool: echo, expect: {not_error: true}}")
    define(project, {"hang": {"assertions": {"path": "a.yaml", "server": server("hang")}}})
    command = project.start("run")
    pids = project.wait_for("hang.pids").split()
    command.signal(signal.SIGTERM)
    command.wait()
    assert not any(map(is_running, pids))
