"""Real shards, merged by the real command."""

import json
import shutil

import pytest

from tests.support import Project

CONFIG = """
lanes:
  main:
    jobs:
      build: {run: echo built > wheel.txt, artifacts: [wheel.txt]}
      lint: {run: "true"}
      unit: {run: [pytest], suite: pytest, needs: [build], artifacts: [ran.txt]}
      count:
        after: [unit, build]
        run: find "$LANES_NEEDS" -name '*.txt' -exec cat {} + | sort; test -z "${BREAK:-}"
      last: {needs: [count], run: "true"}
"""
TESTS = """
import pytest

@pytest.mark.parametrize("name", list("abcd"))
def test_it(name):
    with open("ran.txt", "a") as file:
        print(name, file=file)
"""


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sharded") / "project")
    project.write("lanes.yaml", CONFIG)
    project.write("test_it.py", TESTS)
    project.commit()
    for index in (1, 2):
        project.run("--shard", f"{index}/2", "--out", f"../inputs/{index}", expect=0)
        (project / "ran.txt").unlink()
    yield project.root.parent
    project.close()


@pytest.fixture
def gate(sharded, tmp_path, project):
    shutil.copytree(sharded, tmp_path, symlinks=True, dirs_exist_ok=True)
    return project


def merge(gate, *arguments, **options):
    return gate.lanes("merge", "../inputs", "--out", "../out", *arguments, **options)


def test_waiting_jobs_run_on_the_artifacts_of_every_shard(gate):
    merged = merge(gate, "--finish", "--save-timings", "--ci", "teamcity", expect=0)
    assert merged.outcomes == {f"main/{name}": "passed" for name in ("build", "lint", "unit", "count", "last")}
    assert merged.log("main/count").split() == ["a", "b", "built", "c", "d"]
    assert merged.result["tests"]["total"] == 4
    assert merged.stdout.count("##teamcity[testFinished") == 8  # with a case for each job without tests
    [times] = json.loads((gate / "lanes-timings.json").read_text())["tests"].values()
    assert len(times) == 4


def test_a_waiting_job_that_fails_makes_the_merge_red(gate):
    gate.write("../more.xml", '<testsuite><testcase name="more"/></testsuite>')
    outcomes = merge(gate, "../more.xml", "--finish", env={"BREAK": "1"}, expect=1).outcomes
    assert [outcomes[id] for id in ("main/count", "main/last", "junit-files")] == ["failed", "blocked", "passed"]


def test_a_waiting_job_sees_every_system(gate, tmp_path):
    for index in (1, 2):
        path = shutil.copytree(tmp_path / f"inputs/{index}", tmp_path / f"inputs/other-{index}") / "result.json"
        result = json.loads(path.read_text())
        result["id"] += "-other"
        result["scope"]["os"] = "other"
        path.write_text(json.dumps(result))
    merged = merge(gate, "--finish", expect=0)
    assert merged.log("main/count").split() == sorted(["a", "b", "built", "c", "d"] * 2)
    assert "build/other/wheel.txt" in [artifact["path"] for artifact in merged.job("main/count")["received"]]


def test_nothing_runs_or_is_saved_when_a_shard_is_missing(gate, tmp_path):
    shutil.rmtree(tmp_path / "inputs/2")
    merged = merge(gate, "--finish", "--save-timings", expect=1)
    assert "main/count" not in merged.outcomes
    assert len(merged.result["audit"]["missing"]) == 2
    assert not (gate / "lanes-timings.json").exists()


def test_the_checkout_must_be_that_of_the_shards(gate):
    gate.write("lanes.yaml", CONFIG.replace("sort", "cat"))
    assert "another config" in merge(gate, "--finish", expect=2).stderr
    gate.commit()
    assert "another commit" in merge(gate, "--finish", expect=2).stderr


@pytest.mark.parametrize(("live", "outcome"), [("1", "passed"), ("", "skipped")])
def test_a_waiting_job_goes_by_what_the_shards_did_with_the_job_that_it_needs(project, live, outcome):
    project.jobs("live: {run: date, opt_in: LIVE}\nreport: {run: date, needs: live, after: lint}\nlint: {run: date}")
    project.run("--shard", "1/1", "--out", "../inputs/1", env={"LIVE": live}, expect=0)
    assert merge(project, "--finish", expect=0).outcomes["main/report"] == outcome


def test_output_that_cannot_be_written_is_not_green(project):
    report = project.write("a.xml", "<testsuite><testcase/></testsuite>")
    with report.open() as read_only:
        merged = project.lanes("merge", "a.xml", "--out", "out", stdout=read_only, expect=1)
    assert merged.result["exit_code"] == 1


def test_a_lane_without_waiting_jobs_is_not_planned(project):
    project.write(
        "lanes.yaml",
        """
        lanes:
          main: {jobs: {first: {run: "true"}, last: {run: "true", after: first}}}
          compat: {jobs: {old: {run: "true", matrix: {v: {from: printenv VERSION}}}}}
        """,
    )
    project.run("main", "--shard", "1/1", "--out", "../inputs/main", expect=0)
    project.run("compat", "--out", "../inputs/compat", env={"VERSION": "1"}, expect=0)
    assert set(merge(project, "--finish", expect=0).outcomes) == {"main/first", "main/last", "compat/old[v=1]"}
