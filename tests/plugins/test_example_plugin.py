"""Builds and installs examples/plugin, and runs its sample project."""

import ast
import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import lanes.api
from tests.support import REPOSITORY, nonzero, tool

EXAMPLE = REPOSITORY / "examples/plugin"
PACKAGE = EXAMPLE / "lanes_example_plugin"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    options = ["--offline", "--no-cache", "--no-build-isolation", "--python", sys.executable, "--target", site]
    subprocess.run([tool("uv"), "pip", "install", *options, EXAMPLE], check=True)
    return {"PYTHONPATH": site}


@pytest.fixture
def sample(project):
    shutil.copy(EXAMPLE / "lanes.yaml", project.root)
    shutil.copytree(EXAMPLE / "t", project / "t")
    return project


def test_the_runner_the_reporter_and_the_publisher_work_together(sample, env):
    sample.write("t/flaky.sh", "echo 1..1; if [ -e tried ]; then echo ok 1; else touch tried; echo not ok 1; fi")
    sample.write("t/steady.sh", "echo 1..1; echo ran >> steady; echo ok 1")
    sample.write("t/todo.sh", "echo 1..1; echo 'not ok 1 - later # TODO not written'")
    run = sample.run(env=env, expect=0)

    job = run.job("main/scripts")
    assert (job["outcome"], job["attempts"]) == ("flaky", 2)
    assert nonzero(job["tests"]) == {"total": 7, "passed": 5, "skipped": 2, "flaky": 1, "expected_failures": 1}
    assert (sample / "steady").read_text() == "ran\n"

    [row] = csv.DictReader((sample / "out/jobs.csv").read_text().splitlines())
    assert (row["job"], row["outcome"], row["tests"]) == ("main/scripts", "flaky", "7")

    with closing(sqlite3.connect(sample / "out/runs.db")) as database:
        files = dict(database.execute("SELECT name, content FROM files"))
    assert json.loads(files[f"{run.result['id']}/result.json"])["jobs"] == run.result["jobs"]
    assert f"{run.result['id']}/{job['dir']}.zip" in files


def test_workers_run_scripts_at_the_same_time(sample, env):
    shutil.rmtree(sample / "t")
    for name, other in ("ab", "ba"):
        wait = f"for _ in $(seq 600); do [ -e {other} ] && echo ok && exit; sleep 0.05; done"
        sample.write(f"t/{name}.sh", f"echo 1..1; touch {name}; {wait}")
    assert sample.run("-j2", env=env, expect=0).outcomes == {"main/scripts": "passed"}


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("echo 1..2; echo ok 1", "it planned 2 results, but printed 1"),
        ("echo ok 1", "it printed no plan"),
        ("echo 1..1; echo ok 1; exit 3", "it exited with status 3"),
        ("echo 1..1; echo ok 1; echo 'Bail out! no database'", "Bail out! no database"),
        ("echo 1..1; echo 'not ok 1 - adds'", "not ok 1 - adds"),
    ],
)
def test_a_script_that_goes_wrong_makes_the_run_red(sample, env, script, says):
    sample.write("t/wrong.sh", script)
    [failure] = sample.run(env=env, expect=1).job("main/scripts")["failures"]
    assert says in failure["message"]


def test_the_audit_names_a_script_that_gave_no_result(sample, env):
    sample.write("t/z.sh", "kill $PPID")
    run = sample.run(env=env, expect=3)  # A job whose command was killed is inconclusive.
    assert run.result["audit"]["missing"] == ["t/z.sh"]


def test_a_merge_needs_every_shard(sample, env):
    for shard in (1, 2):
        sample.run("--shard", f"{shard}/2", "--out", f"shards/{shard}", env=env, expect=0)
    assert sample.lanes("merge", "shards", "--out", "all", env=env, expect=0).result["tests"]["total"] == 4
    sample.lanes("merge", "shards/1", "--out", "half", env=env, expect=1)


def test_the_example_imports_only_the_public_api():
    imported = set()
    for file in PACKAGE.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.update(f"{node.module}.{alias.name}" for alias in node.names)
    from_lanes = {name for name in imported if name.partition(".")[0] == "lanes"}
    assert from_lanes
    assert from_lanes <= {f"lanes.api.{name}" for name in lanes.api.__all__}


def test_the_example_passes_strict_type_checking():
    checked = subprocess.run([sys.executable, "-m", "mypy", "--strict", PACKAGE], cwd=REPOSITORY, capture_output=True)
    assert checked.returncode == 0, checked.stdout.decode()


def test_the_manual_names_everything_in_the_api():
    page = (REPOSITORY / "docs/how-to/plugins.md").read_text()
    assert [name for name in lanes.api.__all__ if f"`{name}`" not in page] == []
