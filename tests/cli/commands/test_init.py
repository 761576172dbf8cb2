import json
import sys
import sysconfig
import zipfile

import pytest
import yaml

from lanes.app.first_config.config_text import starter_config
from tests.support import tool


def test_from_a_noxfile_it_takes_the_default_sessions(project):
    project.write("test_it.py", "def test_one(): pass")
    project.write(
        "noxfile.py",
        """
        import nox

        @nox.session(python=False, name="unit")
        def run_tests(session):
            session.run("python", "-m", "pytest")

        @nox.session(python=False)
        def lint(session): ...

        @nox.session(default=False)
        def release(session): ...
        """,
    )
    assert "lanes.register()" in project.lanes("init", expect=0).stdout
    run = project.run(expect=0)
    assert run.outcomes == {"main/unit": "passed", "main/lint": "passed"}
    assert run.result["tests"]["passed"] == 1


def test_from_plain_tests_in_two_languages(project):
    tool("npm")
    project.write("tests/test_it.py", "def test_one(): pass")
    project.write("package.json", json.dumps({"scripts": {"test": "exit 1"}}))
    project.lanes("init", expect=0)
    assert project.run(expect=1).outcomes == {"main/tests": "passed", "main/npm": "failed"}


@pytest.mark.parametrize("sessions", ["", "@nox.session(default=False)\ndef release(session): ..."])
def test_a_noxfile_without_default_sessions_leaves_the_tests(project, sessions):
    project.write("noxfile.py", f"import nox\n{sessions}")
    project.write("test_it.py", "def test_one(): pass")
    project.lanes("init", expect=0)
    assert project.run(expect=0).outcomes == {"main/tests": "passed"}


def test_it_invents_no_job_and_overwrites_no_file(project):
    assert "no tests" in project.lanes("init", expect=2).stderr
    assert not (project / "lanes.yaml").exists()
    mine = project.write("lanes.yaml", "mine")
    assert "already exists" in project.lanes("init", expect=2).stderr
    assert mine.read_text() == "mine"


def init(project):
    """Return the jobs that `lanes init` writes, and the comments after them as one line."""
    project.lanes("init", expect=0)
    text = (project / "lanes.yaml").read_text()
    project.lanes("plan", expect=0)
    return yaml.safe_load(text)["lanes"]["main"]["jobs"], " ".join(text.partition("# Left out:")[2].split())


def test_only_sessions_that_run_pytest_themselves_get_a_suite(project):
    project.write(
        "noxfile.py",
        """
        import nox

        COVERAGE = ["python", "-m", "coverage"]

        def in_uv(session, *command):
            session.run("uv", "run", *command)

        @nox.session
        def covered(session):
            session.run(*COVERAGE, "run", "-m", "pytest", *session.posargs)

        @nox.session
        def helper(session):
            in_uv(session, "pytest")

        @nox.session
        def built(session):
            args = ["python"]
            args += ["-m"]
            args.append("pytest")
            session.run(*args)

        @nox.session(python=["3.8", "3.12"])
        def old(session):
            session.run("pytest")

        @nox.session(requires=["covered"])
        def typing(session):
            session.install("pytest")
            in_uv(session, "--with", "pytest", "mypy")
            session.run("pytest", "--collect-only")
            session.run("python", "-I", "-m", "pytest")

        @nox.session(default=False)
        def tests(session):
            session.run("pytest")
        """,
    )
    project.write("Cargo.toml", "")
    jobs, left_out = init(project)
    assert [name for name in jobs if "suite" in jobs[name]] == ["covered", "helper", "built", "old-3.12"]
    assert [name for name in jobs if "suite" not in jobs[name]] == ["old-3.8", "typing"]
    assert left_out == "# - Nox sessions that do not run by default: tests # - the tests of Cargo.toml"


def test_the_test_session_is_taken_if_no_default_session_runs_pytest(project):
    sessions = [f"@nox.session(default=False)\ndef {name}(session): session.run('pytest')" for name in ("tests", "e2e")]
    project.write("noxfile.py", "\n".join(["import nox", "@nox.session\ndef lint(session): ...", *sessions]))
    jobs, left_out = init(project)
    assert jobs == {"tests": {"nox": "tests", "suite": "pytest"}, "lint": {"nox": "lint"}}
    assert left_out.endswith(": e2e")


def test_from_tox_it_takes_the_environment_list(project):
    project.write("noxfile.py", "import nox\n@nox.session\ndef release(session): ...")
    project.write(
        "tox.ini",
        """
        [tox]
        env_list = py3{8,12}, lint, {env:MORE:}
        [testenv]
        deps = pytest
        commands = coverage run -m pytest {posargs}
        [testenv:{lint,docs}]
        commands = pip install pytest
        """,
    )
    jobs, left_out = init(project)
    assert jobs == {"py38": {"tox": "py38"}, "py312": {"tox": "py312", "suite": "pytest"}, "lint": {"tox": "lint"}}
    for entry in ("not in env_list: docs", "{env:MORE:}", "the sessions in noxfile.py"):
        assert entry in left_out


def test_an_environment_with_a_pytest_that_is_too_old_gets_no_suite(project):
    old = ["pytest==6.2.5", "pytest ~= 6.0", "pytest>=5,<7", "pytest<7.0.0", "PyTest[dev]<=6.2"]
    new = ["pytest", "pytest>=6", "pytest<7.1", "pytest<10", "pytest==7.*", "pytest-cov<5", "pytest;python_version<'4'"]
    deps = "".join(f"    e{number}: {requirement}\n" for number, requirement in enumerate(old + new))
    last = len(old + new) - 1
    project.write("tox.ini", f"[tox]\nenv_list = e{{0-{last}}}\n[testenv]\ncommands = pytest\ndeps =\n{deps}")
    jobs, _ = init(project)
    assert ["suite" in keys for keys in jobs.values()] == [False] * len(old) + [True] * len(new)


def test_a_tox_ini_for_other_tools_is_not_a_tox_project(project):
    project.write("tox.ini", "[flake8]\nmax-line-length = 100")
    project.write("test_it.py", "def test_one(): pass")
    assert init(project) == ({"tests": {"run": ["python", "-m", "pytest"], "suite": "pytest"}}, "")


PROJECT = '[project]\nname = "a"\nversion = "1"\n'


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        ('[tool.uv]\n[dependency-groups]\ndev = ["pytest"]', "uv run python -m pytest"),
        ('[tool.uv]\n[build-system]\n[dependency-groups]\nci = ["pytest-cov"]', "uv run --group=ci pytest"),
        ('optional-dependencies.test = ["pytest"]\n[tool.uv]\n[build-system]', "uv run --extra=test pytest"),
        ('[build-system]\nbuild-backend = "uv_build"', "uv run --with=pytest pytest"),
        ('[tool.poetry.group.dev.dependencies]\npytest = "*"', "poetry install; poetry run pytest"),
        (
            '[tool.poetry.group.ci]\noptional = true\ndependencies.pytest = "*"',
            "poetry install --with=ci; poetry run pytest",
        ),
        ("[tool.hatch.envs.hatch-test]", "hatch test"),
        ('[tool.hatch.envs.default.scripts]\ncov = "pytest --cov"\ntest = "pytest {args:tests}"', "hatch run test"),
        ('[tool.hatch.envs.test.scripts]\nrun = ["coverage run -m pytest"]', "hatch run test:run"),
        ('[tool.hatch.version]\npath = "a.py"', "python -m pytest"),
    ],
)
def test_pytest_runs_through_the_tool_that_manages_the_project(tmp_path, settings, command):
    (tmp_path / "pyproject.toml").write_text(PROJECT + settings, "utf-8-sig")
    (tmp_path / "test_it.py").touch()
    [job] = yaml.safe_load(starter_config(tmp_path))["lanes"]["main"]["jobs"].values()
    assert "; ".join(filter(None, [job.get("setup"), " ".join(job["run"]).replace("python3", "python")])) == command
    assert job["suite"] == "pytest"


@pytest.mark.parametrize(
    ("testpaths", "jobs"), [("", ["tests", "one", "inner", "two"]), ('"tests", "libs/two"', ["tests", "one", "inner"])]
)
def test_each_test_of_a_uv_workspace_runs_once(project, testpaths, jobs):
    tool("uv")
    # The workspace's pytest is a local wheel that only points at the pytest of these tests.
    with zipfile.ZipFile(project / "pytest_here-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("here.pth", sysconfig.get_path("purelib"))
        wheel.writestr("pytest_here-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: pytest-here\nVersion: 1\n")
        wheel.writestr("pytest_here-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("pytest_here-1.dist-info/RECORD", "")
    project.write(
        "pyproject.toml",
        f"""
        dependency-groups.dev = ["pytest-here"]
        [tool.pytest.ini_options]
        testpaths = [{testpaths}]
        [tool.uv]
        no-index = true
        find-links = ["."]
        workspace = {{members = ["libs/*", "libs/one/inner"], exclude = ["libs/*.txt"]}}
        """,
    )
    for member in ("one", "one/inner", "two", "empty"):
        project.write(f"libs/{member}/pyproject.toml", f'[project]\nname = "{member.split("/")[-1]}"\nversion = "1"')
    for number, folder in enumerate(["tests", "libs/one", "libs/one/inner", "libs/two"]):
        project.write(f"{folder}/test_{number}.py", "def test_it(): pass")
    written, left_out = init(project)
    assert list(written) == jobs
    assert left_out.endswith("hold no test files: libs/empty")
    assert project.run(expect=0, env={"UV_PYTHON": sys.executable}).result["tests"]["passed"] == 4
