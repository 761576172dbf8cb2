import json

import pytest

from tests.support import wait_until


def waits_of(project):
    waits = json.loads(project.lanes("plan", "--json", expect=0).stdout)["waits"]
    return [(wait["kind"], wait["jobs"]) for wait in waits]


@pytest.mark.parametrize(
    ("keys", "kind", "reason"),
    [
        ('run: "true", locks: [db]', "lock", "they share the lock db"),
        ('run: "true", serial: true', "serial", "a `serial` job runs alone"),
        ("run: date > out.txt, artifacts: [out.txt]", "output", "they may write the same file, out.txt"),
    ],
)
def test_plan_and_run_say_once_why_a_matrix_takes_turns(project, keys, kind, reason):
    project.jobs(f"a: {{{keys}, matrix: {{v: [x, y, z]}}}}")
    assert waits_of(project) == [(kind, ["main/a[v=x]", "main/a[v=y]", "main/a[v=z]"])]
    assert project.lanes("plan", expect=0).stdout.count(reason) == 1
    output = project.run("-j", 3, expect=0).stdout
    assert output.count(reason) == 1
    assert f"main/a[v=y], main/a[v=z] wait for main/a[v=x], because {reason}.\n         To " in output


def test_jobs_that_are_in_order_anyway_are_not_said_to_wait(project):
    project.jobs("""
        a: {run: "true", locks: [db]}
        b: {run: "true", needs: a}
        c: {run: "true", locks: [db], after: b}
        d: {run: "true", locks: [db], opt_in: true}
        e: {run: "true", serial: true, needs: c}
        """)
    assert waits_of(project) == []
    assert "waiting" not in project.run("-j", 3, expect=0).stdout


def test_a_run_with_one_slot_loses_no_time_and_says_nothing(project):
    project.jobs('a: {run: "true", locks: [db], matrix: {v: [x, y]}}')
    assert "waiting" not in project.run("-j", 1, expect=0).stdout


def test_a_job_names_the_other_run_that_it_waits_for(project):
    project.jobs("""
        first: {run: "echo $LANES_RUN_ID > started; until test -e go; do sleep 0.05; done", locks: [db]}
        second: {run: "true", locks: [db]}
        """)
    first = project.start("run", "main/first")
    run_id = project.wait_for("started")
    second = project.start("run", "main/second")
    wait_until(lambda: f"another run that uses the lock db (run {run_id})" in second.stdout)
    project.write("go", "")
    first.wait(0)
    second.wait(0)
