"""Small suites, and one run for many of them."""

import json
import textwrap

import pytest

from lanes.junit.reader import read_cases
from tests.support import PATIENCE

# Loading every installed plugin would triple the time of these tests.
QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

HELPERS = """
import os, pathlib

def first_time(name):
    marker = pathlib.Path(os.environ["LANES_JOB_DIR"], name)
    return not marker.exists() and (marker.touch() or True)

def note(text):
    with open(os.path.join(os.environ["LANES_JOB_DIR"], "notes"), "a") as file:
        file.write(f"{text}\\n")
"""

# In the first attempt, `meet` waits for that many workers. Otherwise a quick one may take all tests of a slow one.
MEET = """
import time

def meet(count):
    folder = pathlib.Path(os.environ["LANES_JOB_DIR"])
    (folder / f"met-{os.getpid()}").touch()
    deadline = time.monotonic() + 120
    while os.environ["LANES_ATTEMPT"] == "1" and len(list(folder.glob("met-*"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)
"""

MODES = ("pytest", "command")
in_both_modes = pytest.mark.parametrize("mode", MODES)


def for_both_modes(scenarios):
    """Replace each scenario that has `workers` and no `worker_mode` with two: NAME-pytest and NAME-command."""
    expanded = {}
    for name, (source, job, *files) in scenarios.items():
        if "workers" not in job or "worker_mode" in job:
            expanded[name] = (source, job, *files)
            continue
        for mode in MODES:
            expanded[f"{name}-{mode}"] = (source, job | {"worker_mode": mode}, *files)
    return expanded


def passing(*names):
    return "".join(f"def test_{name}(): note('{name}')\n" for name in names)


def write_tests(project, path, source):
    project.write(path, HELPERS + "import pytest\n" + textwrap.dedent(source))


def configure(project, lanes, **suites):
    """`lanes` maps each lane to its jobs."""
    config = {"defaults": {"env": QUICK}, "lanes": {lane: {"jobs": jobs} for lane, jobs in lanes.items()}}
    project.write("lanes.yaml", json.dumps(config | ({"suites": suites} if suites else {}), indent=1))


def pytest_job(*args, **keys):
    return {"run": ["pytest", "-q", *args], "suite": "pytest"} | keys


def run_scenarios(project, scenarios, **options):
    """Each scenario is a job in a folder of its own: the source of its test_it.py, its keys, and any other files."""
    for name, (source, _, *files) in scenarios.items():
        write_tests(project, f"{name}/test_it.py", source)
        for path, text in {"pytest.ini": "", **(files[0] if files else {})}.items():
            project.write(f"{name}/{path}", text)
    configure(project, {"main": {name: {"cwd": name} | scenario[1] for name, scenario in scenarios.items()}})
    expect = options.pop("expect", None)
    return project.start("run", **options).wait(expect, seconds=PATIENCE + 5 * len(scenarios))


def notes(run, job):
    path = run.job_folder(job) / "notes"
    return path.read_text().splitlines() if path.exists() else []


def job_cases(run, job):
    return list(read_cases(run.job_folder(job) / "junit.xml"))


def counts(job):
    return {name: number for name, number in job["tests"].items() if number and name != "total"}
