import json
import subprocess

import yaml

from tests.ci.github.actions import fill, is_due
from tests.ci.samples import FULL, arguments_of, awkward_lanes, generated
from tests.support import tool

PATH = ".github/workflows/lanes.yml"


def workflow_of(project, config):
    return yaml.safe_load(generated(project, "github", config, PATH))


def step(job, name):
    return next(step for step in job["steps"] if step.get("name") == name)


def test_the_checkers_accept_every_kind_of_workflow(project, new_project):
    awkward = new_project("awkward")
    workflow_of(project, FULL)
    workflow_of(awkward, awkward_lanes()[1])
    files = [project / PATH, awkward / PATH]
    for command in (
        [tool("check-jsonschema"), "--builtin-schema", "vendor.github-workflows", *files],
        [tool("zizmor"), "--offline", *files],
        [tool("actionlint"), project / PATH],
        [tool("actionlint"), "-shellcheck=", awkward / PATH],  # hundreds of scripts, nearly all alike
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_each_machine_gets_its_lanes_settings(project):
    jobs = workflow_of(project, FULL)["jobs"]
    assert list(jobs) == ["main_linux", "main_macos", "docs_linux", "nightly_linux", "lanes"]
    assert jobs["lanes"]["needs"] == list(jobs)[:-1]
    assert jobs["main_macos"]["strategy"] == {"fail-fast": False, "matrix": {"shard": [1, 2, 3]}}
    assert [job["runs-on"] for job in jobs.values()] == [
        *("ubuntu-24.04", "macos-latest", "ubuntu-24.04"),
        *(["self-hosted", "linux"], "ubuntu-24.04"),
    ]
    assert jobs["nightly_linux"]["timeout-minutes"] == 90
    assert jobs["nightly_linux"]["steps"][3:5] == [
        {"run": "pip install pytest"},
        {"name": "Java", "if": "runner.os == 'Linux'", "run": "java -version\n", "env": {"LIMIT": "1e3"}},
    ]
    assert "git+https://example.com/lanes.git@v1" in step(jobs["lanes"], "Install Lanes")["run"]


def test_a_secret_reaches_only_the_steps_that_run_its_jobs(project):
    jobs = workflow_of(project, FULL)["jobs"]
    given = {
        (id, step["name"]): {name for name, value in step["env"].items() if "secrets." in value}
        for id, job in jobs.items()
        for step in job["steps"]
        if "secrets." in json.dumps(step) and step["name"] != "Merge"
    }
    expected = {
        "main_linux": {"INDEX", "UPLOAD"},
        "main_macos": {"INDEX", "UPLOAD"},
        "docs_linux": {"INDEX", "UPLOAD"},
        "nightly_linux": {"API_KEY", "OLD_KEY", "UPLOAD"},
    }
    assert given.pop(("lanes", "Teardown")) == {"COVERAGE", "DEPLOY", "UPLOAD"}
    assert given == {(id, name): names for id, names in expected.items() for name in ("Run", "Teardown")}
    env = step(jobs["nightly_linux"], "Run")["env"]
    assert (env["API_KEY"], env["LIVE"]) == ("${{ secrets.NIGHTLY_KEY }}", "${{ vars.LIVE }}")


def test_shards_get_the_switch_of_a_job_that_they_leave_to_the_merge(project):
    config = """
        lanes:
          main:
            shards: 2
            jobs:
              unit: {run: [pytest], suite: pytest}
              live: {run: date, needs: unit, opt_in: LIVE, secrets: [PRIVATE]}
              paid: {run: date, needs: unit, opt_in: KEY, secrets: [KEY]}
    """
    env = step(workflow_of(project, config)["jobs"]["main_linux"], "Run")["env"]
    assert (env["LIVE"], env["KEY"], "PRIVATE" in env) == ("${{ vars.LIVE }}", "${{ secrets.KEY }}", False)


def test_every_event_has_one_merge_which_expects_the_lanes_that_it_starts(project):
    workflow = workflow_of(project, FULL)
    *machines, gate = workflow["jobs"].items()
    every_change = {"main_linux", "main_macos", "docs_linux"}
    started = {
        "push": every_change,
        "pull_request": every_change,
        "merge_group": every_change,
        "schedule": {"nightly_linux"},
        "workflow_dispatch": every_change | {"nightly_linux"},
    }
    assert list(workflow["on"]) == list(started)
    for event, ids in started.items():
        context = {"github.event_name": event, "github.event.schedule": "30 2 * * 1-5" * (event == "schedule")}
        assert {id for id, job in machines if is_due(job, context, failed=False)} == ids
        [merge] = [one for one in gate[1]["steps"] if one.get("name") == "Merge" and is_due(one, context, False)]
        expected = {word.removeprefix("--expect=") for word in merge["run"].split() if word.startswith("--expect")}
        assert expected == {id.replace("_", ":") for id in ids}


def test_awkward_lane_names_arrive_unchanged(project):
    names, config = awkward_lanes()
    *jobs, _ = workflow_of(project, config)["jobs"].values()
    scripts = [step(job, "Run")["run"] for job in jobs]
    assert not any("${{" in script for script in scripts)
    assert arguments_of(scripts) == names
    assert fill(jobs[names.index("x${{ github.token }}")]["name"], {}) == "x${{ github.token }} (linux)"
