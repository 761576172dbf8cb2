"""Workers look like those of pytest-xdist to fixtures and plugins, and still write their own reports."""

import json

import pytest

from tests.runners.support import MEET, counts, for_both_modes, in_both_modes, notes, pytest_job, run_scenarios

XDIST = "-pxdist.plugin"
IDENTITY = f"""{MEET}
import json
at_import = os.environ.get("PYTEST_XDIST_WORKER")

@pytest.mark.parametrize("n", range(8))
def test_it(n, request, worker_id, testrun_uid, tmp_path_factory):
    given = request.config.workerinput
    meet(2)
    assert worker_id == at_import == given["workerid"]
    assert testrun_uid == os.environ["PYTEST_XDIST_TESTRUNUID"]
    assert given["workercount"] == int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    temp = tmp_path_factory.getbasetemp()
    note(json.dumps([worker_id, given["workercount"], testrun_uid, str(temp.parent), temp.name]))
"""
DATABASE = f"""{MEET}
from django.db import connection

@pytest.mark.django_db
@pytest.mark.parametrize("n", range(8))
def test_it(n): meet(2); note(connection.settings_dict["NAME"])
"""
DJANGO = {
    "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\npythonpath = .",
    "settings.py": "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'TEST': {'NAME': 'test.db'}}}",
}
CONTROLLER_HOOKS = """
import os, pytest

def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        config.port = 1234
def pytest_configure_node(node):
    node.workerinput["port"] = node.config.port
@pytest.fixture
def port(request):
    return request.config.workerinput["port"] if hasattr(request.config, "workerinput") else request.config.port
"""
FINAL_CHECK = """
import os
def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput") and "PYTEST_XDIST_WORKER" not in os.environ:
        session.exitstatus = 1
"""
TWO = "@pytest.mark.parametrize('n', 'ab')\n"
FLAKY = TWO + "def test_it(n): assert not first_time(n)"
SCENARIOS = {
    "workers": (IDENTITY, pytest_job(XDIST, workers=2)),
    "nodes": (IDENTITY, pytest_job(XDIST, "-n2", workers=2, worker_mode="command")),
    "xdist-decides": (IDENTITY, pytest_job(XDIST, "-n2", workers=3, worker_mode="pytest")),
    "retry": (IDENTITY + "    assert n or not first_time('it')", pytest_job(XDIST, workers=2, retries=1)),
    "basetemp": (IDENTITY, pytest_job(XDIST, "--basetemp=temp", workers=2), {"temp/stale": ""}),
    "single": (
        "def test_it(worker_id): assert (worker_id, os.getenv('PYTEST_XDIST_WORKER')) == ('master', None)",
        pytest_job(XDIST),
    ),
    "django": (DATABASE, pytest_job("-ppytest_django.plugin", workers=2), DJANGO),
    "django-nodes": (
        DATABASE,
        pytest_job("-ppytest_django.plugin", XDIST, "-n2", workers=2, worker_mode="command"),
        DJANGO,
    ),
    "hooks": (
        TWO + "def test_it(n, port): assert port == 1234",
        pytest_job(XDIST, "-ppytest_cov.plugin", "--cov=.", workers=2),
        {"conftest.py": CONTROLLER_HOOKS},
    ),
    "final-check": (TWO + "def test_it(n): pass", pytest_job(workers=2), {"conftest.py": FINAL_CHECK}),
    "reports": (
        TWO + "def test_it(n): assert 0",
        pytest_job(XDIST, "-ppytest_randomly", "-ppytest_cov.plugin", "--cov=.", "--junitxml=own.xml", workers=2),
    ),
    "reruns": (FLAKY, pytest_job(XDIST, "-ppytest_rerunfailures", "--reruns=1", workers=2)),
}


@pytest.fixture(scope="module")
def run(module_project):
    return run_scenarios(module_project, for_both_modes(SCENARIOS))


def identities(run, name):
    """Return the distinct values of each thing that the tests noted."""
    assert run.outcomes[f"main/{name}"] in ("passed", "flaky"), run.log(f"main/{name}")
    return [set(column) for column in zip(*map(json.loads, notes(run, f"main/{name}")), strict=True)]


@pytest.mark.parametrize(
    ("name", "processes"),
    [
        ("workers-pytest", 2),
        ("workers-command", 2),
        ("basetemp-pytest", 2),
        ("basetemp-command", 2),
        ("nodes", 4),
        ("xdist-decides", 2),
    ],
)
def test_each_process_has_its_own_id_and_folder_in_one_shared_run(run, name, processes):
    ids, totals, run_ids, parents, folders = identities(run, name)
    assert ids == {f"gw{number}" for number in range(processes)}
    assert (totals, len(run_ids), len(parents), len(folders)) == ({processes}, 1, 1, processes)


@in_both_modes
def test_a_retry_does_not_find_the_shared_files_of_the_attempt_before(run, mode):
    ids, _, run_ids, parents, _ = identities(run, f"retry-{mode}")
    assert (ids, len(run_ids), len(parents)) == ({"gw0", "gw1"}, 2, 2)


def test_basetemp_is_emptied_once_and_holds_every_workers_folder(run, module_project):
    [shared] = (module_project / "basetemp-command/temp").iterdir()
    assert sorted(path.name for path in shared.iterdir()) == ["worker-1", "worker-2"]
    folders = (module_project / "basetemp-pytest/temp").iterdir()
    assert sorted(path.name for path in folders) == ["popen-gw0", "popen-gw1"]


def test_a_single_worker_is_plain_pytest(run):
    assert run.outcomes["main/single"] == "passed"


@pytest.mark.parametrize(("name", "processes"), [("django-pytest", 2), ("django-command", 2), ("django-nodes", 4)])
def test_pytest_django_gives_each_process_its_own_database(run, name, processes):
    assert run.outcomes[f"main/{name}"] == "passed"
    assert set(notes(run, f"main/{name}")) == {f"test.db_gw{number}" for number in range(processes)}


@in_both_modes
def test_what_a_conftest_leaves_to_the_controller_is_done(run, mode):
    assert (run.outcomes[f"main/hooks-{mode}"], run.outcomes[f"main/final-check-{mode}"]) == ("passed", "failed")


@pytest.mark.parametrize(("mode", "reports"), [("pytest", ["own.xml"]), ("command", ["own-2.xml", "own.xml"])])
def test_each_command_still_writes_junit_coverage_and_the_cache(run, module_project, mode, reports):
    folder = module_project / f"reports-{mode}"
    assert counts(run.job(f"main/reports-{mode}")) == {"failed": 2}
    assert run.log(f"main/reports-{mode}").count("TOTAL") == len(reports)
    assert sorted(path.name for path in folder.glob("*.xml")) == reports
    assert (folder / ".pytest_cache/v/cache/lastfailed").exists()


@in_both_modes
def test_a_rerun_in_a_worker_is_flaky(run, mode):
    assert counts(run.job(f"main/reruns-{mode}")) == {"passed": 2, "flaky": 2}
