"""Suites that run through Hatch and Poetry. Their environments are empty and use the pytest of these tests."""

import shutil
import sys

import pytest

PYTEST = f"{sys.executable} -m pytest -p no:randomly"


def require(program):
    """These tools are too large for the `dev` extra, so their tests run only where they happen to be installed."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def test_workers_share_a_hatch_environment_that_replaces_and_drops_variables(project, tmp_path):
    require("hatch")
    project.write(
        "pyproject.toml",
        f"""
        project = {{name = "a", version = "1"}}
        [tool.hatch.envs.default]
        skip-install = true
        env-include = ["PATH", "HOME"]
        env-vars.PYTHONPATH = "lib"
        scripts.test = "{PYTEST}"
        """,
    )
    project.write("lib/helper.py", "")
    project.write("test_it.py", "import helper\ndef test_one(): pass\ndef test_two(): pass")
    project.lanes("init", expect=0)
    project.write("lanes.yaml", (project / "lanes.yaml").read_text() + "defaults: {workers: 2, worker_mode: command}")
    run = project.run(expect=0, env={"HATCH_DATA_DIR": tmp_path / "data", "HATCH_CACHE_DIR": tmp_path / "cache"})
    assert run.result["tests"]["passed"] == 2


def test_a_suite_runs_through_poetry(project):
    require("poetry")
    project.write("pyproject.toml", "[tool.poetry]\npackage-mode = false")
    project.write("test_it.py", "def test_one(): pass\ndef test_two(): pass")
    project.jobs(f"unit: {{setup: poetry install, run: poetry run {PYTEST}, suite: pytest, workers: 2}}")
    run = project.run(expect=0, env={"POETRY_VIRTUALENVS_IN_PROJECT": "true"})
    assert run.result["tests"]["passed"] == 2
