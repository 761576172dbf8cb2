import sys

import pytest

from tests.support import REPOSITORY

INVOKE = (sys.executable, "-m", "invoke")


@pytest.fixture
def project(project):
    project.write(
        "tasks.py",
        """
        from invoke import task
        from lanes.tasks import namespace

        @namespace.add_task
        @task
        def mark(context, text="plain"):
            context.run(f"echo '{text}' >> marks.txt")

        @namespace.add_task
        @task
        def fail(context):
            context.run("exit 7")
        """,
    )
    return project


def test_this_project_lists_the_tasks(project):
    listed = project.lanes("--list", "--list-format=flat", program=INVOKE, cwd=REPOSITORY, expect=0).stdout
    names = [line.split()[0] for line in listed.splitlines() if line.startswith("  ")]
    assert names == ["doctor", "fix-permissions", "publish", "shell", "sweep", "teardown"]


def test_a_task_is_its_command_with_the_same_exit_code(project):
    project.write(
        "lanes.yaml",
        """
        publish: published
        lanes:
          main: {jobs: {a: {run: "true"}}}
          deploy: {jobs: {b: {run: "true", secrets: [UNSET]}}}
        """,
    )
    assert "UNSET" in project.lanes("doctor", program=INVOKE, expect=2).stderr
    assert "no-such-job" in project.lanes("shell", "no-such-job", program=INVOKE, expect=2).stderr
    assert "outside the project" in project.lanes("fix-permissions", "..", program=INVOKE, expect=2).stderr
    project.run("main", "--out", "out", expect=0)
    tasks = ["doctor", "--lane", "main", "teardown", "sweep", "publish", "--run", "out"]
    said = project.lanes(*tasks, program=INVOKE, expect=0).stdout
    assert [line.split()[0] for line in said.splitlines()] == ["ok", "This", "Nothing", "No", "Published"]


def test_a_run_may_follow_its_task_without_a_flag_and_another_task_is_no_run(project):
    project.jobs("a: {run: 'true'}", top="publish: published")
    first, second = (project.run("--out", out, expect=0).result["id"] for out in ("out", "other"))
    (project / "mark").mkdir()
    said = project.lanes("teardown", "never/began", "publish", "out", program=INVOKE, expect=0).stdout
    assert ("no run never/began" in said, first in said) == (True, True)
    assert first in project.lanes("teardown", "mark", "publish", first, program=INVOKE, expect=0).stdout
    assert second in project.lanes("publish", program=INVOKE, expect=0).stdout
    assert (project / "marks.txt").exists()


def test_hooks_run_the_projects_tasks(project):
    project.jobs(
        """
        hooked:
          setup: {invoke: mark}
          run: echo job >> marks.txt
          check: {invoke: mark, args: [--text, two words]}
          teardown: [{invoke: mark --text last}]
        broken: {setup: {invoke: fail}, run: touch ran}
        unknown: {run: "true", teardown: {invoke: no-such-task}}
        """
    )
    run = project.run(expect=1)
    assert run.outcomes == {"main/hooked": "passed", "main/broken": "error", "main/unknown": "error"}
    assert (project / "marks.txt").read_text().splitlines() == ["plain", "job", "two words", "last"]
    assert "no-such-task" in run.log("main/unknown")
    assert not (project / "ran").exists()


def test_lanes_own_tasks_work_as_hooks_of_a_live_run(project):
    project.jobs("a: {setup: {invoke: doctor}, run: echo a > a.txt, artifacts: a.txt, teardown: {invoke: sweep}}")
    run = project.run(expect=0)
    assert "still live" in run.log("main/a")
    assert [artifact["path"] for artifact in run.job("main/a")["artifacts"]] == ["a.txt"]
