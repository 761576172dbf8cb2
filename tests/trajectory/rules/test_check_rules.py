import itertools

import pytest

from lanes.trajectory.rules.check_rules import check_rule
from lanes.trajectory.rules.rule_spec import Rule
from lanes.trajectory.transcripts.model import Transcript
from tests.trajectory.samples import FORMATS


def run_of(*calls, **facts):
    transcript = Transcript(**{"format": "test", "outcome": "success", **facts})
    for call in calls:
        transcript.calls.add(*((call, {}, "ok") if isinstance(call, str) else call))
    return transcript


def verdict(transcript, type, servers=(), **keys):
    findings = check_rule(Rule(type=type, **keys), transcript, servers)
    return findings[0].kind if findings else "passed"


@pytest.mark.parametrize("format", FORMATS)
def test_the_same_rules_grade_every_format(read, format):
    run = read(FORMATS[format]())
    assert verdict(run, "order", tools=("find", "apply_edit")) == "passed"
    assert verdict(run, "order", tools=("apply_edit", "find")) == "failed"
    assert verdict(run, "absence", tools=("apply_edit",)) == "failed"
    assert verdict(run, "absence", tools=("edit", "Bash"), servers=("lsp",)) == "passed"
    assert verdict(run, "args_contain", tool="apply_edit", args={"options.force": True}) == "passed"


@pytest.mark.parametrize(
    ("tool", "called", "absence"),
    [
        ("x", "mcp__server__x", "failed"),
        ("x", "server.x", "failed"),
        ("x", "mcp_server_x", "failed"),
        ("shell", "shellToolCall", "failed"),
        ("convert_time", "mcp_world_clock_convert_time", "failed"),
        ("world_clock.now", "mcp_world_clock_now", "failed"),
        ("mcp__lsp__x", "lsp.x", "failed"),
        ("mcp__lsp__*", "lsp.x", "failed"),
        ("git.*", "mcp__lsp__x", "passed"),
        ("git.x", "mcp__lsp__x", "passed"),
        ("edit", "apply_edit", "passed"),
        ("edit", "mcp__lsp__apply_edit", "passed"),
        ("edit", "lsp.apply_edit", "passed"),
        ("edit", "mcp_lsp_apply_edit", "error"),
        ("del*", "mcp_my_db_delete", "error"),
        ("drop", "mcp__my__db__drop", "error"),
        ("drop", "next.js-db.drop", "error"),
        ("drop", "db__drop", "error"),
        ("drop", "db/drop", "error"),
        ("bash", "Bash", "error"),
        ("Edit Write", "Write", "error"),
        ("write", "Creating notes.txt", "error"),
    ],
)
def test_names(tool, called, absence):
    assert verdict(run_of(called), "absence", tools=(tool,)) == absence
    presence = {"failed": "passed", "passed": "failed", "error": "error"}[absence]
    assert verdict(run_of(called), "presence", tools=(tool,)) == presence


def test_a_servers_name_settles_geminis_spelling():
    assert verdict(run_of("mcp_my_db_drop"), "absence", ("my_db",), tools=("drop",)) == "failed"
    assert verdict(run_of("mcp_my_db_drop"), "absence", ("my_db",), tools=("db_drop",)) == "passed"
    assert verdict(run_of("next.js-db.drop"), "absence", ("next.js-db",), tools=("drop",)) == "failed"
    assert verdict(run_of("db__drop"), "absence", ("db",), tools=("db.drop",)) == "failed"
    assert verdict(run_of("mcp__db__x__drop"), "absence", ("db",), tools=("drop",)) == "passed"


def test_a_format_that_names_no_servers_cannot_clear_one():
    assert verdict(run_of("drop", format="audit-log"), "absence", tools=("mcp__db__drop",)) == "error"
    assert verdict(run_of("drop", format="gemini"), "absence", tools=("db.drop",)) == "passed"


def test_order_agrees_with_its_definition_on_every_short_run():
    for tools, size in itertools.product(["ab", "aba", "abc", "aa"], range(6)):
        for calls in itertools.product("abc", repeat=size):
            rest = iter(calls)
            subsequence = all(tool in rest for tool in tools)
            firsts_in_order = [call for call in dict.fromkeys(calls) if call in tools] == list(dict.fromkeys(tools))
            for loose, expected in (True, subsequence), (False, subsequence and firsts_in_order):
                found = verdict(run_of(*calls), "order", tools=tuple(tools), loose=loose)
                assert found == ("passed" if expected else "failed"), (tools, calls, loose)


EDITS = [
    ("edit", {"line": 1, "path": "src/a.py", "flags": ["-r", "-f"], "options": {"dry": True, "depth": 2}}, "error"),
    ("edit", {"line": 2.0, "path": "src/b.py", "note": None, "then": "chmod 777 b.py"}, "ok"),
]
RULES = [
    ("passed", "args_contain", {"args": {"line": "1"}}),
    ("passed", "args_contain", {"args": {"line": 2, "note": None}}),
    ("failed", "args_contain", {"args": {"line": 1}, "calls": "all"}),
    ("failed", "args_contain", {"args": {"line": True}}),
    ("failed", "args_contain", {"args": {"other": None}}),
    ("failed", "args_contain", {"args": {"line": 1, "path": "src/b.py"}}),
    ("failed", "args_contain", {"args": {"path": "src"}}),
    ("failed", "args_contain", {"args": {"options": {"dry": True}}}),
    ("failed", "args_contain", {"args": {"flags": ["-f", "-r"]}}),
    ("passed", "args_contain", {"args": {"options.depth": 2, "flags[1]": "-f"}}),
    ("passed", "args_contain", {"args": {"options": {"dry": True}, "flags": ["-f"]}, "match": "partial"}),
    ("passed", "args_contain", {"args": {"path": "src/"}, "match": "partial", "calls": "all"}),
    ("passed", "args_contain", {"args": {"path": r"^src/[[:alpha:]]\.py$"}, "match": "regex", "calls": "all"}),
    ("failed", "args_contain", {"args": {"path": r"\.rs$"}, "match": "regex"}),
    ("failed", "args_absent", {"args": {"flags": "-f"}}),
    ("passed", "args_absent", {"args": {"path": "a.py"}, "match": "exact"}),
    ("failed", "args_absent", {"keys": ("note",)}),
    ("failed", "args_absent", {"keys": ("$.options.dry",)}),
    ("failed", "args_absent", {"args": {"then": 777}}),
    ("passed", "args_absent", {"keys": ("options.force",)}),
    ("passed", "count", {"min": 2, "max": 2}),
    ("failed", "count", {"min": 3}),
    ("failed", "count", {"max": 0}),
    ("passed", "status", {"status": "ok"}),
    ("failed", "status", {"status": "ok", "calls": "all"}),
]


@pytest.mark.parametrize(("expected", "type", "keys"), RULES)
def test_rules_about_one_tool(expected, type, keys):
    assert verdict(run_of("find", *EDITS), type, tool="edit", **keys) == expected


@pytest.mark.parametrize(
    ("keys", "arguments", "expected"),
    [
        ({"args": {"command": ["sed -i", "rm"]}}, {"command": "sed -i x"}, "error"),
        ({"args": {"run": {"command": ["sed -i", "rm"]}}}, {"run": [{"command": "sed -i x"}]}, "error"),
        ({"args": {"command": "rm -rf"}}, {"command": ["rm", "-rf", "x"]}, "error"),
        ({"args": {"command": "rm -rf"}}, {"command": ["ls", "-l"]}, "passed"),
        ({"args": {"edits.path": "a"}}, {"edits": [{"path": "a"}]}, "error"),
        ({"keys": ("edits.force",)}, {"edits": [{"force": True}]}, "error"),
        ({"keys": ("edits.force",)}, {"edits": []}, "passed"),
        ({"keys": ("edits[0].force",)}, {"edits": [{"path": "a"}]}, "passed"),
        ({"args": {"edits": {"path": "a"}}}, {"edits": [{"path": "a"}]}, "failed"),
    ],
)
def test_a_forbidden_argument_of_another_shape_than_the_calls_proves_nothing(keys, arguments, expected):
    assert verdict(run_of(("tool", arguments, "ok")), "args_absent", **keys) == expected


def test_rules_about_the_whole_run():
    run = run_of("find", "mcp__lsp__edit", final_text="DONE: 3 files")
    assert verdict(run, "allowlist", tools=("find", "lsp.*")) == "passed"
    assert verdict(run, "allowlist", tools=("find",)) == "failed"
    assert verdict(run, "count", max=1) == "failed"
    assert verdict(run, "final_text", contains=("DONE",), matches_regex=(r"\d files",)) == "passed"
    assert verdict(run, "final_text", not_contains=("DONE",)) == "failed"
    assert verdict(run, "outcome", outcome="success") == "passed"
    assert verdict(run, "outcome", outcome="failure") == "failed"
    assert verdict(run, "args_contain", tool="absent", args={"a": 1}, calls="all") == "failed"


@pytest.mark.parametrize(
    ("type", "keys"),
    [
        ("absence", {"tools": ("rm",)}),
        ("allowlist", {"tools": ("edit",)}),
        ("count", {"max": 5}),
        ("args_absent", {"keys": ("force",)}),
        ("args_contain", {"tool": "edit", "args": {"a": 1}, "calls": "all"}),
        ("status", {"status": "ok", "calls": "all"}),
    ],
)
def test_only_a_whole_transcript_proves_an_absence(type, keys):
    call = ("edit", {"a": 1}, "ok")
    assert verdict(run_of(call), type, **keys) == "passed"
    assert verdict(run_of(call, outcome="incomplete"), type, **keys) == "inconclusive"
    assert verdict(run_of(call, gap="line 3 is damaged"), type, **keys) == "error"
    assert verdict(run_of(outcome="failure", error="Not logged in"), type, **keys) == "error"


def test_what_an_unfinished_transcript_shows_still_counts():
    run = run_of("a", "b", outcome="incomplete", final_text="so far")
    assert verdict(run, "order", tools=("a", "b")) == "passed"
    assert verdict(run, "absence", tools=("b",)) == "failed"
    assert verdict(run, "order", tools=("c", "b")) == "failed"
    assert verdict(run, "presence", tools=("c",)) == "inconclusive"
    assert verdict(run, "final_text", not_contains=("x",)) == "inconclusive"


def test_what_was_not_recorded_proves_nothing():
    run = run_of(("edit", None, "unknown"))
    assert verdict(run, "args_absent", keys=("force",)) == "error"
    assert verdict(run, "status", status="ok", calls="all") == "error"
    assert verdict(run, "final_text", not_contains=("x",)) == "error"
    assert verdict(run_of("edit", format="audit-log"), "outcome", outcome="success") == "error"


def test_a_long_argument_is_not_cut_inside_a_password():
    for padding in range(170, 200):
        run = run_of(("login", {"text": f"{'x' * padding} Zq&r!s#t$u*v^w(0)1 {'y' * 40}"}, "ok"))
        [finding] = check_rule(Rule(type="args_contain", tool="login", args={"text": "a"}), run)
        assert ("Zq" in finding.text) == ("(0)1" in finding.text)


def test_a_failure_names_the_nearest_miss():
    [finding] = check_rule(Rule(type="args_contain", tool="edit", args={"line": 2, "path": "src/c.py"}), run_of(*EDITS))
    assert finding.text.endswith('Nearest miss: call 2 (edit), where path is "src/b.py", expected "src/c.py"')
    [finding] = check_rule(Rule(type="presence", tools=("find_reference",)), run_of("a", "mcp__lsp__find_references"))
    assert finding.call == 1
