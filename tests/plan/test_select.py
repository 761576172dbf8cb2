import json

import pytest

from lanes.app.planning import plan_for
from lanes.errors import UsageError
from lanes.plan.request import Request

CONFIG = """
lanes:
  main:
    jobs:
      lint: {run: 'true'}
      tests-a: {run: test -e fixed}
      tests-b: {run: 'true'}
      tests-paid: {run: 'true', opt_in: true}
      "odd(x='[1]')": {run: 'true'}
      old: {run: 'true', matrix: {click: [8.*, 8.1, 7.0]}}
      eval: {run: 'true', opt_in: true, matrix: {model: [big, bigger, small]}}
  docs:
    jobs:
      lint: {run: 'true'}
"""


@pytest.fixture
def plan(project, monkeypatch):
    project.write("lanes.yaml", CONFIG)
    monkeypatch.chdir(project.root)
    return lambda *targets: plan_for(Request(targets=targets))


@pytest.mark.parametrize(
    ("targets", "running"),
    [
        (["*/lint"], ["main/lint", "docs/lint"]),
        (["main/tests-?"], ["main/tests-a", "main/tests-b"]),
        (["main/tests-*"], ["main/tests-a", "main/tests-b"]),
        (["main/tests-paid", "main/tests-p*"], ["main/tests-paid"]),
        (["main/odd(x='[1]')"], ["main/odd(x='[1]')"]),
        (["main/odd(*[1]*"], ["main/odd(x='[1]')"]),
        (["main/old[click=8.*]"], ["main/old[click=8.*]"]),
        (["main/old[click=8*]"], ["main/old[click=8.*]", "main/old[click=8.1]"]),
        (["*/*7.0*"], ["main/old[click=7.0]"]),
        (["main/eval*"], []),
        (["main/eval[model=big*]"], ["main/eval[model=big]", "main/eval[model=bigger]"]),
    ],
)
def test_a_glob_selects_jobs_and_cells_but_starts_no_opt_in_job_by_accident(plan, targets, running):
    assert [job.id for job in plan(*targets).jobs.values() if not job.settled] == running


def test_a_glob_without_a_slash_selects_whole_lanes(plan):
    assert plan("d*").scope.lanes == ["docs"]
    assert plan("docs/*").scope.lanes == []


@pytest.mark.parametrize(
    ("glob", "message"), [("main/x*", r"No lane or job matches 'main/x\*'"), ("tests-*", r"Did you mean '\*/tests-\*'")]
)
def test_a_glob_that_matches_nothing_is_an_error_even_beside_a_match(plan, glob, message):
    with pytest.raises(UsageError, match=message):
        plan("docs", glob)


def test_a_glob_for_other_jobs_does_not_run_the_command_of_a_matrix(plan, project):
    project.jobs("a1: {run: x}\nb: {run: x, matrix: {v: {from: 'touch asked; echo 1'}}}")
    assert list(plan("main/a*").jobs) == ["main/a1"]
    assert not (project / "asked").exists()
    assert list(plan("main/b[v=*]").jobs) == ["main/b[v=1]"]


def test_failed_succeeds_only_after_a_green_run_and_makes_no_run_folder(project):
    project.write("lanes.yaml", CONFIG)
    assert "no earlier run" in project.run("--failed", expect=2).stderr
    project.run("main", expect=1)
    assert "main/tests-a did not pass" in project.run("--failed", "*/lint", expect=2).stderr
    project.write("fixed", "")
    green = project.run("--failed", "main/tests-*", expect=0)
    assert green.outcomes == {"main/tests-a": "passed"}

    for command in ("run", "plan"):
        answer = project.lanes(command, "--failed", expect=0)
        assert "Nothing failed in the last run" in answer.stdout
        assert answer.folder == green.folder
    assert json.loads(project.lanes("plan", "--failed", "--json", expect=0).stdout)["jobs"] == []
    assert "no selected job was in the last run" in project.run("--failed", "docs", expect=2).stderr


def test_failed_is_not_green_after_a_run_that_is_red_outside_its_jobs(project):
    project.jobs("a: {run: 'true'}", top="publish: {to: 'file:///dev/null/reports'}")
    assert project.run(expect=1).result["problems"]
    project.jobs("a: {run: 'true'}")
    assert "is not green. None of its jobs failed, but" in project.run("--failed", expect=2).stderr


def test_failed_is_not_green_while_a_later_run_has_no_result(project):
    project.jobs("a: {run: 'if test -e hang; then echo yes > started; sleep 100; fi'}")
    project.run(expect=0)
    project.write("hang", "")
    project.start("run")
    project.wait_for("started")
    assert "has no result" in project.run("--failed", expect=2).stderr
