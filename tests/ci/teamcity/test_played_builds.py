"""The generated settings, played build by build."""

import json
from collections import Counter

import pytest

from lanes.system import OS
from tests.ci.played_project import PlayedProject, checked_wheels
from tests.ci.teamcity.builds import Server
from tests.ci.teamcity.server import Build, junit_counts
from tests.pythons import OWN

pytestmark = pytest.mark.skipif(OS != "linux", reason="The sample projects' machines run Linux.")

AWKWARD = "it's ${{ x }} 5%\n$HOME"
SHARDED = f"""
    ci: {{install: ., teamcity: {{setup: echo ready > ready}}}}
    lanes:
      main:
        shards: 2
        ci: {{on_every_machine: tool}}
        jobs:
          tool: {{run: 'cp "$(git rev-parse --show-toplevel)/ready" "a:b.sh"; chmod +x a:b.sh', artifacts: "a:b.sh"}}
          unit: {{run: [pytest], suite: pytest, needs: tool, secrets: [TOKEN]}}
          last: {{run: test -x "$LANES_NEEDS/tool/a:b.sh", needs: tool, after: unit, secrets: [DEPLOY]}}
      {json.dumps(AWKWARD)}:
        jobs:
          lint: {{run: "true"}}
"""
TESTS = """
    import os, pytest

    @pytest.mark.parametrize("number", range(6))
    def test_number(number):
        assert os.environ["TOKEN"] != f"fail-at-{number}"
"""
CACHED = """
    ci: {install: ., teamcity: {%s}}
    lanes:
      main:
        jobs:
          style: {run: [grep, -q, good, app.txt], cache: true}
"""


def commit_pipeline(project, config, folder="."):
    project.write(f"{folder}/lanes.yaml", config)
    project.commit()
    project.lanes("-C", folder, "ci", "teamcity", expect=0)
    project.commit()


def commit_on_branch(project, branch, files):
    project.git("checkout", "-q", "-b", branch)
    for name, text in files.items():
        project.write(name, text)
    project.lanes("ci", "teamcity", expect=0)
    project.commit()
    project.git("checkout", "-q", "main")


def job(build, id):
    return next(job for job in build.result["jobs"] if job["id"] == id)


def is_cached(build, id):
    return job(build, id)["outcome"] == "cached"


def test_a_chain_runs_each_job_once_through_a_failure_a_rerun_and_a_branch(project, tmp_path):
    played = PlayedProject(project, tmp_path, "teamcity")
    server = Server(project.root, tmp_path / "server")
    other_tests = f"Main_linux_{played.other_python}".replace(".", "_")

    played.break_other_python()
    failed = server.play()
    assert failed.failed_steps == {other_tests: ["Run"], "Lanes": ["Merge"]}, failed.logs
    assert played.take_tally() == played.every_job_once

    played.break_other_python(False)
    rerun = server.rerun_failed(failed)
    assert not rerun.failed_steps, rerun.logs
    assert played.take_tally() == Counter([f"tests {played.other_python}", "report"])
    result = rerun.merge.result
    assert result["tests"]["total"] == result["tests"]["passed"] == 2
    assert result["coverage"]["percent"] == 100
    built, *received = checked_wheels(result)
    assert received == [built, built]
    (versions,) = rerun.merge.run_folder.glob("jobs/*/**/versions.txt")
    assert len(set(versions.read_text().splitlines())) == 2
    assert not is_cached(rerun.merge, "lint/style")

    commit_on_branch(project, "feature", {"README": "No documentation has changed.\n"})
    branch = server.play(branch="feature")
    assert not branch.failed_steps, branch.logs
    assert played.take_tally() == played.every_job_once - Counter(["pages"])
    assert not list(branch["Docs_linux"].artifacts.iterdir())
    assert is_cached(branch.merge, "lint/style")


def test_path_filters_leave_a_machine_out_only_where_a_branch_is_known_to_have_no_such_change(project, tmp_path):
    project.write("docs/index.md", "Hello\n")
    config = """
        ci: {install: ., cache: false}
        lanes:
          docs:
            ci: {paths: [docs], teamcity: {setup: echo "setup has run"}}
            jobs: {pages: {run: "true"}}
    """
    commit_pipeline(project, config)
    commit_on_branch(project, "code", {"app.py": ""})
    commit_on_branch(project, "text", {"docs/index.md": "Goodbye\n"})
    server = Server(project.root, tmp_path / "server")

    def runs_docs(**options):
        chain = server.play(**options)
        assert not chain.failed_steps, chain.logs
        has_archive = bool(list(chain["Docs_linux"].artifacts.iterdir()))
        assert ("setup has run" in chain["Docs_linux"].log) == has_archive
        return has_archive

    assert runs_docs(branch="text")
    assert not runs_docs(branch="code")
    assert runs_docs(branch="code", is_personal=True)
    project.git("branch", "-m", "main", "trunk")
    assert runs_docs(branch="code", settings_from="trunk")


def test_a_branch_fails_until_it_is_built_with_its_own_settings(project, tmp_path):
    config = """
        ci: {install: ., cache: false, teamcity: {setup: echo one, after_merge: echo released}}
        lanes:
          main: {jobs: {unit: {run: "true"}}}
    """
    commit_pipeline(project, config)
    commit_on_branch(project, "lane", {"lanes.yaml": config + '      added: {jobs: {more: {run: "true"}}}\n'})
    commit_on_branch(project, "setup", {"lanes.yaml": config.replace("echo one", "echo two")})
    server = Server(project.root, tmp_path / "server")
    check = "Check that these settings are up to date"

    chain = server.play(branch="lane")
    assert chain.failed_steps == {"Lanes": ["Merge", check]}, chain.logs
    chain = server.play(branch="setup")
    assert chain.failed_steps == {"Lanes": [check]}, chain.logs
    assert "other settings than those in the checkout" in chain.merge.log
    assert "released" not in chain.merge.log

    chain = server.play(branch="setup", settings_from="setup")
    assert not chain.failed_steps, chain.logs
    assert "released" in chain.merge.log


def test_only_the_default_branch_leaves_a_pass_for_later_builds(project, tmp_path):
    project.write("app.txt", "good\n")
    # Every build fills the cache folder, whatever its branch, as a user's step or a job could.
    saving = "lanes caches save .lanes/ci/cache --run .lanes/ci/run"
    commit_pipeline(project, CACHED % f"after_run: {saving}")
    project.git("branch", "feature")
    server = Server(project.root, tmp_path / "server")

    def hits(**options):
        chain = server.play("Main_linux", **options)
        assert not chain.failed_steps, chain.logs
        return is_cached(chain["Main_linux"], "main/style")

    assert not hits(branch="feature")
    # What a branch leaves in the agent's checkout must not come back as a cache either.
    assert server.agent.passes(f"PATH=$PWD/.lanes/ci/bin:$PATH {saving}", {})
    assert not hits(is_personal=True)
    assert not list(server.caches.iterdir())
    assert not hits()
    assert hits()


def test_a_cache_that_is_too_large_or_damaged_does_not_fail_the_build(project, tmp_path):
    project.write("app.txt", "good\n")
    commit_pipeline(project, CACHED % "max_cache_size: 1KB")
    server = Server(project.root, tmp_path / "server", has_branch_specification=False)
    damaged = server.caches / "lanes-main-linux/lanes-cache.json"
    damaged.parent.mkdir()
    damaged.write_text("{")

    chain = server.play("Main_linux")
    assert not chain.failed_steps, chain.logs
    assert "No cache is published, because it is larger than ci.teamcity.max_cache_size." in chain.logs
    assert list(damaged.parent.iterdir()) == [damaged]


def test_steps_get_an_empty_environment_of_the_machines_python_and_their_text_unchanged(project, tmp_path):
    config = """
        ci:
          install: .
          cache: false
          teamcity:
            env: {SHARE: 100% of %build.number%, LEVEL: project}
            setup: 'python -c "import sys; print(sys.prefix)"; pip --version; ! python -c "import msgspec"'
            after_run: [{run: echo "cleaned up $SHARE $LEVEL", always: true}, {name: Upload, run: "true"}]
            after_merge: [{name: Release, run: "true"}, {name: Notify, run: "true", always: true}]
        lanes:
          main:
            ci: {teamcity: {env: {LEVEL: lane}, after_run: [{name: Fail, run: "false"}]}}
            jobs: {unit: {run: "true", python: OWN}}
    """
    commit_pipeline(project, config.replace("OWN", OWN))
    server = Server(project.root, tmp_path / "server")
    chain = server.play()
    machine = chain["Main_linux"]
    assert chain.failed_steps == {"Main_linux": ["Fail"], "Lanes": []}, chain.logs
    venv = server.agent.checkout / ".lanes/ci/project-venv"
    assert f"\n{venv}\npip " in machine.log
    assert f" from {venv}/" in machine.log
    assert "cleaned up 100% of %build.number% lane\n" in machine.log
    assert chain.merge.steps[-2:] == ["Teardown", "Notify"]


def test_a_machine_still_runs_after_its_source_has_failed_and_is_rerun_with_it(project, tmp_path):
    config = f"""
        ci: {{install: ., cache: false}}
        lanes:
          build: {{jobs: {{wheel: {{run: 'test -e "{tmp_path}/repaired" && date > wheel', artifacts: wheel}}}}}}
          main: {{jobs: {{check: {{run: cat wheel, needs: build/wheel}}, lint: {{run: "true"}}}}}}
    """
    commit_pipeline(project, config)
    server = Server(project.root, tmp_path / "server")
    failed = server.play()
    assert list(failed.failed_steps) == ["Build_linux", "Main_linux", "Lanes"], failed.logs
    assert job(failed.merge, "main/lint")["outcome"] == "passed"

    (tmp_path / "repaired").touch()
    rerun = server.rerun_failed(failed)
    assert not rerun.failed_steps, rerun.logs


@pytest.mark.parametrize(("token", "failed"), [("all-is-well", 0), ("fail-at-3", 1)])
def test_the_build_chain_of_a_project_in_a_subfolder_counts_each_test_once(project, tmp_path, token, failed):
    project.write("sub folder/test_numbers.py", TESTS)
    commit_pipeline(project, SHARDED, "sub folder")
    secrets = {"%secret.TOKEN%": token, "%secret.DEPLOY%": "deploy-key"}
    chain = Server(project.root, tmp_path / "server", secrets).play()
    assert chain.merge.passed == (not failed), chain.logs
    messages = "\n".join(line for line in chain.logs.splitlines() if "##teamcity" in line)
    expected = +Counter(passed=10 - failed, failed=failed)  # Six tests, `tool` on each shard, `last` and `lint`.
    assert Build(messages).counts == junit_counts(chain.merge.run_folder / "junit.xml") == expected


def test_a_machine_that_an_unchanged_lane_shares_with_a_scheduled_one_does_not_fail_a_branch(project, tmp_path):
    project.write("docs/index.md", "Hello\n")
    config = """
        ci: {install: ., cache: false}
        lanes:
          docs: {ci: {paths: [docs]}, jobs: {pages: {run: "true"}}}
          nightly:
            ci: {teamcity: {triggers: {schedule: 0 3 * * *}}}
            jobs: {links: {run: "true", needs: docs/pages}}
    """
    commit_pipeline(project, config)
    commit_on_branch(project, "code", {"app.py": ""})
    chain = Server(project.root, tmp_path / "server").play("Lanes_2", branch="code")
    assert not chain.failed_steps, chain.logs
