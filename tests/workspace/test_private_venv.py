import pytest

from lanes.environment_folders import ENVIRONMENTS
from tests.pythons import OWN, SHOW_VERSION, other_python
from tests.support import tool, user_environment

OFFLINE = {"UV_OFFLINE": "1", "UV_PYTHON_DOWNLOADS": "never"}


@pytest.fixture
def uv_project(project):
    """A uv project whose `.venv` holds a file of the user's."""
    project.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.11'")
    project.lanes("sync", "--python", OWN, program=[tool("uv")], env=OFFLINE, expect=0)
    project.write(".venv/mine", "")
    project.write("show.py", SHOW_VERSION)
    yield project
    assert (project / ".venv/mine").exists()


def test_cells_run_together_in_kept_environments_of_their_own(uv_project):
    other, _ = other_python()
    uv_project.jobs(f"""
        a:
          python: [{OWN}, {other}]
          timeout: 60s
          run: |
            uv run show.py
            touch began-$MATRIX_PYTHON
            until test -e began-{OWN} -a -e began-{other}; do sleep 0.05; done
        """)
    run = uv_project.run("-j", "2", expect=0, env=OFFLINE)
    for version in (OWN, other):
        assert f"version {version}" in run.log(f"main/a[python={version}]")
    environments = sorted((uv_project / ENVIRONMENTS).glob("*/uv"))
    assert {(folder.parent / "job").read_text() for folder in environments} == run.outcomes.keys()
    assert all(folder.with_suffix(".lock").exists() for folder in environments)

    for folder in environments:
        (folder / "kept").touch()
    uv_project.run(expect=0, env=OFFLINE)
    assert all((folder / "kept").exists() for folder in environments)
    uv_project.run("--fresh", "--python", other, expect=0, env=OFFLINE)
    assert [OWN in folder.parent.name for folder in environments if (folder / "kept").exists()] == [True]


@pytest.mark.parametrize("command", ["uv run show.py", "cd . && uv run show.py", "u=u; ${u}v run show.py"])
def test_even_a_single_job_leaves_the_users_environment_alone(uv_project, command):
    other, _ = other_python()
    uv_project.jobs(f"a: {{python: {other}, run: '{command}'}}")
    assert f"version {other}" in uv_project.run(expect=0, env=OFFLINE).log("main/a")


def test_fresh_keeps_what_a_needed_job_has_just_installed(uv_project):
    uv_project.jobs(f"""
        sync: {{python: {OWN}, run: uv sync && touch $UV_PROJECT_ENVIRONMENT/synced}}
        tests: {{python: {OWN}, needs: sync, run: uv run --no-sync test -e $UV_PROJECT_ENVIRONMENT/synced}}
        """)
    uv_project.run("--fresh", expect=0, env=OFFLINE)


def test_an_environment_for_an_earlier_python_does_not_stay_on_the_path(uv_project):
    other, _ = other_python()
    env = OFFLINE | {"PATH": f"{uv_project / '.venv/bin'}:{user_environment()['PATH']}"}
    for version in (OWN, other):
        uv_project.jobs(f"a: {{python: {version}, run: python show.py && uv sync}}")
        assert f"version {version}" in uv_project.run(expect=0, env=env).log("main/a")
