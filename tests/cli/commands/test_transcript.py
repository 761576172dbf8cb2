import json

from tests.trajectory import samples


def test_text(project):
    project.write("run", samples.claude_stream())
    lines = project.lanes("transcript", "run", expect=0).stdout.split("\n")
    assert lines[:2] == ['call 1      mcp__lsp__find {"symbol":"foo"}', "result 1    [ok] out"]
    assert lines[-2] == "end         claude-stream, 2 calls, success, $0.2500"


def test_json_of_a_cut_transcript_comes_with_a_warning(project):
    project.write("run", samples.codex()[:-20])
    command = project.lanes("transcript", "run", "--json", expect=0)
    found = json.loads(command.stdout)
    assert (found["format"], found["outcome"], found["final_text"]) == ("codex", "incomplete", samples.FINAL_TEXT)
    assert found["calls"][0] == {"name": "lsp.find", "arguments": {"symbol": "foo"}, "status": "ok"}
    assert "middle of line 9" in command.stderr


def test_a_missing_file_is_named(project):
    assert "nowhere: cannot read" in project.lanes("transcript", "nowhere", expect=1).stderr
