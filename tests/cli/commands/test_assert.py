import pytest

from lanes.junit.reader import read_cases
from tests.trajectory import samples

ABSENCE = "name: same\ntrajectory: [{type: absence, tools: [TOOL]}]\n"


def test_a_failure_shows_the_calls_and_each_file_is_one_case(project):
    project.write("run.jsonl", samples.codex())
    project.write("evals/a.yaml", ABSENCE.replace("TOOL", "apply_edit"))
    project.write("evals/b.yaml", ABSENCE)
    project.write("evals/c.yaml", ABSENCE + "skip_unless_env: NOT_SET")
    command = project.lanes("assert", "evals", "--transcript", "run.jsonl", "--junit", "out/junit.xml", expect=1)
    assert '    1. lsp.find {"symbol":"foo"}\n      >   2. lsp.apply_edit' in command.stdout
    assert command.stdout.endswith("1 failed, 1 passed, 1 skipped\n")
    assert [(case.name, case.status) for case in read_cases(project / "out/junit.xml")] == [
        ("same (evals/a.yaml)", "failed"),
        ("same (evals/b.yaml)", "passed"),
        ("same (evals/c.yaml)", "skipped"),
    ]


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [(samples.codex(), 0, "1 passed"), (samples.codex()[:-20], 3, "unfinished"), (b"", 1, "run.jsonl: the transcript")],
    ids=["whole", "cut", "empty"],
)
def test_only_a_whole_transcript_passes(project, data, code, words):
    project.write("run.jsonl", data)
    project.write("a.yaml", ABSENCE)
    assert words in project.lanes("assert", "a.yaml", "--transcript", "run.jsonl", expect=code).stdout


def test_a_suite_that_only_skips_fails_in_its_report_too(project):
    project.write("a.yaml", ABSENCE + "skip: true")
    project.lanes("assert", "a.yaml", "--junit", "out.xml", expect=1)
    assert [case.status for case in read_cases(project / "out.xml")] == ["skipped", "error"]


def test_bad_usage_leaves_no_stale_report_and_overwrites_no_other_file(project):
    project.write("out.xml", "<testsuites/>")
    project.write("a.yaml", ABSENCE)
    assert "nowhere" in project.lanes("assert", "nowhere", "--junit", "out.xml", expect=2).stderr
    assert not (project / "out.xml").exists()
    project.lanes("assert", "", expect=2)
    project.lanes("assert", "--junit", "a.yaml", expect=2)
    assert (project / "a.yaml").read_text() == ABSENCE
