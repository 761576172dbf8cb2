"""Jobs that run tox. Their environments are empty and use the pytest of these tests, so they need no package index."""

import os
import sys
import sysconfig
import textwrap

import pytest
import yaml

from tests.support import LANES, nonzero, tool

PYTEST = f"{sys.executable} -m pytest -p no:randomly"
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
BASE = """
[testenv]
skip_install = true
allowlist_externals = *
"""
TWO_TESTS = "def test_one(): pass\ndef test_two(): pass"
# Each process waits until a second one has started, which proves that they overlap.
MEET = """
import os, pathlib, sys, time
pathlib.Path(f"met-{os.getpid()}").write_text(sys.prefix)
deadline = time.time() + 60
while len(list(pathlib.Path().glob("met-*"))) < 2:
    assert time.time() < deadline
    time.sleep(0.02)
"""


@pytest.fixture(autouse=True)
def tox_without_pip(monkeypatch):
    tool("tox")
    monkeypatch.setenv("VIRTUALENV_NO_SEED", "1")


def write_tox_ini(project, text):
    project.write("tox.ini", BASE + textwrap.dedent(text))


def environments_that_met(project):
    return sorted(os.path.basename(path.read_text()) for path in project.root.glob("met-*"))


def test_the_outcome_comes_from_what_tox_reports(project):
    write_tox_ini(
        project,
        """
        [testenv:good]
        commands = python -c pass
        [testenv:bad]
        commands = python -c "exit(3)"
        [testenv:elsewhere]
        platform = plan9
        commands = python -c pass
        [testenv:empty]
        [testenv:absent]
        base_python = {env:UNSET:python3.99}
        commands = python -c pass
        [tox]
        skip_missing_interpreters = true
        """,
    )
    names = ["good", "bad", "elsewhere", "empty", "absent", "py", "good-typo"]
    project.jobs("".join(f"{name}: {{tox: {name}}}\n" for name in names))
    run = project.run(expect=1, env={"TOX_SKIP_ENV": "good"})
    assert [run.outcomes[f"main/{name}"] for name in names] == [
        *("passed", "failed", "skipped", "passed"),
        *("error", "error", "error"),
    ]
    assert run.job("main/bad")["reason"] == "tox environment bad failed with exit code 3"
    assert "does not match plan9" in run.job("main/elsewhere")["reason"]
    assert "has no commands" in run.job("main/empty")["notes"][0]
    assert "python3.99. Install it" in run.job("main/absent")["reason"]
    assert "ran no command" in run.job("main/py")["reason"]
    assert "did not run the environment good-typo" in run.job("main/good-typo")["reason"]


def test_an_environment_whose_commands_tox_leaves_out_does_not_pass(project):
    write_tox_ini(project, "[testenv:unit]\ncommands = false")
    project.jobs("unit: {tox: unit}")
    assert project.run(env={"TOX_NO_TEST": "1"}).outcomes == {"main/unit": "error"}


def test_an_ignored_outcome_is_an_allowed_failure(project):
    write_tox_ini(project, "[testenv:next]\nignore_outcome = True\ncommands = false")
    project.jobs("next: {tox: next}\nstrict: {tox: next, allow_failure: false}")
    assert project.run("main/next", expect=0).outcomes == {"main/next": "failed"}
    assert "tox ignores that outcome" in project.run("main/strict", expect=1).job("main/strict")["reason"]


def test_arguments_and_declared_variables_reach_the_commands_and_secrets_stay_out_of_tox_logs(project):
    project.write(
        "show.py",
        """
        import os, sys
        print(sys.argv[1:], *(os.environ.get(name) for name in "MODE MATRIX_DB LANES_JOB_LANE OWN OUTER".split()))
        print("got", os.environ["DB_LOGIN"])
        """,
    )
    write_tox_ini(project, "[testenv:unit]\npass_env = X\nset_env = OWN=tox\ncommands = python show.py {posargs}")
    project.jobs("unit: {tox: unit, args: [a b], env: {MODE: fast, OWN: job}, secrets: DB_LOGIN, matrix: {db: [pg]}}")
    run = project.run("--", "-x", expect=0, env={"DB_LOGIN": "correct-horse-battery", "OUTER": "1"})
    log = run.log("main/unit[db=pg]")
    assert "['a b', '-x'] fast pg main tox None\ngot ***" in log
    files = [path for path in (project / ".tox").rglob("*") if path.is_file() and not path.is_symlink()]
    assert not [path for path in files if b"correct-horse" in path.read_bytes()]
    assert "tox run -e unit -- 'a b'" in project.lanes("plan", expect=0).stdout


TOML = f"""
skip_install = true
allowlist_externals = ["*"]
pass_env = ["HOME"]
set_env = {{PYTHONPATH = "lib", PYTEST_PLUGINS = "helper"}}
commands = [{PYTEST.split()}]
"""
CONFIGS = {
    "tox.ini": f"{BASE}[testenv:unit]\npass_env = HOME\nset_env = PYTHONPATH=lib\ncommands = {PYTEST}",
    "tox.toml": f"[env.unit]{TOML}",
    "pyproject.toml": f"[tool.tox.env.unit]{TOML}",
}


@pytest.mark.parametrize(
    ("command", "config"),
    [
        ("tox: unit, workers: 2", "tox.ini"),
        ("tox: unit, workers: 2, worker_mode: command", "tox.ini"),
        ("run: [tox, run, -e, unit]", "tox.toml"),
        ("run: sh ci.sh, workers: 2, worker_mode: command", "pyproject.toml"),
    ],
)
def test_a_suite_runs_through_tox(project, command, config):
    project.write(config, CONFIGS[config])
    project.write("ci.sh", "python -m tox -e unit")
    project.write("lib/helper.py", "")
    project.write("test_it.py", f"import helper\n{TWO_TESTS}\ndef test_bad(): assert False")
    project.jobs(f"unit: {{{command}, suite: pytest}}")
    run = project.run(expect=1)
    assert run.job("main/unit")["reason"] == "1 test failed"
    assert nonzero(run.result["tests"]) == {"total": 3, "passed": 2, "failed": 1}


def test_a_tox_that_ignores_pythonpath_still_loads_the_plugin(project):
    project.write("bin/tox", f"#!{sys.executable} -E\nfrom tox.run import run\nrun()", executable=True)
    write_tox_ini(project, f"[testenv:unit]\ncommands = {PYTEST}")
    project.write("test_it.py", TWO_TESTS)
    path = f"{project / 'bin'}:{os.environ['PATH']}"
    project.jobs("key: {tox: unit, suite: pytest}\nscript: {run: tox -e unit, suite: pytest}")
    assert project.run(expect=0, env={"PATH": path}).result["tests"]["passed"] == 4


def test_a_copy_cannot_import_the_checkout_through_tox(project):
    project.write("src/answer.py", "")
    write_tox_ini(
        project, f'[testenv:unit]\nset_env = PYTHONPATH={project / "src"}\ncommands = python -c "import answer"'
    )
    project.commit()
    project.jobs("unit: {tox: unit, workspace: copy}")
    assert "must test its copy" in project.run(expect=1).log("main/unit")


def test_two_jobs_run_one_environment_side_by_side_in_separate_folders(project):
    project.write("meet.py", MEET)
    write_tox_ini(project, "[testenv:unit]\ncommands = python meet.py")
    project.jobs("a: {tox: unit}\nb: {run: tox -e unit}")
    project.run("-j2", expect=0)
    assert environments_that_met(project) == ["unit", "unit+2"]


def test_environments_that_share_a_folder_take_turns(project):
    write_tox_ini(project, "[testenv:{a,b}]\nenv_dir = {work_dir}/both\ncommands = sh -c 'mkdir x; sleep .5; rmdir x'")
    project.jobs("a: {tox: a}\nb: {tox: b}")
    project.run("-j2", expect=0)


def test_jobs_share_a_provisioned_tox_and_still_overlap(project):
    project.write("meet.py", MEET)
    project.write(
        "install.py",
        f"""
        import pathlib, sysconfig
        site = pathlib.Path(sysconfig.get_path("purelib"))
        (site / "tox.pth").write_text({sysconfig.get_path("purelib")!r})
        (site / "extra-1.dist-info").mkdir()
        (site / "extra-1.dist-info/METADATA").write_text("Name: extra\\nVersion: 1")
        """,
    )
    write_tox_ini(
        project,
        f"""
        commands =
            python meet.py
            {PYTEST}
        [tox]
        requires = extra
        env_list = a, b
        [testenv:.tox]
        install_command = python install.py {{packages}}
        list_dependencies_command = python -c pass
        """,
    )
    project.write("test_it.py", TWO_TESTS)
    project.jobs("a: {tox: a, suite: pytest}\nb: {tox: b, suite: pytest}")
    run = project.run("-j2", "--fresh", expect=0)
    assert "provisioned" in run.log("main/a")
    assert run.result["tests"]["passed"] == 4


def test_environments_build_the_project_one_at_a_time(project, monkeypatch):
    project.write("pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]')
    project.write(
        "backend.py",
        """
        import os, time, zipfile

        def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
            os.mkdir("build")
            time.sleep(0.5)
            with zipfile.ZipFile(f"{wheel_directory}/a-1-py3-none-any.whl", "w") as wheel:
                wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: a\\nVersion: 1")
            os.rmdir("build")
            return "a-1-py3-none-any.whl"
        """,
    )
    project.write(
        "tox.ini",
        """
        [testenv:{a,b}]
        package = wheel
        package_env = .pkg-{env_name}
        install_command = python -c pass {packages}
        commands = python -c pass
        """,
    )
    project.jobs("a: {tox: a}\nb: {tox: b}")
    project.run("-j2", expect=0)


def test_depends_orders_the_selected_jobs_and_adds_none(project):
    write_tox_ini(
        project,
        """
        commands = sh -c 'echo {env_name} >> order'
        [testenv:report]
        depends = unit-{a,b}
        [testenv:unit-{a,b}]
        """,
    )
    project.jobs("all: {tox: '${{ matrix.name }}', matrix: {name: [report, unit-a, unit-b]}}")
    assert "after main/all[name=unit-a]" in project.lanes("plan", expect=0).stdout
    project.run("-j3", expect=0)
    assert (project / "order").read_text().split()[2:] == ["report"]
    assert "1 job to run" in project.lanes("plan", "--matrix", "name=report", expect=0).stdout

    project.jobs("report: {tox: report}\nunit: {tox: unit-a, needs: report}")
    assert "cycle" in project.lanes("plan", expect=2).stderr


def test_a_pipeline_gives_its_merge_the_secrets_of_a_job_that_depends_leaves_to_it(project):
    write_tox_ini(project, "[testenv:unit]\n[testenv:report]\ndepends = unit")
    jobs = "{unit: {tox: unit, suite: pytest}, report: {tox: report, secrets: [UPLOAD_TOKEN]}}"
    project.write("lanes.yaml", f"lanes: {{main: {{shards: 2, jobs: {jobs}}}}}")
    project.commit()
    project.lanes("ci", "github", expect=0)
    workflow = yaml.safe_load((project / ".github/workflows/lanes.yml").read_text())
    assert ["UPLOAD_TOKEN" in str(job) for job in workflow["jobs"].values() if "lanes merge" in str(job)] == [True]


def test_an_environment_is_kept_until_fresh(project):
    write_tox_ini(project, "[testenv:unit]\ncommands = mkdir {env_dir}/used")
    project.jobs("unit: {tox: unit}")
    project.run(expect=0)
    project.run(expect=1)
    project.run("--fresh", expect=0)


def test_the_python_key_is_for_an_environment_that_names_none(project):
    tool("python3.12")
    write_tox_ini(project, "[testenv:unit]\ncommands = python -V")
    project.jobs(f"unit: {{tox: unit, python: {sorted({VERSION, '3.12'})}}}")
    run = project.run(expect=0)
    for version in (VERSION, "3.12"):
        assert f"\nPython {version}." in run.log(f"main/unit[python={version}]")
        assert (project / f".tox/unit+{version}/pyvenv.cfg").exists()


def test_a_cached_job_runs_again_when_the_tox_config_changes(project):
    write_tox_ini(project, "[testenv:unit]\ncommands = true")
    project.write("data", "")
    project.jobs("unit: {tox: unit, inputs: data, trust_inputs: true}")
    project.run(expect=0)
    assert project.run(expect=0).outcomes == {"main/unit": "cached"}
    write_tox_ini(project, "[testenv:unit]\ncommands = true\ncommands_post = python -m no_such_module")
    project.run(expect=1)


def test_a_missing_tox_fails_the_preflight(project):
    project.jobs("unit: {tox: unit}")
    # Lanes runs on a Python whose folder of programs is empty.
    hide_tox = f"import runpy, sysconfig; sysconfig.get_path = lambda *_, **__: {str(project / 'none')!r}"
    program = [LANES[0], "-c", f"{hide_tox}; runpy.run_module('lanes', run_name='__main__')"]
    stderr = project.run(expect=2, env={"PATH": os.defpath}, program=program).stderr
    assert "tox, for main/unit: it is not in .venv, on the PATH or beside Lanes. Install it" in stderr


@pytest.mark.parametrize("name", ["a,b", "ALL", "py{311,312}", "", "-r"])
def test_the_key_names_one_environment(project, name):
    project.jobs(f"unit: {{tox: '{name}'}}")
    assert "'tox' names one environment" in project.lanes("plan", expect=2).stderr
