"""Generated workflows, played machine by machine."""

import gzip
import json
import os
from collections import Counter

import pytest

from tests.ci.github.actions import MAIN, Repository
from tests.ci.github.runner import Step
from tests.ci.played_project import PlayedProject, checked_wheels
from tests.pythons import OWN

AWKWARD = "it's ${{ x }} 5%\n$HOME"


@pytest.fixture
def played(project, tmp_path):
    return PlayedProject(project, tmp_path, "github")


@pytest.fixture
def repository(project, tmp_path):
    return Repository(project, tmp_path / "machines")


def commit_workflow(project, config, folder="."):
    project.write(f"{folder}/lanes.yaml", config)
    project.commit()
    project.lanes("-C", folder, "ci", "github", expect=0)
    project.commit()


def outcomes(run):
    return {job["id"]: job["outcome"] for job in run.merged["jobs"]}


def test_each_job_runs_once_and_the_next_run_has_a_warm_cache(played, repository):
    run = repository.start()

    assert run.results["lanes"] == "success", run.failures
    assert played.take_tally() == played.every_job_once
    assert {name: machine.pythons for name, machine in run.machines.items() if machine.pythons} == {
        f"main (linux, Python {version})": [version] for version in (OWN, played.other_python)
    }
    built, *received = checked_wheels(run.merged)
    assert received == [built, built]
    assert (run.merged["coverage"]["percent"], run.merged["coverage"]["verdict"]) == (100, "met")
    assert run.merged["tests"]["total"] == 2
    versions = run.machines["lanes"].checkout / "versions.txt"
    assert sorted(line.split()[1].rpartition(".")[0] for line in versions.read_text().splitlines()) == sorted(
        [OWN, played.other_python]
    )
    assert outcomes(run)["lint/style"] == "passed"
    assert [name for name, machine in run.machines.items() if (machine.folder / "summary").exists()] == ["lanes"]

    pull_request = repository.pull_request({"README.md": "Only this file is new.\n"})

    assert pull_request.results["lanes"] == "success", pull_request.failures
    assert pull_request.results["docs"] == "skipped"
    assert played.take_tally() == played.every_job_once - Counter(["pages"])
    assert (outcomes(pull_request)["lint/style"], outcomes(pull_request)["docs/pages"]) == ("cached", "skipped")


def test_one_failed_machine_is_run_again_alone(played, repository):
    played.break_other_python()
    run = repository.start()
    failed = f"main (linux, Python {played.other_python})"
    assert run.failed_steps == {failed: ["Run"], "lanes": ["Merge", "Check that every job passed"]}
    errors = [error for machine in run.machines.values() for error in Step(machine.output).all("error")]
    assert [(error["file"], error["line"]) for error in errors if "file" in error] == [("test_app.py", "5")]
    assert played.take_tally() == played.every_job_once

    played.break_other_python(False)
    run.rerun_failed_jobs()

    assert run.results["lanes"] == "success", run.failures
    assert played.take_tally() == Counter([f"tests {played.other_python}", "report"])
    assert len(set(checked_wheels(run.merged))) == 1
    assert run.merged["coverage"]["percent"] == 100

    # A second build is another file than the one that the tests have checked.
    run.rerun_job("build")
    assert run.play_job("lanes") == "failure"
    assert "used the results of another run of build (linux)" in run.merged["problems"][0]


FILTERED = """
    ci: {install: .}
    lanes:
      docs:
        ci: {paths: ["docs/**", "!**.txt"]}
        jobs: {pages: {run: [grep, -q, Hello, docs/index.md], cache: true}}
"""


def test_the_merge_accepts_a_skip_only_if_the_paths_are_unchanged(project, repository):
    project.write("docs/index.md", "Hello\n")
    commit_workflow(project, FILTERED)
    unrelated = repository.pull_request({"docs/notes.txt": "A note\n"})
    assert (unrelated.results["docs"], unrelated.results["lanes"]) == ("skipped", "success"), unrelated.failures
    assert (unrelated.merged["outcome"], unrelated.merged["jobs"][0]["skipped_for"]) == ("skipped", "paths")

    related = repository.pull_request({"docs/more.md": "More\n"})
    assert outcomes(related) == {"docs/pages": "passed"}
    related.artifacts.clear()
    related.outputs["changes"] = {"unchanged": '["docs"]'}
    assert (related.play_job("docs"), related.play_job("lanes")) == ("skipped", "failure")
    assert "no result from docs (linux)" in " ".join(related.merged["problems"])

    # The pull request's pass stays out of the main branch's cache, and a push is never filtered.
    assert MAIN not in [ref for ref, _, _ in repository.cache]
    assert outcomes(repository.start()) == {"docs/pages": "passed"}


SHARDED = f"""
    ci: {{install: ., github: {{setup: echo ready > ready}}}}
    lanes:
      main:
        shards: 2
        jobs:
          tool: {{run: 'cp "$(git rev-parse --show-toplevel)/ready" "a:b.sh"; chmod +x a:b.sh', artifacts: "a:b.sh"}}
          unit: {{run: [pytest], suite: pytest, needs: tool, secrets: [TOKEN]}}
          last: {{run: test -x "$LANES_NEEDS/tool/a:b.sh", needs: tool, after: unit, secrets: [DEPLOY]}}
      {json.dumps(AWKWARD)}:
        jobs:
          lint: {{run: "test -x a:b.sh", needs: main/tool}}
"""
NUMBERS = """
    import os, pytest

    @pytest.mark.parametrize("number", range(6))
    def test_number(number):
        assert os.environ["TOKEN"]
"""


def test_a_project_in_a_subfolder_is_green_only_while_every_shard_is_there(project, repository):
    project.write("sub folder/test_numbers.py", NUMBERS)
    commit_workflow(project, SHARDED, "sub folder")
    run = repository.start(**{"secrets.TOKEN": "all-is-well", "secrets.DEPLOY": "deploy-key"})
    assert set(run.results.values()) == {"success"}, run.failures
    assert run.merged["tests"]["total"] == run.merged["tests"]["passed"] == 6
    assert set(outcomes(run)) == {"main/tool", "main/unit", "main/last", f"{AWKWARD}/lint"}
    assert not any(b"all-is-well" in archive for _, _, archive in repository.cache)

    run.results["main_2"] = "cancelled"
    assert run.play_job("lanes") == "failure"
    assert run.failed_steps == {"lanes": ["Check that every job passed"]}

    run.results["main_2"] = "success"
    del run.artifacts["lanes-part-main_2-main-linux-unit-2of2"]
    assert run.play_job("lanes") == "failure"
    assert run.failed_steps == {"lanes": ["Merge"]}
    assert any("2/2" in error["data"] for error in Step(run.machines["lanes"].output).all("error"))


RELEASE = """
    ci:
      install: .
      github:
        tags: v*
        env: {COLOUR: "${{ vars.COLOUR || 'green' }}", SITE: "${{ 'test-env.example.com' }}"}
        after_run: echo "$COLOUR" > after-run
        after_merge: test -f "$RUNNER_TEMP/lanes/run/junit.xml"
        jobs:
          by-hand: {needs: [], steps: 'test "${{ vars.BY_HAND }}" != fail'}
          release:
            if: github.ref_type == 'tag'
            environment: pypi
            permissions: {id-token: write}
            artifacts: build/wheel
            steps: cat dist/app.whl > released
    lanes:
      build:
        jobs: {wheel: {run: mkdir dist; echo "$COLOUR" > dist/app.whl, artifacts: dist}}
      nightly:
        ci: {github: {triggers: {schedule: 0 3 * * *}}}
        jobs: {slow: {run: "false"}}
"""


def test_a_release_follows_a_green_merge_with_the_artifacts_that_were_checked(project, repository):
    commit_workflow(project, RELEASE)
    run = repository.start(ref="refs/tags/v1")
    assert (run.results["nightly"], run.results["release"]) == ("skipped", "success"), run.failures
    assert (run.machines["release"].checkout / "released").read_text() == "green\n"
    assert (run.machines["build (linux)"].checkout / "after-run").read_text() == "green\n"
    assert not repository.cache

    run = repository.start(ref="refs/tags/v2", **{"vars.BY_HAND": "fail"})
    assert (run.results["lanes"], run.results["release"]) == ("failure", "skipped")


def test_only_the_program_lanes_reaches_the_path(project, repository):
    commit_workflow(project, "ci: {install: .}\nlanes: {main: {jobs: {path: {run: echo $PATH > path}}}}")
    machine = repository.start().machines["main (linux)"]
    folders = (machine.checkout / "path").read_text().strip().split(os.pathsep)
    [added] = [folder for folder in folders if folder.startswith(machine.env["RUNNER_TEMP"])]
    assert os.listdir(added) == ["lanes"]


def test_a_secret_that_a_setup_step_passes_on_is_masked_in_the_uploads(project, repository):
    config = """
        ci: {install: ., github: {setup: 'echo "DATABASE=${{ secrets.DSN }} ${{ github.token }}" >> "$GITHUB_ENV"'}}
        lanes: {main: {jobs: {show: {run: env | tee env.txt, artifacts: env.txt}}}}
    """
    commit_workflow(project, config)
    run = repository.start(**{"secrets.DSN": "host=db;word=swordfish", "github.token": "ghs_swordfish"})
    uploaded = gzip.decompress(run.artifacts["lanes-report"]["run.tgz"])
    assert (b"DATABASE=" in uploaded, b"swordfish" in uploaded, b"SECRET_1=" in uploaded) == (True, False, False)
