"""A short set of rounds, and proof that they can fail."""

import itertools
import shutil
import subprocess
import sys

import pytest

from faults.campaign import PRIVATE_MOUNTS, play
from faults.scenario import FAULTS, draw
from tests.executors.docker.conftest import daemon  # noqa: F401
from tests.support import REPOSITORY, tool, unavailable

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a round adopts orphans, which only Linux can")


def first(wanted):
    return next(filter(wanted, map(draw, itertools.count(1))))


def undisturbed(kind, ending):
    """A damaged cache changes no outcome, so these rounds do not depend on timing."""

    def wanted(scenario):
        troubled = [(job.kind, job.ending) for job in scenario.jobs if not job.passes]
        return scenario.fault == "corrupt cache" and len(scenario.jobs) == 4 and troubled == [(kind, ending)]

    return first(wanted)


@pytest.mark.parametrize("fault", FAULTS)
def test_every_promise_holds(fault, request):
    scenario = first(lambda each: each.fault == fault and each.uses_docker == (fault == "daemon cut off"))
    if scenario.uses_docker:
        request.getfixturevalue("daemon")
        tool("busybox")
    if scenario.disk and subprocess.run([*PRIVATE_MOUNTS, "true"]).returncode:
        unavailable("no private mount can be made here")
    assert play(scenario).violations == [], f"seed {scenario.seed}: {scenario}"


# Each is a function to put in place of the real one, and the violation that it must cause.
BREAKS = {
    "orphans live on": (
        "executors/host/host_executor.py",
        "HostPlace.signal = lambda *_, **__: False",
        ("plain", "exit 1"),
        "left behind: process sleep 600",
    ),
    "output is not masked": (
        "secrets/masker.py",
        "Masker.for_environment = classmethod(lambda cls, *_: cls([]))",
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
        "Evidence.files = lambda e: {str(p): p for glob in e._globs for p in e._session.workspace.root.glob(glob)}",
        ("junit", "stale"),
        "false green: main/junit is green",
    ),
    "artifacts are dropped": (
        "engine/artifacts.py",
        "def keep(*_): pass",
        ("plain", "exit 1"),
        "lost result: main/plain: its artifacts/out/plain.txt is missing",
    ),
    "junit.xml hides a job's failure": (
        "report/run_junit.py",
        "def job_case(job): return None\ndef problem_cases(problems): return []",
        ("plain", "exit 1"),
        "bad report: they disagree",
    ),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_broken_product_is_caught(tmp_path, name):
    module, code, trouble, violation = BREAKS[name]
    shutil.copytree(REPOSITORY / "lanes", tmp_path / "lanes")
    with (tmp_path / "lanes" / module).open("a") as source:
        print(code, file=source)
    found = play(undisturbed(*trouble), product=tmp_path).violations
    assert any(each.startswith(violation) for each in found), found


def test_a_seed_draws_the_same_round_in_another_process():
    program = "from faults.scenario import draw; print([draw(seed) for seed in range(200)])"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=REPOSITORY, text=True)
    assert printed.strip() == str([draw(seed) for seed in range(200)])
