"""pytest under Nox."""

import pytest

from tests.runners.support import configure, counts, notes, passing, write_tests
from tests.support import Project

NOXFILE = """
import os, sys, time
import nox

nox.options.default_venv_backend = "none"

def pytest(session, *args, **options):
    session.run(sys.executable, "-m", "pytest", "-q", *args, **options)

@nox.session
def own_path(session):
    pytest(session, "tests", "needs_src", env={"PYTHONPATH": "src", "COVERAGE_FILE": "own"})

@nox.session
def no_outer_env(session):
    names = ("LANES_JOB_DIR", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    pytest(session, "tests", include_outer_env=False, env={name: os.environ[name] for name in names})

@nox.session
def calls(session):
    pytest(session, "flaky")
    pytest(session, "tests")

@nox.session
def skips(session):
    session.skip("not here")

@nox.session
def fails_later(session):
    pytest(session, "tests")
    session.error("the docs are stale")

@nox.session(python="3.4", venv_backend="venv")
def no_python(session):
    pytest(session, "tests")

@nox.session(venv_backend="virtualenv", venv_params=["--no-seed"])
def installs(session):
    # A stand-in for pip that fails if another worker is inside it.
    site = session.run("python", "-c", "import site; print(site.getsitepackages()[0])", silent=True).strip()
    with open(f"{site}/pip.py", "w") as pip:
        pip.write("import os, time; os.mkdir('build'); time.sleep(0.5); os.rmdir('build')")
    session.install(".")
    with open(f"{os.environ['LANES_JOB_DIR']}/environments", "a") as file:
        print(site, file=file)
    pytest(session, "tests", external=True)
"""
JOBS = {
    "own_path": {"workers": 2, "worker_mode": "command"},
    "no_outer_env": {"workers": 2},
    "calls": {"workers": 2, "retries": 1},
    "skips": {},
    "fails_later": {"retries": 1},
    "no_python": {},
    "installs": {"workers": 2},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.write("noxfile.py", NOXFILE)
    project.write("pytest.ini", "")
    project.write("src/library.py", "")
    write_tests(project, "tests/test_plain.py", passing("a", "b"))
    write_tests(project, "flaky/test_flaky.py", "def test_flaky(): assert not first_time('flaky')")
    source = "import library\n@pytest.mark.parametrize('n', 'ab')\ndef test_c(n): note(os.environ['COVERAGE_FILE'])"
    write_tests(project, "needs_src/test_src.py", source)
    configure(project, {"main": {name: {"nox": name, "suite": "pytest"} | keys for name, keys in JOBS.items()}})
    yield project.run()
    project.close()


def test_the_plugin_survives_a_sessions_own_pythonpath_and_coverage_files_stay_apart(run):
    assert run.outcomes["main/own_path"] == "passed"
    assert sorted(notes(run, "main/own_path")) == ["a", "b", "own.main-own_path-s1w1a1", "own.main-own_path-s1w2a1"]


def test_the_plugin_survives_a_session_without_the_outer_environment(run):
    assert run.outcomes["main/no_outer_env"] == "passed"
    assert sorted(notes(run, "main/no_outer_env")) == ["a", "b"]


def test_an_empty_part_lets_the_session_go_on_and_a_retry_reaches_its_later_calls(run):
    job = run.job("main/calls")
    assert (job["outcome"], counts(job)) == ("flaky", {"passed": 3, "flaky": 1})
    assert sorted(notes(run, "main/calls")) == ["a", "b"]


def test_a_session_that_skips_is_skipped_and_a_missing_interpreter_is_an_error(run):
    assert (run.outcomes["main/skips"], run.job("main/skips")["reason"]) == ("skipped", "not here")
    assert run.outcomes["main/no_python"] == "error"
    assert "3.4" in run.job("main/no_python")["reason"]


def test_a_session_that_fails_after_its_tests_is_not_retried(run):
    job = run.job("main/fails_later")
    assert (job["outcome"], job["attempts"], counts(job)) == ("failed", 1, {"passed": 2})
    assert "the docs are stale" in job["reason"]


def test_a_session_without_a_suite_cannot_drop_the_guard_against_imports_from_the_checkout(project):
    project.write("src/library.py", "")
    project.write(
        "noxfile.py",
        f"""
        import sys, nox

        @nox.session(python=False)
        def imports(session):
            session.run(sys.executable, "-c", "import library", env={{"PYTHONPATH": "{project / "src"}"}})
        """,
    )
    project.jobs("imports: {nox: imports, workspace: copy}")
    assert "from the checkout" in project.run(expect=1).job("main/imports")["reason"]


def test_workers_share_one_environment_and_never_install_at_the_same_time(run):
    assert run.outcomes["main/installs"] == "passed", run.log("main/installs")
    assert len(set((run.job_folder("main/installs") / "environments").read_text().splitlines())) == 1
