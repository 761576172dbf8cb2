"""With workers inside pytest, coverage.py ends with the data of a run in one process."""

import json
import os
import subprocess

import pytest

from tests.support import user_environment

SOURCES = {
    "shop/__init__.py": "",
    "shop/never_imported.py": "VALUE = 1\n",
    "shop/prices.py": """
        def price(kind):
            if kind == "a":
                return 1
            for _ in range(2):
                if kind == "b":
                    return 2
            return 3

        def in_thread():
            return 1
        def in_subprocess():
            return 1
        def in_fork():
            return 1
        def in_teardown():
            return 1
        def after_own_measurement():
            return 1
        def after_the_tests():
            return 1
        def uncovered():
            return 1
        """,
    # No test file imports the package, so the controller never does.
    "test_shop.py": """
        import importlib, os, subprocess, sys, threading, coverage, pytest

        @pytest.fixture(scope="session")
        def prices():
            yield (module := importlib.import_module("shop.prices"))
            module.in_teardown()

        @pytest.mark.parametrize("kind", "abc")
        def test_price(prices, kind):
            assert prices.price(kind)

        def test_thread(prices):
            (thread := threading.Thread(target=prices.in_thread)).start()
            thread.join()

        def test_subprocess(prices):
            subprocess.run([sys.executable, "-c", "import shop.prices; shop.prices.in_subprocess()"], check=True)

        def test_fork(prices):
            if (child := os.fork()) == 0:
                prices.in_fork()
                os._exit(0)
            os.waitpid(child, 0)

        def test_own_measurement(prices):
            own = coverage.Coverage(data_file=None, config_file=False)
            own.start()
            own.stop()
            prices.after_own_measurement()

        @pytest.mark.no_cover
        def test_without_coverage(prices):
            prices.uncovered()
        """,
    "pytest.ini": "[pytest]\naddopts = -p pytest_cov.plugin -p no:cacheprovider\n",
    "conftest.py": """
        import os, sys
        os.environ.get("PYTEST_XDIST_WORKER" if os.environ.get("FRESH") else "")

        def pytest_sessionfinish():
            if "shop.prices" in sys.modules:
                sys.modules["shop.prices"].after_the_tests()
        """,
    "dump.py": """
        import coverage, glob, json, os
        (data := coverage.CoverageData()).read()
        found = {"data files": sorted(glob.glob(".coverage*"))}
        found["written"] = [len(open(name).readlines()) for name in glob.glob("written")]
        for context in data.measured_contexts():
            data.set_query_context(context)
            for file in data.measured_files():
                found.setdefault(os.path.relpath(file), [])
                # Each worker has to import the package and end the session's fixture, in a test of its own.
                shared = context if context.endswith(("|run", "test_price")) else ""
                executed = (data.arcs(file) if data.has_arcs() else data.lines(file)) or []
                found[os.path.relpath(file)] += [f"{shared} {item}" for item in executed]
        json.dump({name: sorted(set(items)) for name, items in found.items()}, open("dump.json", "w"))
        """,
}
RUN = "coverage run -m pytest"
COMBINE = "ls .coverage.* > written && coverage combine"
CASES = {
    "lines": (RUN, ""),
    "branches from a flag": ("coverage run --branch --context=job -m pytest", "relative_files = true"),
    # coverage.py's tracer in Python cannot resume after another measurement.
    "pure Python with contexts": (f"{RUN} -k 'not own'", "timid = true\ndynamic_context = test_function"),
    "subprocesses": (f"{RUN} && {COMBINE}", "branch = true\npatch = subprocess, _exit"),
    "forks of the pool alone": (f"{RUN} -k 'not fork' && {COMBINE}", "parallel = true\npatch = fork, _exit"),
    "pytest-cov with contexts": ("python -m pytest --cov --cov-branch --cov-context=test", ""),
    "pytest-cov with every patch": ("python -m pytest --cov", "patch = subprocess, fork, _exit"),
}


def write_shop(project, settings):
    for name, text in SOURCES.items():
        project.write(name, text)
    project.write("settings.ini", f"[run]\nsource_pkgs = shop\n{settings}\n")
    return {"COVERAGE_RCFILE": str(project / "settings.ini"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def take_dump(project):
    dump = json.loads((project / "dump.json").read_text())
    for name in ("dump.json", *dump["data files"]):
        os.remove(project / name)
    return dump


@pytest.mark.parametrize(("command", "settings"), CASES.values(), ids=CASES)
def test_forked_and_fresh_workers_leave_the_data_of_one_process(project, command, settings):
    env = write_shop(project, settings)
    command += " && python dump.py"
    subprocess.run(command, shell=True, cwd=project.root, env=user_environment(**env), check=True)
    expected = take_dump(project)
    assert expected["shop/never_imported.py"] == []
    assert expected["data files"] == [".coverage"]

    project.jobs(f"unit: {{run: {json.dumps(command)}, suite: pytest, workers: 2}}")
    for fresh in ("", "1"):
        run = project.run(env=env | {"FRESH": fresh}, expect=0)
        assert take_dump(project) == expected
        assert ("read PYTEST_XDIST_WORKER" in str(run.job("main/unit")["notes"])) == bool(fresh)
        assert "CoverageWarning" not in run.log("main/unit")
