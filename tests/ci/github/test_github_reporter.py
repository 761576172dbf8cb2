import io

from lanes.ci.github.workflow_commands import WorkflowLog
from lanes.results import Case
from lanes.secrets.masker import Masker
from tests.ci.github.runner import Step
from tests.report.awkward import awkward_texts
from tests.report.replay import finished_job, finished_run


def failures(number, **fields):
    return [Case(name=f"test_{index}", status="failed", message="assert 0", **fields) for index in range(number)]


def test_a_command_carries_any_text_unchanged():
    for text in awkward_texts(500):
        stream = io.StringIO()
        WorkflowLog(stream).command("error", text, title=text)
        assert Step(stream.getvalue()).commands == [("error", {"title": text}, text)]


def test_a_copy_of_the_log_so_far_cannot_switch_commands_on():
    stream = io.StringIO()
    log = WorkflowLog(stream)
    log.write_lines(["first"])
    token = stream.getvalue().split("::")[2].split()[0]
    log.write_lines([f"::{token}::", "::error::forged"])
    log.resume_commands()
    assert Step(stream.getvalue()).commands == []


def test_text_that_the_stream_cannot_encode_is_spelled_out():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    WorkflowLog(stream).command("group", "é")
    assert stream.buffer.getvalue() == b"::group::\\xe9\n"


def test_nothing_that_a_job_says_is_a_command(tmp_path, step_of):
    texts = list(dict.fromkeys(awkward_texts(40)))
    jobs = [
        finished_job(tmp_path, text, [Case(name=text, status="failed", message=text)], f"{text}\n", reason=text)
        for text in texts
    ]
    step = step_of(finished_run(jobs, notes=texts))
    assert [name for name, _, _ in step.commands] == ["error"] * 10
    assert all(error["title"] for error in step.all("error"))
    assert step.groups["##[error]forged"] == ["##[error]forged"]


def test_every_job_gets_an_annotation_before_any_gets_a_second(tmp_path, step_of):
    jobs = [
        finished_job(tmp_path, "main/many", failures(30)),
        finished_job(tmp_path, "main/lint", outcome="failed", reason="exit code 1"),
        finished_job(tmp_path, "main/may", failures(1), allow_failure=True),
        finished_job(tmp_path, "main/racy", [Case(name="racy", status="passed", flaky=True)], outcome="flaky"),
    ]
    step = step_of(finished_run(jobs))
    errors = step.all("error")
    assert [error["title"] for error in errors[:3]] == ["test_0 (main/many)", "main/lint: failed", "test_1 (main/many)"]
    assert len(errors) == 10
    assert "There are more" in errors[-1]["data"]
    assert [warning["title"] for warning in step.all("warning")] == ["test_0 (main/may)", "Flaky: racy (main/racy)"]


def test_masks_come_first_and_only_on_a_real_runner(tmp_path, step_of):
    result = finished_run([finished_job(tmp_path)])
    secrets = Masker(['{\n  "key": "100%"\n}', "hunter2", "abc"]).declared_lines
    step = step_of(result, {"GITHUB_ACTIONS": "true"}, secrets)
    assert step.commands == [("add-mask", {}, '"key": "100%"'), ("add-mask", {}, "hunter2")]
    assert step_of(result, {}, secrets).commands == []


def test_a_part_of_a_pipeline_leaves_annotations_and_summary_to_the_merge(tmp_path, step_of):
    step = step_of(finished_run([finished_job(tmp_path, cases=failures(1))]), for_merge=True)
    assert step.commands == []
    assert not (tmp_path / "summary.md").exists()
    assert any("test_0" in line for line in step.lines)
