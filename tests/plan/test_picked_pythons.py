import random
import shlex

import pytest

from lanes.app.planning import plan_for
from lanes.errors import UsageError
from lanes.plan.interpreters import InterpreterFinder
from lanes.plan.request import Request
from tests.pythons import MISSING, OWN, other_python
from tests.support import user_environment

JOBS = """
    lint: {run: x}
    text: {run: x, matrix: {python: [3.9]}}
    tests: {run: x, python: [3.11, 3.12, 3.13t, pypy3.11]}
"""


@pytest.fixture
def plan(project, monkeypatch):
    """Plans on a machine that has no Python."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(InterpreterFinder, "find_all", lambda _, texts: dict.fromkeys(texts))
    return lambda *pythons, **request: plan_for(Request(pythons=pythons, **request))


def names(plan):
    return sorted(job_id.removeprefix("main/") for job_id in plan.jobs)


def test_it_runs_the_jobs_for_that_python_and_those_for_none(project, plan):
    project.jobs(JOBS)
    picked = plan("3.11", "3.13t")
    assert names(picked) == ["lint", "tests[python=3.11]", "tests[python=3.13t]", "text[python=3.9]"]
    assert picked.scope.narrowed == ["--python=3.11", "--python=3.13t"]
    assert picked.scope.cells_left_out == ["main/tests[python=3.12]", "main/tests[python=pypy3.11]"]
    assert plan("3.11", targets=("main/tests",), args=("-x",)).scope.is_filtered


def test_arguments_go_to_the_single_job_that_is_left(project, plan):
    project.jobs("{old: {tox: py311}, new: {tox: py312}}")
    assert plan("3.12", args=("-x",)).jobs["main/new"].definition.args == ("-x",)
    with pytest.raises(UsageError, match="single job, but 2 are selected"):
        plan("3.11", "3.12", args=("-x",))


def test_a_python_that_no_job_is_for_is_an_error(project, plan):
    project.jobs(JOBS)
    with pytest.raises(UsageError, match=r"no selected job is for 3\.13\. .* 3\.11, 3\.12, 3\.13t, pypy3\.11"):
        plan("3.12", "3.13")
    assert names(plan("3.13", targets=("main/lint",))) == ["lint"]
    with pytest.raises(UsageError, match="leaves no job to run"):
        plan("available", targets=("main/tests",))
    assert "'newest' is no Python" in project.run("--python", "newest", expect=2).stderr


def test_a_job_keeps_what_it_needs_and_waits_only_for_the_picked_cells(project, plan):
    project.jobs("""
        wheel: {run: x, python: 3.9}
        data: {run: x}
        old: {run: x, python: 3.8, needs: data}
        tests: {run: x, python: [3.11, 3.12], needs: wheel}
        report: {run: x, needs: tests, after: old}
        """)
    picked = plan("3.12", targets=("main/report",))
    assert names(picked) == ["report", "tests[python=3.12]", "wheel"]
    report = picked.jobs["main/report"]
    assert (report.needs, report.after) == (("main/tests[python=3.12]",), ())
    assert report.rerun == "lanes run --python=3.12 main/report"
    assert picked.jobs["main/wheel"].rerun == "lanes run main/wheel"
    assert plan("3.12").scope.deferred == ["main/report"]  # No run has made the report on all cells.
    assert names(plan("available")) == ["data"]


def test_it_picks_nox_variants_and_tox_environments_with_the_sessions_that_they_notify(project, plan):
    project.write(
        "noxfile.py",
        """
        import nox

        @nox.session(python=["3.11", "3.12"])
        def tests(session):
            session.notify("report")

        @nox.session(python="3.11")
        def docs(session):
            session.notify("links")

        @nox.session
        def report(session): pass

        @nox.session
        def links(session): pass

        @nox.session(python="3.11", venv_backend="none")
        def bare(session): pass
        """,
    )
    project.jobs("tests: {nox: tests}\ndocs: {nox: docs}\nbare: {nox: bare}\na: {tox: py311}\nb: {tox: py312-x}")
    assert names(plan("3.12")) == ["b", "bare", "report", "tests-3.12"]


def test_the_runs_for_all_pythons_together_hold_every_job_of_any_graph(project, plan):
    choose = random.Random(1)
    for _ in range(30):
        lines = ["j0: {run: x, python: [3.8, 3.9]}"]
        for number in range(1, 6):
            python = choose.choice(["null", "3.8", "3.9", "[3.8, 3.9]"])
            key = choose.choice(["needs", "after"])
            awaited = [f"j{other}" for other in range(number) if choose.random() < 0.4]
            lines.append(f"j{number}: {{run: x, python: {python}, {key}: [{', '.join(awaited)}]}}")
        project.jobs("\n".join(lines))
        whole, parts = plan(), [plan("3.8"), plan("3.9")]
        assert parts[0].jobs.keys() | parts[1].jobs.keys() == whole.jobs.keys()
        for part in parts:
            assert part.with_awaited(part.jobs) == part.jobs.keys()
            assert set(part.scope.cells_left_out) == whole.jobs.keys() - part.jobs.keys()
            for job in part.jobs.values():
                has_all_input = part.with_awaited([job.id]) == whole.with_awaited([job.id])
                assert has_all_input or job.id in part.scope.deferred
                families = {whole.jobs[job_id].family for job_id in whole.jobs[job.id].needs}
                assert {part.jobs[job_id].family for job_id in job.needs} == families


def test_runs_for_single_pythons_merge_once_they_cover_every_cell(project):
    other, _ = other_python()
    project.jobs(f"lint: {{run: 'true'}}\ntests: {{run: 'true', python: [{OWN}, {other}]}}")
    project.run("--python", f"python{OWN}", "--out", "../own", expect=0)
    incomplete = project.lanes("merge", "../own", "--out", "../part", expect=1)
    assert f"none of them has main/tests[python={other}]" in incomplete.result["problems"][0]
    project.run("--python", other, "--out", "../other", expect=0)
    assert len(project.lanes("merge", "../own", "../other", "--out", "../all", expect=0).outcomes) == 3
    assert project.run("--python", "available", expect=0).result["scope"]["narrowed"] == []


def test_the_merge_runs_a_job_that_waits_for_several_pythons(project):
    other, _ = other_python()
    project.jobs(f"tests: {{run: 'true', python: [{OWN}, {other}]}}\nreport: {{run: test -z $BREAK, after: tests}}")
    for python in (OWN, other):
        assert project.run("--python", python, "--out", f"../runs/{python}", expect=0).outcomes["main/report"]
    assert "later" not in project.lanes("plan", "--python", OWN, expect=0).stdout
    merge = ("merge", "../runs", "--out", "../all")
    assert "wait for `lanes merge --finish`: main/report" in project.lanes(*merge, expect=1).result["problems"][0]
    assert project.lanes(*merge, "--finish", expect=1, env={"BREAK": "1"}).outcomes["main/report"] == "failed"
    assert len(project.lanes(*merge, "--finish", expect=0).outcomes) == 3


def test_failed_accepts_a_python_whose_jobs_have_all_passed(project):
    other, _ = other_python()
    project.jobs(f"a: {{run: test $MATRIX_PYTHON = {OWN}, python: [{OWN}, {other}]}}")
    project.run(expect=1)
    rerun = project.run("--failed", "--python", OWN, "--python", other, expect=1)
    assert rerun.outcomes == {f"main/a[python={other}]": "failed"}


def test_available_leaves_out_a_python_that_has_only_a_dead_shim(project):
    shim = project.write(f"../manager/shims/python{MISSING}", "#!/bin/sh\nexit 127", executable=True)
    env = {"PATH": f"{shim.parent}:{user_environment()['PATH']}"}
    project.jobs(f"tests: {{run: 'true', python: [{OWN}, {MISSING}]}}\nreport: {{run: 'false', needs: tests}}")
    refused = project.run(expect=2, env=env).stderr
    assert f"Python {MISSING}, for main/tests[python={MISSING}]: it was not found" in refused
    assert f"uv python install {MISSING}" in refused

    run = project.run("--python", "available", expect=1, env=env)
    assert run.outcomes == {f"main/tests[python={OWN}]": "passed", "main/report": "failed"}
    assert run.result["scope"]["narrowed"] == [f"--python=available (not {MISSING})"]
    rerun = shlex.split(run.job("main/report")["rerun"])
    assert project.lanes(*rerun[1:], expect=1, env=env).outcomes == run.outcomes
