"""Generated pipelines, played machine by machine."""

import json
from collections import Counter

import pytest

from lanes.system import OS
from tests.ci.github.actions import Workflow
from tests.ci.github.runner import Step
from tests.ci.teamcity import builds
from tests.ci.teamcity.server import Build, junit_counts

AWKWARD = "it's ${{ x }} 5%\n$HOME"

CONFIG = f"""
    ci: {{install: ., github: {{setup: echo ready > ready}}, teamcity: {{setup: echo ready > ready}}}}
    lanes:
      main:
        shards: 2
        ci: {{os: [{{system}}]}}
        jobs:
          tool: {{run: 'cp "$(git rev-parse --show-toplevel)/ready" "a:b.sh"; chmod +x a:b.sh', artifacts: "a:b.sh"}}
          unit: {{run: [pytest], suite: pytest, needs: tool, secrets: [TOKEN]}}
          last: {{run: test -x "$LANES_NEEDS/tool/a:b.sh", needs: tool, after: unit, secrets: [DEPLOY]}}
      {json.dumps(AWKWARD)}:
        ci: {{os: [{{system}}]}}
        jobs:
          lint: {{run: "true", needs: main/tool}}
"""
TESTS = """
    import os, pytest

    @pytest.mark.parametrize("number", range(6))
    def test_number(number):
        assert os.environ["TOKEN"] != f"fail-at-{number}"
"""


def commit_pipeline(project, vendor, folder="."):
    project.write(f"{folder}/lanes.yaml", CONFIG.replace("{system}", OS))
    project.write(f"{folder}/test_numbers.py", TESTS)
    project.commit()
    project.lanes("-C", folder, "ci", vendor, expect=0)
    project.commit()


def workflow_of(project, folder, token):
    commit_pipeline(project, "github")
    return Workflow(project.root, folder, **{"secrets.TOKEN": token, "secrets.DEPLOY": "deploy-key"}).play()


def merged(workflow):
    return json.loads(workflow.artifacts["lanes-report"]["result.json"])


def test_the_workflow_is_green_only_while_every_part_is_there(project, tmp_path):
    workflow = workflow_of(project, tmp_path / "machines", "all-is-well")
    assert set(workflow.results.values()) == {"success"}, workflow.machines[-1].output
    assert merged(workflow)["tests"]["total"] == merged(workflow)["tests"]["passed"] == 6
    assert {job["id"] for job in merged(workflow)["jobs"]} == {"main/tool", "main/unit", "main/last", f"{AWKWARD}/lint"}
    assert [(one.folder / "GITHUB_STEP_SUMMARY").exists() for one in workflow.machines] == [False, False, False, True]

    workflow.results[f"main_{OS}"] = "cancelled"
    assert workflow.play_job("lanes") == "failure"
    assert workflow.machines[-1].failed_steps == ["Check that every job passed"]

    workflow.results[f"main_{OS}"] = "success"
    del workflow.artifacts[f"lanes-part-main_{OS}-2"]
    assert workflow.play_job("lanes") == "failure"
    assert workflow.machines[-1].failed_steps == ["Merge"]
    assert any("2/2" in error["data"] for error in Step(workflow.machines[-1].output).all("error"))


def test_the_workflow_is_red_when_a_test_fails_and_says_so_once(project, tmp_path):
    workflow = workflow_of(project, tmp_path / "machines", "fail-at-3")
    assert workflow.results["lanes"] == "failure"
    failed_steps = [step for machine in workflow.machines for step in machine.failed_steps]
    assert failed_steps == ["Run", "Merge", "Check that every job passed"]
    assert (merged(workflow)["tests"]["failed"], merged(workflow)["tests"]["passed"]) == (1, 5)
    errors = [error for machine in workflow.machines for error in Step(machine.output).all("error")]
    assert [(error["file"], error["line"]) for error in errors if "file" in error] == [("test_numbers.py", "5")]


@pytest.mark.parametrize(("token", "failed"), [("all-is-well", 0), ("fail-at-3", 1)])
def test_the_build_chain_of_a_project_in_a_subfolder_counts_each_test_once(project, tmp_path, token, failed):
    commit_pipeline(project, "teamcity", "sub folder")
    secrets = {"%secret.TOKEN%": token, "%secret.DEPLOY%": "deploy-key"}
    passed, logs = builds.play(project.root, tmp_path / "agents", "Lanes", secrets)
    assert passed == (not failed), logs["Lanes"]
    messages = (line for log in logs.values() for line in log.splitlines() if "##teamcity" in line)
    report = tmp_path / "agents/Lanes/checkout/.lanes/ci/run/junit.xml"
    assert Build("\n".join(messages)).counts == junit_counts(report) == +Counter(passed=9 - failed, failed=failed)
