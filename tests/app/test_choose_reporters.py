import pytest

from tests.ci.github.runner import Step

GITHUB = {"GITHUB_ACTIONS": "true"}
TEAMCITY = {"TEAMCITY_VERSION": "2025.07"}


@pytest.mark.parametrize(
    ("env", "flags", "start"),
    [
        (GITHUB, [], "::group::main/hello"),
        (TEAMCITY, [], "##teamcity[blockOpened"),
        (GITHUB, ["--ci", "teamcity"], "##teamcity[blockOpened"),
        (TEAMCITY, ["--ci", "none"], "running"),
        ({"CI": "true", "TEAMCITY_VERSION": "", "GITHUB_ACTIONS": "false"}, [], "running"),
    ],
)
def test_the_flag_picks_the_reporter_and_else_the_server_does(project, env, flags, start):
    project.jobs("hello: {run: echo hello}")
    assert project.run(*flags, env=env | {"TMPDIR": project.root.parent}, expect=0).stdout.startswith(start)


def test_a_check_that_cannot_be_made_leaves_the_verdict_alone(project):
    project.jobs("hello: {run: echo hello}")
    [notice] = Step(project.run("--github-check", expect=0).stdout).all("notice")
    assert "GITHUB_TOKEN" in notice["data"]


def test_a_check_needs_the_github_reporter(project):
    project.jobs("hello: {run: touch ran}")
    assert "--github-check" in project.run("--github-check", "--ci", "none", expect=2).stderr
    assert not (project / "ran").exists()
