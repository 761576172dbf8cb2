"""Each way in which mcp-assert passes a check that it never made."""

import pytest

from tests.support import Project
from tests.trajectory import samples
from tests.trajectory.suite import graded, server

NO_EDIT = "trajectory: [{type: absence, tools: [apply_edit]}]"
BAB = "trace: [{tool: b, args: {n: 1}}, {tool: a}, {tool: b, args: {n: 2}}]"
ROWS = {
    "agent_transcript": (f"audit_log: run.jsonl, {NO_EDIT}", "failed", "call 2"),
    "unreadable_transcript": (f"audit_log: notes.txt, {NO_EDIT}", "error", "notes.txt: not a transcript"),
    "no_trace": (NO_EDIT, "error", "no calls to check"),
    "prefixed_name": (f"trace: [{{tool: mcp__lsp__apply_edit}}], {NO_EDIT}", "failed", "forbidden"),
    "early_call": (f"{BAB}, trajectory: [{{type: order, tools: [a, b]}}]", "failed", "came before any call of a"),
    "loose_order": (f"{BAB}, trajectory: [{{type: order, tools: [a, b], loose: true}}]", "passed", ""),
    "right_later_call": (f"{BAB}, trajectory: [{{type: args_contain, tool: b, args: {{n: 2}}}}]", "passed", ""),
    "wrong_later_call": (
        f"{BAB}, trajectory: [{{type: args_contain, tool: b, args: {{n: 1}}, calls: all}}]",
        "failed",
        "call 3",
    ),
    "unknown_key": ("assert: {tool: echo, expect: {error: true}}", "error", "Did you mean 'is_error'?"),
    "tool_for_tools": (f"{BAB}, trajectory: [{{type: absence, tool: a}}]", "error", "Did you mean 'tools'?"),
    "failed_setup": (
        "setup: [{tool: echo}, {tool: fail}], assert: {tool: echo, expect: {not_error: true}}",
        "failed",
        "setup step 2 (fail)",
    ),
    "a/b/c/deep_file": (f"trace: [{{tool: apply_edit}}], {NO_EDIT}", "failed", "forbidden"),
    "is_error_false": ("assert: {tool: fail, expect: {is_error: false}}", "failed", "the result is an error"),
    "uncaptured_progress": ("assert: {tool: echo, expect: {min_progress: 1}}", "error", "capture_progress"),
    "bare_timeout": ("timeout: 30, assert: {tool: echo, expect: {not_error: true}}", "error", "with a unit"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("silent"))
    project.write("run.jsonl", samples.cursor())
    project.write("notes.txt", "I called apply_edit.")
    yield graded(project, {name: row[0] for name, row in ROWS.items()}, "--server", server(), expect=1)
    project.close()


@pytest.mark.parametrize("name", ROWS)
def test_it_is_checked_or_refused(results, name):
    case, (_, status, words) = results[name.rpartition("/")[2]], ROWS[name]
    assert case.status == status
    assert words in case.message
