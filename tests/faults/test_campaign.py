"""Runs one round for each fault, and checks that the rounds detect bugs that are put into Lanes on purpose."""

import itertools
import shutil
import subprocess
import sys

import pytest

from faults.campaign import PRIVATE_MOUNTS, run_round
from faults.scenario import FAULTS, draw_scenario
from tests.executors.docker.conftest import daemon  # noqa: F401
from tests.support import REPOSITORY, tool, unavailable

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a round adopts orphans, which only Linux can")


def first_scenario(wanted):
    return next(filter(wanted, map(draw_scenario, itertools.count(1))))


def scenario_with_one_failure(kind, ending, fault="corrupt cache"):
    """Return a scenario that does not depend on timing, because its fault is set up before the run."""

    def wanted(scenario):
        failing = [(job.kind, job.ending) for job in scenario.jobs if not job.passes]
        if fault == "corrupt environment" and scenario.damaged_share:
            return False  # A damaged manifest alone would make Lanes install everything again.
        job_count = 4 if fault == "corrupt cache" else 5
        return scenario.fault == fault and len(scenario.jobs) == job_count and failing == [(kind, ending)]

    return first_scenario(wanted)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_promise_holds(fault, request):
    scenario = first_scenario(lambda each: each.fault == fault and each.uses_docker == (fault == "daemon cut off"))
    if scenario.uses_docker:
        request.getfixturevalue("daemon")
        tool("busybox")
    if scenario.disk and subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        unavailable("no private mount can be made here")
    assert run_round(scenario).violations == [], f"seed {scenario.seed}: {scenario}"


# Each bug is a module, code to append to it, the arguments of `scenario_with_one_failure`, and the expected violation.
BREAKS = {
    "orphans live on": (
        "executors/host/host_executor.py",
        "HostExecutor.terminate = HostExecutor.kill = HostExecutor.has_processes = lambda *_, **__: False",
        ("plain", "exit 1"),
        "left behind: process sleep 600",
    ),
    "output is not masked": (
        "secrets/masker.py",
        "Masker.for_environment = classmethod(lambda cls, *_: cls())",
        ("plain", "exit 1"),
        "secret shown: disk/published",
    ),
    "the exit code is ignored": (
        "engine/exit_status.py",
        "def judge_exit(*_, **__): return None",
        ("plain", "exit 1"),
        "false green: the exit code is green",
    ),
    "stale JUnit is trusted": (
        "runners/junit_files.py",
        "JUnitFiles._fetch_written = lambda f, glob: {str(p): p for p in f._supervisor.workspace.root.glob(glob)}",
        ("junit", "stale"),
        "false green: main/junit is green",
    ),
    "artifacts are dropped": (
        "engine/artifacts.py",
        "def copy_artifacts(*_, **__): pass",
        ("plain", "exit 1"),
        "lost result: main/plain: its artifacts/out/plain.txt is missing",
    ),
    "junit.xml hides a job's failure": (
        "report/run_junit.py",
        "def job_case(job): return None\ndef problem_cases(problems): return []",
        ("plain", "exit 1"),
        "bad report: they disagree",
    ),
    "a record is reused after an edit": (
        "injected/reuse_dependencies.py",
        "DependencyReader.first_change = lambda *_: None",
        ("suite", "failed test", "foreign record"),
        "false green: test_3 is green",
    ),
    "a kept environment is not checked": (
        "environments/contents.py",
        "def describe_file(*_): return b'', 'any file'\nDifferences.describe_damage = lambda _: None",
        ("plain", "exit 1", "corrupt environment"),
        "lost result: main/session had finished with 'pass'",
    ),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_product_is_caught(tmp_path, name):
    module, code, failure, violation = BREAKS[name]
    shutil.copytree(REPOSITORY / "lanes", tmp_path / "lanes")
    with (tmp_path / "lanes" / module).open("a") as source:
        print(code, file=source)
    found = run_round(scenario_with_one_failure(*failure), product=tmp_path).violations
    assert any(each.startswith(violation) for each in found), found


def test_a_seed_draws_the_same_round_in_another_process():
    program = "from faults.scenario import draw_scenario; print([draw_scenario(seed) for seed in range(200)])"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=REPOSITORY, text=True)
    assert printed.strip() == str([draw_scenario(seed) for seed in range(200)])
