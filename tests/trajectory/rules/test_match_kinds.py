import pytest

from lanes.trajectory.rules.check_rules import check_rule
from lanes.trajectory.rules.rule_spec import Rule, check_tool_kinds
from lanes.trajectory.tool_kinds import KINDS, kind_of
from tests.trajectory.rules.test_check_rules import run_of
from tests.trajectory.samples import acp_update, lines

PATCH = "*** Begin Patch\n*** Update File: src/a.py\n@@\n-a\n+b\n*** Add File: docs/b.md\n+b\n*** End Patch"


def verdict(transcript, type, tool_kinds=None, servers=(), **keys):
    findings = check_rule(Rule(type=type, **keys), transcript, servers, tool_kinds)
    return findings[0].kind if findings else "passed"


def call_of(name, arguments, format="claude-stream"):
    return run_of((name, arguments, "ok"), format=format)


def acp_run(read, *updates, agent="some-agent", servers=()):
    start = [
        {"id": 0, "result": {"protocolVersion": 1, "agentInfo": {"name": agent}}},
        {"id": 1, "method": "session/new", "params": {"mcpServers": [{"name": name} for name in servers]}},
    ]
    first, *later = updates
    calls = [acp_update("tool_call", toolCallId="a", **first)]
    calls += [acp_update("tool_call_update", toolCallId="a", **update) for update in later]
    return read(lines([*start, *calls, {"id": 2, "result": {"stopReason": "end_turn"}}]))


@pytest.mark.parametrize(
    ("format", "name", "kind"),
    [
        ("claude-stream", "PowerShell", "shell"),
        ("claude-stream", "NotebookEdit", "write"),
        ("claude-stream", "TodoWrite", "other"),
        ("claude-stream", "mcp__box__run_shell_command", "other"),
        ("codex", "write_stdin", "shell"),
        ("codex", "web_search", "web"),
        ("codex", "notes.read_note", "other"),
        ("gemini", "invoke_agent", "subagent"),
        ("gemini", "grep_search", "file_search"),
        ("gemini", "mcp_notes_replace", "other"),
        ("cursor", "deleteToolCall", "write"),
        ("otel", "read_file", "read"),
        ("openai-chat", "execute_bash", "shell"),
        ("audit-log", "write_file", "other"),
    ],
)
def test_a_call_matches_its_own_kind_and_no_other(format, name, kind):
    run = call_of(name, {"command": "ls", "path": "a"}, format)
    assert kind_of(run, 0) == kind
    for named in KINDS:
        assert verdict(run, "absence", tools=(named,)) == ("failed" if named == kind else "passed")
        assert verdict(run, "presence", tools=(named,)) == ("passed" if named == kind else "failed")
        assert verdict(run, "allowlist", tools=(named,)) == ("passed" if named == kind else "failed")


@pytest.mark.parametrize(("format", "name"), [("claude-stream", "Zsh"), ("openai-chat", "container.exec")])
def test_an_unknown_tool_proves_nothing_until_the_file_gives_its_kind(format, name):
    run = call_of(name, {"command": "sed -i x"}, format)
    assert kind_of(run, 0) is None
    assert verdict(run, "absence", tools=("shell",)) == "error"
    assert verdict(run, "count", tool="shell", max=0) == "error"
    assert verdict(run, "args_absent", tool="shell", args={"command": "sed"}) == "error"
    assert verdict(run, "allowlist", tools=KINDS) == "failed"
    assert verdict(run, "absence", {"other": (name,)}, tools=("shell",)) == "passed"
    assert verdict(run, "args_absent", {"other": ("*",), "shell": (name,)}, tool="shell", keys=("command",)) == "failed"


def test_a_file_cannot_clear_a_known_tool():
    assert verdict(run_of("Bash"), "absence", {"other": ("*",)}, tools=("shell",)) == "failed"
    with pytest.raises(ValueError, match=r"'shel' in 'tool_kinds' is not a kind of tool.*shell"):
        check_tool_kinds({"shel": ("run",)})


def test_a_rule_about_an_mcp_tool_is_not_satisfied_by_the_kind_of_the_same_name(read):
    assert verdict(run_of("mcp__files__write"), "presence", tools=("write",)) == "passed"
    assert verdict(run_of("mcp__files__write", "Edit"), "allowlist", tools=("write",)) == "failed"
    init = {"type": "system", "subtype": "init", "tools": ["Edit", "mcp__files__write"]}
    edit = {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "a", "name": "Edit", "input": {}}]}}
    run = read(lines([init, edit, {"type": "result", "subtype": "success"}]))
    assert verdict(run, "presence", tools=("write",)) == "error"
    assert verdict(run, "absence", tools=("write",)) == "error"
    assert verdict(run, "presence", {"write": ("files.write",)}, tools=("write",)) == "passed"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Bash", {"command": "sed -i 's/a/b/' x"}),
        ("shell", {"command": "/bin/bash -lc 'sed -i '\"'s/a/b/'\"' x'"}),
        ("shell", {"command": ["bash", "-lc", "sed -i 's/a/b/' x"]}),
        ("exec_command", {"cmd": "sed -i 's/a/b/' x"}),
        ("write_stdin", {"session_id": 1, "chars": "sed -i 's/a/b/' x"}),
        ("bash_command", {"keystrokes": "sed -i 's/a/b/' x"}),
    ],
)
def test_every_shell_tool_has_a_command(name, arguments):
    run = call_of(name, arguments)
    assert verdict(run, "args_absent", tool="shell", args={"command": "sed -i 's"}) == "failed"
    assert verdict(run, "args_absent", tool="shell", args={"command": "rm"}) == "passed"
    assert verdict(run, "args_contain", tool="shell", args={"command": "sed -i 's/a/b/' x"}) == "passed"
    assert verdict(run, "args_contain", tool="shell", args=arguments) == "passed"


@pytest.mark.parametrize("arguments", [{"line": "sed -i x"}, None, "sed -i x"])
def test_a_command_that_is_not_shown_is_not_absent(arguments):
    assert verdict(call_of("Bash", arguments), "args_absent", tool="shell", args={"command": "sed -i"}) == "error"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("apply_patch", PATCH),
        ("apply_patch", {"input": PATCH}),
        ("file_change", {"changes": [{"path": "src/a.py"}, {"path": "docs/b.md"}]}),
        ("file_change", {"changes": {"src/a.py": {"move_path": "docs/b.md"}}}),
    ],
)
def test_each_file_of_a_patch_is_a_path(name, arguments):
    run = call_of(name, arguments)
    assert verdict(run, "args_contain", tool="write", args={"path": "docs/b.md"}) == "passed"
    assert verdict(run, "args_contain", tool="write", args={"path": "src/"}, match="partial", calls="all") == "failed"
    assert verdict(run, "args_absent", tool="write", args={"path": "docs/"}) == "failed"
    assert verdict(run, "args_absent", tool="write", args={"path": "tests/"}) == "passed"


@pytest.mark.parametrize(
    ("name", "arguments", "loaded"),
    [
        ("Skill", {"skill": "rename"}, "passed"),
        ("activate_skill", {"name": "rename"}, "passed"),
        ("Read", {"file_path": "/h/.claude/skills/rename/SKILL.md"}, "passed"),
        ("shell", {"command": "bash -lc 'pwd && sed -n 1,200p /h/.agents/skills/rename/SKILL.md'"}, "passed"),
        ("shell", {"command": "cat /h/.agents/skills/other/SKILL.md"}, "failed"),
        ("shell", {"command": "ls /h/.agents/skills"}, "failed"),
        ("shell", {"command": "echo /h/.agents/skills/rename/SKILL.md"}, "error"),
        ("shell", {"command": "cd /h/.agents/skills/rename; cat SKILL.md"}, "error"),
        ("shell", {"command": "wc -l skills/rename/SKILL.md && cat skills/rename/SKILL.md"}, "passed"),
        ("shell", {"command": "cat skills/other/SKILL.md; grep . skills/rename/SKILL.md"}, "error"),
        ("shell", {"command": "name=rename; cat skills/$name/SKILL.md"}, "error"),
        ("shell", {"command": "cat /h/.agents/skills/rename/*.md"}, "error"),
        ("shell", {"command": "ls /h/.agents/skills/*"}, "failed"),
        ("shell", {"command": "cat src/skills/*.py"}, "failed"),
    ],
)
def test_a_skill_is_loaded_by_its_tool_or_by_reading_its_file(name, arguments, loaded):
    run = call_of(name, arguments)
    assert verdict(run, "args_contain", tool="skill", args={"name": "rename"}) == loaded
    assert (verdict(run, "allowlist", tools=("skill",)) == "passed") == ("skill" in name.lower())


@pytest.mark.parametrize(
    ("update", "kind"),
    [
        ({"title": "Running the tests", "kind": "execute"}, "shell"),
        ({"title": "TodoWrite", "kind": "execute"}, "shell"),
        ({"title": "mcp__notes__read", "kind": "execute"}, "shell"),
        ({"title": "notes/run", "kind": "execute"}, "shell"),
        ({"title": "Read a.py", "kind": "read", "rawInput": {"command": ["cat", "a.py"]}}, "shell"),
        ({"title": "Shell: ls"}, "shell"),
        ({"title": "Removing a.py", "kind": "delete"}, "write"),
        ({"title": 'Searching the web for: "a"', "kind": "search"}, "web"),
        ({"title": "Find a", "kind": "search", "rawInput": {"pattern": "a"}}, "file_search"),
        ({"title": "a", "kind": "search"}, None),
        ({"title": "Explore", "kind": "think", "_meta": {"claudeCode": {"toolName": "Task"}}}, "subagent"),
        ({"title": "Update the plan", "kind": "think"}, "other"),
        ({"title": "Doing something", "kind": "other"}, None),
    ],
)
def test_an_acp_call_has_the_kind_that_the_agent_states(read, update, kind):
    assert kind_of(acp_run(read, update, servers=["notes"]), 0) == kind


def test_an_acp_calls_prose_title_leaves_no_doubt_about_its_kind(read):
    run = acp_run(read, {"title": "Creating a.py"}, {"kind": "edit", "locations": [{"path": "/w/a.py"}]})
    assert verdict(run, "absence", tools=("shell", "web", "notes.delete")) == "passed"
    assert verdict(run, "absence", tools=("Write",)) == "error"
    assert verdict(run, "args_absent", tool="write", args={"path": "a.py"}) == "failed"
    assert verdict(run, "args_absent", tool="write", args={"path": "a.py", "text": "x"}) == "error"
    assert kind_of(acp_run(read, {"title": "Read file 'a'", "kind": "read"}, agent="codex-acp"), 0) == "shell"


@pytest.mark.parametrize(
    "update",
    [
        {"title": "mcp.notes.find", "kind": "execute", "rawInput": {"server": "notes", "tool": "find"}},
        {"title": "find (notes MCP Server)", "kind": "other"},
        {"title": "Calling a tool", "_meta": {"tool_name": "notes_find"}},
        {"title": "notes/find"},
    ],
)
def test_an_acp_call_of_an_mcp_tool_gets_that_tools_name(read, update):
    run = acp_run(read, update, servers=["notes"])
    assert verdict(run, "presence", tools=("notes.find",)) == "passed"
    assert verdict(run, "absence", tools=KINDS) == "passed"
