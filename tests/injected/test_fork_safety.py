"""What a conftest.py may do at import without keeping pytest from forking, and what it may not."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import lanes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Lanes forks only on Linux")

# This plugin asks after the collection, and writes down the answer and any patch that remains.
PROBE = """
import json, os, random, secrets, sys, tempfile, uuid, pytest
from lanes.injected.pytest_fork_safety import ForkHazards

def patchable():
    owners = (os, os.environ, random, random.Random, random._inst, tempfile, uuid, secrets)
    found = {(id(owner), name): id(value) for owner in owners for name, value in vars(owner).items()}
    found = {key: value for key, value in found.items() if key[1] not in ("tempdir", "_name_sequence")}
    return found, type(os), type(random), hasattr(pytest.Config, "workerinput")

@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config):
    global before, hazards
    before = patchable()
    os.pipe()
    hazards = ForkHazards(early_config, has_several_workers=True)
    return (yield)

@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop():
    answer = {"reason": hazards.reason(), "is_restored": patchable() == before}
    if os.fork() == 0:
        hazards.restore_in_worker()
        with open("answer.json", "w") as file:
            json.dump(answer | {"random": random.random()}, file)
        os._exit(0)
    while not os.path.exists("answer.json") or not os.path.getsize("answer.json"):
        os.wait()
    return True
"""
IMPORTS = "import asyncio, ctypes, logging, mmap, os, random, secrets, signal, socket, sqlite3, subprocess, tempfile"
NATIVE_THREAD = """
libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
libc.pthread_create(ctypes.byref(thread), None, libc.pause, None)
"""


@pytest.fixture
def ask(project):
    def ask(conftest, *arguments):
        project.write("site-packages/probe.py", PROBE)
        project.write("conftest.py", f"{IMPORTS}, threading, uuid, pytest\n{conftest}\n")
        project.write("test_it.py", "def test_it(): pass\n")
        path = os.pathsep.join([str(project / "site-packages"), str(Path(lanes.__file__).parents[1])])
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        env["LANES_WORKER"] = "1"
        command = [sys.executable, "-m", "pytest", "-p", "probe", *arguments]
        done = subprocess.run(command, cwd=project.root, env=env | {"TMPDIR": str(project.root)}, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr
        answer = json.loads((project / "answer.json").read_text())
        (project / "answer.json").unlink()
        assert answer["is_restored"]
        return answer

    return ask


@pytest.mark.parametrize(
    ("conftest", "reason"),
    [
        ("threading.Thread(target=threading.Event().wait, daemon=True).start()", "a thread was started"),
        (NATIVE_THREAD, "a thread was started"),
        ("signal.alarm(1000)", "a timer was set"),
        ("child = subprocess.Popen(['cat'], stdin=subprocess.PIPE)", "a process was started"),
        ("server = socket.socket()", "a socket was opened"),
        ("ends = os.pipe()", "a pipe was opened"),
        ("loop = asyncio.new_event_loop()", "an event loop was created"),
        ("database = sqlite3.connect('data.db')", "data.db was left open"),
        ("file = open('test_it.py')", "test_it.py was left open"),
        ("memory = mmap.mmap(-1, 100)", "shared memory was mapped"),
        ("from tempfile import mkdtemp\nfolder = mkdtemp()", "the temporary folder"),
        ("os.close(tempfile.mkstemp()[0])", "the temporary file"),
        ("worker = os.getenv('PYTEST_XDIST_WORKER')", "conftest.py:2 read PYTEST_XDIST_WORKER"),
        ("is_worker = 'LANES_WORKER' in os.environ", "conftest.py:2 read LANES_WORKER"),
        ("worker = dict(os.environ).get('PYTEST_XDIST_WORKER')", "conftest.py names the worker's"),
        ("def pytest_configure(config): hasattr(config, 'workerinput')", "conftest.py:2 read config.workerinput"),
        ("import xdist\ndef pytest_sessionstart(session): xdist.is_xdist_worker(session)", "read config.workerinput"),
        ("from uuid import uuid4\nname = uuid4()", "conftest.py:3 made a random value"),
        ("name = secrets.token_hex()", "made a random value"),
        ("port = random.randint(2000, 3000)", "made a random value"),
        ("name = random.random()", "conftest.py:2 may have made a random value"),
        ("from random import getrandbits\nname = getrandbits(32)", "made a random value"),
        ("generator = random.Random()", "made a random.Random without a seed"),
        ("from os import getpid\nname = getpid()", "used the process id"),
    ],
)
def test_a_hazard_is_named(ask, conftest, reason):
    assert reason in ask(conftest)["reason"]


def test_what_an_import_has_finished_with_is_no_hazard(ask):
    conftest = f"""
(worker := threading.Thread(target=int)).start(); worker.join()
subprocess.run(["true"], capture_output=True)
asyncio.run(asyncio.sleep(0))
with tempfile.TemporaryDirectory(): pass
database = sqlite3.connect(":memory:")
null, log = open(os.devnull), open("log", "a")
logging.basicConfig(filename="other.log", filemode="w"); logging.warning("the logging module asks for the process id")
generator = random.Random(1)
from random import getrandbits
settings = [value for name, value in os.environ.items() if name.startswith('APP_')]
@pytest.mark.parametrize("value", [
    uuid.uuid4(),
])
def test_with_a_parameter(value): pass
{NATIVE_THREAD}
stopped = []
def stop_like_openblas():
    if not stopped:
        stopped.append((libc.pthread_cancel(thread), libc.pthread_join(thread, None)))
os.register_at_fork(before=stop_like_openblas)
"""
    assert ask(conftest)["reason"] is None


@pytest.mark.parametrize("capture", ["fd", "sys", "no"])
def test_pytest_and_common_plugins_are_no_hazard(ask, capture):
    plugins = ("xdist", "pytest_cov.plugin", "pytest_rerunfailures", "pytest_django.plugin", "syrupy")
    arguments = [f"--capture={capture}", "--log-file=log", "--junitxml=junit.xml", "--cov=."]
    assert ask("", *arguments, *(f"-p{name}" for name in plugins))["reason"] is None


def test_a_plugin_of_the_project_that_was_imported_too_early_is_a_hazard(ask, project):
    project.write("own_plugin.py", "")
    assert "the plugin own_plugin was imported before" in ask("", "-p", "own_plugin")["reason"]


def test_a_worker_continues_the_random_numbers_only_of_a_chosen_seed(ask):
    expected = random.Random(7)
    expected.randint(1, 9)
    answer = ask("from random import seed\nseed(7)\nrandom.randint(1, 9)")
    assert (answer["reason"], answer["random"]) == (None, expected.random())
    assert ask("random.seed(7)\nrandom.seed()")["random"] != random.Random(7).random()
