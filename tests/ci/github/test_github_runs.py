"""Real runs, read as the runner reads them."""

import signal

from tests.ci.github.runner import Step
from tests.report.mixed_project import FAILING_LINE, FORGED, TOKEN, write_mixed_project
from tests.support import wait_until


def runner_environment(project):
    return {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": project.root, "GITHUB_STEP_SUMMARY": project / "summary.md"}


def test_a_parallel_run_from_a_fork_and_its_merge_with_a_check(project, server):
    write_mixed_project(project)
    env = runner_environment(project) | server.environ
    server.refusals = {1: (403, {})}
    run = project.run("-j", 4, "--github-check", env=env | {"TOKEN": TOKEN}, expect=1)
    step = Step(run.stdout)
    assert run.stderr == ""
    assert step.commands[0] == ("add-mask", {}, TOKEN)
    assert sorted(name for name, _, _ in step.commands) == ["add-mask", "error", "error", "notice", "warning"]
    [located] = [error for error in step.all("error") if "file" in error]
    assert (located["file"], located["line"]) == ("test_mixed.py", str(FAILING_LINE))
    assert len(step.groups) == 5
    assert FORGED in step.groups["main/loud"]
    summary = (project / "summary.md").read_text()
    assert "test_mixed.py::test_fails" in summary
    assert TOKEN not in summary + "".join(step.lines)

    merge = project.lanes("merge", run.folder, "--out", "merged", "--github-check", env=env, expect=1)
    assert server.check["conclusion"] == "failure"
    assert [(one["annotation_level"], one["path"]) for one in server.annotations] == [
        ("failure", "test_mixed.py"),
        ("warning", "test_mixed.py"),
    ]
    assert [error["title"] for error in Step(merge.stdout).all("error")] == ["main/loud: failed"]


def test_a_single_job_streams_and_a_stop_still_writes_the_summary(project):
    project.jobs("talker: {run: echo waiting; sleep 600}")
    run = project.start("run", env=runner_environment(project))
    wait_until(lambda: "\nwaiting\n" in run.stdout)
    run.signal(signal.SIGINT)
    run.wait(expect=128 + signal.SIGINT)
    assert "waiting" in Step(run.stdout).groups["main/talker"]
    assert "Lanes: cancelled" in (project / "summary.md").read_text()
