import json
import re
import subprocess

import pytest
import yaml

from tests.ci.github.expressions import fill, is_due
from tests.ci.samples import FULL, awkward_lanes, generated
from tests.support import tool

PATH = ".github/workflows/lanes.yml"
ACTION = "example/setup@" + "1" * 40
RELEASE = f"""
    ci:
      install: .
      packages: [covdefaults, ./plugin]
      changed: true
      github:
        tags: v*
        comment: true
        env: {{FORCE_COLOR: 1}}
        after_run: date
        after_merge: date
        jobs:
          windows: {{needs: [], runs-on: windows-latest, steps: date}}
          release:
            if: ${{{{ github.ref_type == 'tag' }}}}
            environment: {{name: pypi, url: "https://example.com"}}
            permissions: {{id-token: write}}
            artifacts: build/wheel
            steps: [{{uses: {ACTION}}}]
    lanes:
      build:
        ci: {{paths: lanes.yaml, github: {{setup: {{uses: {ACTION}, with: {{key: "${{{{\\nsecrets.INDEX }}}}"}}}}}}}}
        jobs: {{wheel: {{run: uv build, artifacts: dist}}}}
      main:
        ci: {{os: [linux, macos], github: {{runs_on: {{linux: [self-hosted, linux]}}}}}}
        jobs:
          tests: {{python: [3.12, 3.13.0], needs: build/wheel, run: date}}
          lint: {{run: date}}
      musl:
        ci:
          github:
            container: alpine@sha256:{"2" * 64}
            before_checkout: {{run: apk add bash git python3 tar, shell: sh}}
            permissions: {{packages: read}}
        jobs: {{tests: {{python: 3.12, run: date}}}}
      staging:
        ci: {{github: {{environment: staging, triggers: push}}}}
        jobs: {{deploy: {{needs: main/tests, run: date}}}}
"""


def workflow_of(project, config):
    return yaml.safe_load(generated(project, "github", config, PATH))


def step(job, name):
    return next(step for step in job["steps"] if step.get("name") == name)


def test_the_checkers_accept_every_kind_of_workflow(project, new_project):
    awkward = new_project("awkward")
    workflow_of(project, FULL)
    workflow_of(awkward, awkward_lanes()[1])
    workflow_of(release := new_project("release"), RELEASE)
    files = [project / PATH, awkward / PATH, release / PATH]
    for command in (
        [tool("check-jsonschema"), "--builtin-schema", "vendor.github-workflows", *files],
        [tool("zizmor"), "--offline", *files],
        [tool("actionlint"), project / PATH, release / PATH],
        [tool("actionlint"), "-shellcheck=", awkward / PATH],  # hundreds of scripts, nearly all alike
    ):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_eleven_pythons_on_two_systems_are_one_matrix_in_a_short_workflow(project):
    pythons = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t", "3.15t", "pypy3.10", "pypy3.11"]
    project.write("noxfile.py", f"import nox\n@nox.session(python={pythons})\ndef tests(session): ...\n")
    config = """
        ci: {install: .}
        lanes:
          main: {ci: {os: [linux, macos]}, jobs: {tests: {nox: tests, suite: pytest}}}
          lint: {jobs: {ruff: {run: ruff check}}}
    """
    jobs = workflow_of(project, config)["jobs"]
    assert list(jobs) == ["main", "lint", "lanes"]
    assert [(entry["runner"], entry["pythons"]) for entry in jobs["main"]["strategy"]["matrix"]["include"]] == [
        (runner, python) for runner in ("ubuntu-latest", "macos-latest") for python in pythons
    ]
    assert len((project / PATH).read_text().splitlines()) <= 300


def test_each_machine_gets_its_lanes_settings(project):
    jobs = workflow_of(project, FULL)["jobs"]
    assert list(jobs) == ["main", "nightly", "docs", "lanes"]
    assert jobs["lanes"]["needs"] == list(jobs)[:-1]
    assert [entry["runner"] for entry in jobs["main"]["strategy"]["matrix"]["include"]] == [
        *(["ubuntu-24.04"] * 3 + ["macos-latest"] * 3)
    ]
    assert (jobs["nightly"]["runs-on"], jobs["nightly"]["timeout-minutes"]) == (["self-hosted", "linux"], 90)
    assert jobs["nightly"]["steps"][5:7] == [
        {"run": "pip install pytest"},
        {"name": "Java", "if": "runner.os == 'Linux'", "run": "java -version\n", "env": {"LIMIT": "1e3"}},
    ]
    assert "git+https://example.com/lanes.git@v1" in step(jobs["lanes"], "Install Lanes")["run"]


def test_the_settings_of_hand_written_workflows_reach_the_right_jobs(project):
    workflow = workflow_of(project, RELEASE)
    jobs = workflow["jobs"]
    assert workflow["on"]["push"] == {"branches": ["main", "master"], "tags": ["v*"]}
    assert {id: job["permissions"] for id, job in jobs.items() if "permissions" in job} == {
        "musl": {"contents": "read", "packages": "read"},
        "lanes": {"contents": "read", "pull-requests": "write"},
        "release": {"id-token": "write"},
    }
    assert jobs["staging"]["environment"] == {"name": "staging"}
    assert jobs["musl"]["steps"][0] == {"run": "apk add bash git python3 tar", "shell": "sh"}
    assert "setup-python" not in json.dumps(jobs["musl"])
    assert ("windows" in jobs["lanes"]["needs"], "release" in jobs["lanes"]["needs"]) == (True, False)
    assert "--github-comment" in step(jobs["lanes"], "Merge")["run"]
    assert "--changed" in step(jobs["main"], "Run")["run"]
    assert "covdefaults ./plugin" in step(jobs["lanes"], "Install Lanes")["run"]
    assert [id for id, job in jobs.items() if "lanes,uv" in json.dumps(job)] == ["build"]
    entries = jobs["main_2"]["strategy"]["matrix"]["include"]
    assert [entry.get("lanes-python") for entry in entries] == [None, "3.13.0"] * 2


def test_a_machine_whose_steps_have_secrets_caches_no_packages_and_one_that_deploys_nothing(project):
    jobs = workflow_of(project, RELEASE)["jobs"]
    assert step(jobs["build"], "Save")["run"].endswith("--private")
    assert not step(jobs["main"], "Save")["run"].endswith("--private")
    assert "actions/cache" not in json.dumps(jobs["staging"])


def test_a_secret_reaches_only_the_steps_that_run_its_jobs(project):
    jobs = workflow_of(project, FULL)["jobs"]
    given = {
        (id, step["name"]): {name for name, value in step["env"].items() if "secrets." in value}
        for id, job in jobs.items()
        for step in job["steps"]
        if "secrets." in json.dumps(step)
    }
    expected = {
        "main": {"INDEX", "UPLOAD"},
        "docs": {"UPLOAD"},
        "nightly": {"API_KEY", "OLD_KEY", "UPLOAD"},
    }
    for name in ("Merge", "Teardown"):
        assert given.pop(("lanes", name)) == {"COVERAGE", "DEPLOY", "UPLOAD"}
    assert given == {(id, name): names for id, names in expected.items() for name in ("Run", "Teardown", "Save")}
    env = step(jobs["nightly"], "Run")["env"]
    assert (env["API_KEY"], env["LIVE"]) == ("${{ secrets.NIGHTLY_KEY }}", "${{ vars.LIVE || env.LIVE }}")


def test_each_event_starts_its_lanes_and_tells_the_merge_about_itself(project):
    workflow = workflow_of(project, FULL)
    *machines, (_, merge) = workflow["jobs"].items()
    every_change = {"main", "docs"}
    started = {
        "push": ("push", every_change),
        "pull_request": ("pull_request", every_change),
        "merge_group": ("merge_group", every_change),
        "schedule": ("30 2 * * 1-5", {"nightly"}),
        "workflow_dispatch": ("manual", every_change | {"nightly"}),
    }
    assert list(workflow["on"]) == list(started)
    for event, (trigger, ids) in started.items():
        context = {"github.event_name": event, "github.event.schedule": trigger * (event == "schedule")}
        assert {id for id, job in machines if is_due(job, context, failed=False)} == ids
        env = step(merge, "Merge")["env"]
        assert fill(env["LANES_TRIGGER"], context) == f"github:{trigger}"
        assert fill(env["DEPLOY"], context | {"secrets.DEPLOY": "key"}) == "key" * ("main" in ids)


def test_awkward_lane_names_stay_text(project):
    names, config = awkward_lanes()
    *jobs, _ = workflow_of(project, config)["jobs"].values()
    for job in jobs:
        assert re.fullmatch(r'exec lanes run --machine [\w.-]+ --out "[^"]*"', step(job, "Run")["run"], re.ASCII)
    assert len({job["env"]["LANES_MACHINE"] for job in jobs}) == len(names)
    assert fill(jobs[names.index("x${{ github.token }}")]["name"], {}) == "x${{ github.token }} (linux)"


@pytest.mark.parametrize(("build_system", "depth"), [("hatchling", None), ("hatch-vcs", 0)])
def test_a_project_that_takes_its_version_from_git_gets_the_whole_history(project, build_system, depth):
    project.write("pyproject.toml", f"[build-system]\nrequires = ['{build_system}']\n")
    jobs = workflow_of(project, "lanes: {main: {jobs: {a: {run: date}}}}")["jobs"]
    assert jobs["main"]["steps"][0]["with"].get("fetch-depth") == depth


def test_a_job_of_your_own_that_needs_a_lane_waits_for_all_its_machines(project):
    config = """
        ci: {github: {jobs: {Main: {needs: [], steps: date}, ship: {needs: main, steps: date}}}}
        lanes:
          main: {jobs: {a: {run: date, python: [3.12, 3.13], overrides: {only: {python: 3.13}, secrets: KEY}}}}
    """
    jobs = workflow_of(project, config)["jobs"]
    assert list(jobs) == ["main_2", "main_3", "lanes", "Main", "ship"]
    assert jobs["ship"]["needs"] == ["main_2", "main_3"]


def actions_in(text):
    return set(re.findall(r"uses: (.*)", text))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_updated_action_passes_the_check_and_stays_until_the_config_names_another(project, line_end):
    config = """
        ci: {install: ., github: {setup: [{uses: a/java@v4}, {uses: a/java@v2}, "echo 'uses: a/java@v4'"]}}
        lanes: {main: {jobs: {a: {run: date}}}}
    """
    text = generated(project, "github", config, PATH)
    text = re.sub(r"actions/checkout@.*", f"actions/checkout@{'3' * 40} # v9.0.0", text)
    text = text.replace("- uses: a/java@v4", "- uses: a/java@v5")
    project.write(PATH, text.replace("\n", line_end).encode())
    project.lanes("ci", "github", "--check", expect=0)

    more_lanes = config.replace("lanes: {", "lanes: {docs: {ci: {os: macos}, jobs: {a: {run: date}}}, ")
    assert actions_in(generated(project, "github", more_lanes, PATH)) == actions_in(text)

    pinned = generated(project, "github", config.replace("{uses: a/java@v4}", "{uses: a/java@v3}"), PATH)
    assert actions_in(pinned) ^ actions_in(text) == {"a/java@v3", "a/java@v5"}

    project.write(PATH, pinned.replace("a/java@v3", "other/java@v3").encode())
    project.lanes("ci", "github", "--check", expect=1)
