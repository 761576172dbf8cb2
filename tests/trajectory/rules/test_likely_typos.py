import pytest

from lanes.trajectory.rules.check_rules import check_rule
from lanes.trajectory.rules.rule_spec import Rule
from lanes.trajectory.transcripts.model import Transcript

OFFERED = {"Bash", "mcp__lsp__apply_edit", "mcp__notes__read_note", "mcp__notes__read_notes"}


@pytest.mark.parametrize(
    ("forbidden", "offered", "intended"),
    [
        ("shel", set(), "shell"),
        ("lsp.apply_edits", OFFERED, "lsp.apply_edit"),
        ("lps.apply_edit", OFFERED, "lsp.apply_edit"),
        ("aply_edit", OFFERED, "apply_edit"),
        ("read_notes", OFFERED, None),
        ("read_notes", set(), None),
        ("writes", OFFERED, None),
        ("run_shell_command", OFFERED, None),
    ],
)
def test_a_misspelt_name_does_not_prove_an_absence(forbidden, offered, intended):
    transcript = Transcript(format="claude-stream", outcome="success", offered_tools=offered)
    for name in ("Bash", "mcp__lsp__apply_edit", "mcp__notes__read_note"):
        transcript.calls.add(name, {}, "ok")
    findings = check_rule(Rule(type="absence", tools=(forbidden,)), transcript)
    assert [finding.kind for finding in findings] == (["error"] if intended else [])
    assert all(f"misspelling of {intended}," in finding.text for finding in findings)
