"""With `worker_mode: pytest`, one pytest runs its tests in several processes, and gives the answer of one."""

import json
import os
import signal

import pytest

from lanes.junit.reader import read_cases
from tests.runners.support import (
    HELPERS,
    configure,
    counts,
    job_cases,
    notes,
    passing,
    pytest_job,
    run_scenarios,
    write_tests,
)
from tests.support import Project, is_running, wait_until

THREAD = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
FRESH_NOTE = "The workers were started as fresh processes"
WAIT = """
import time
def wait_for(name):
    deadline = time.monotonic() + 90
    while not pathlib.Path(os.environ["LANES_JOB_DIR"], name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
"""
LEAK = "import conftest\ndef test_leak(): conftest.LEAKS.append(1)\n" + passing("other")
IDENTITY = """
note("import")
@pytest.mark.parametrize("name", "ab")
def test_it(name, request, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    worker = request.config.workerinput["workerid"]
    assert os.environ["PYTEST_XDIST_WORKER"] == worker == f"gw{int(os.environ['LANES_WORKER']) - 1}"
    assert os.environ["PYTEST_XDIST_WORKER_COUNT"] == "2"
    assert "LANES_PYTEST" not in os.environ
    note(f"test {os.getpid()} {worker} {folder.parent} {folder.name}")
"""
REPORTS = f"""{WAIT}
import logging, sys, warnings
logging.getLogger("early").addHandler(logging.StreamHandler(sys.stderr))
class Own(UserWarning): pass
def test_a():
    print("out of a"); logging.getLogger("early").error("log of a"); first_time("a"); wait_for("b"); assert 0
def test_b():
    os.write(1, b"out of b"); first_time("b"); wait_for("a"); assert 0
def test_warns(record_property):
    warnings.warn("careful", Own); record_property("odd", pathlib.Path("there")); record_property("own", Own)
def test_subtests(subtests):
    with subtests.test("inner"): assert 0
@pytest.mark.xfail
def test_expected(): assert 0
"""
CRASHES = """
import signal
def test_1(): note("1")
def test_2_exits(): os._exit(0)
def test_3(): note("3")
def test_4_is_killed(): print('last words'); os.kill(os.getpid(), signal.SIGKILL)
@pytest.fixture
def fatal():
    yield
    os._exit(3)
def test_5_fails_first(fatal): assert "left" == "right"
def test_6(): note("6")
"""
MANY = "@pytest.mark.parametrize('n', range(60))\ndef test_many(n):\n    note(n)\n    "
STOP = f"""{WAIT}
@pytest.fixture(scope="session", autouse=True)
def shared():
    yield
    first_time("torn down"); note("torn down")
@pytest.mark.parametrize("n", range(40))
def test_it(n):
    note(n)
    if n == 0:
        wait_for("other"); first_time("stopping"); STOP
    first_time("other"); wait_for("stopping"); time.sleep(0.5)
"""


def job(*args, **keys):
    return pytest_job(*args, **{"workers": 2, "worker_mode": "pytest"} | keys)


def judge(source):
    return (LEAK, job(retries=1), {"conftest.py": f"import atexit, os, pytest\nLEAKS = []\n{source}"})


EITHER_WAY = {
    "identity": (IDENTITY, job()),
    "reports": (REPORTS, job("--junitxml=report.xml", "-rfx")),
    "crashes": (CRASHES, job()),
    "maxfail": (STOP.replace("STOP", "assert 0"), job("-x")),
    "exit": (STOP.replace("STOP", "pytest.exit('enough', 0)"), job()),
    "status": judge("def pytest_sessionfinish(session):\n    if LEAKS: session.exitstatus = 1"),
    "raises": judge("def pytest_unconfigure(): assert not LEAKS"),
    "atexit": judge("atexit.register(lambda: LEAKS and os._exit(1))"),
    "summary": judge("def pytest_terminal_summary():\n    if LEAKS: pytest.exit('leak', 1)"),
    "helper": judge(
        "class Check:\n    def run(self):\n        if LEAKS: raise SystemExit(1)\n"
        "def check(): Check().run()\ndef pytest_terminal_summary(terminalreporter):\n"
        "    len(terminalreporter.stats['passed']); check()"
    ),
    "module": (
        LEAK,
        job(),
        {
            "conftest.py": "LEAKS = []\npytest_plugins = ['leaks']",
            "leaks.py": "import conftest, pytest\n@pytest.hookimpl(hookwrapper=True)\n"
            "def pytest_terminal_summary():\n    if conftest.LEAKS: pytest.exit('leak', 1)\n    yield",
        },
    ),
    "buffers": (
        "LOG = open('early.txt', 'a'); LOG.write('import\\n'); KEPT = []\ndef test_a(): LOG.write('a\\n')\n"
        "def test_b(): KEPT.append(open('late.txt', 'w')); KEPT[0].write('b')",
        job(),
    ),
    "junit": (
        "@pytest.mark.parametrize('n', 'ab')\ndef test_it(n, record_testsuite_property, record_xml_attribute):\n"
        "    record_testsuite_property('arch', 'ppc'); record_xml_attribute('letter', n)",
        job("--junitxml=report.xml", "-p", "xdist", "-o", "junit_family=xunit1"),
    ),
    "once": (
        passing("a", "b")
        + "def test_c(request): request.config.workeroutput['said'] = request.config.workerinput['x']",
        job(),
        {
            "conftest.py": f"""{HELPERS}
import pytest
def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"): note("finish")
def pytest_terminal_summary(terminalreporter): note(f"summary {{len(terminalreporter.stats['passed'])}}")
@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node): node.workerinput["x"] = "hello"
@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    if "said" in node.workeroutput: note(node.workeroutput["said"])
"""
        },
    ),
    "plugins": (
        """
        @pytest.mark.flaky(reruns=1)
        def test_flaky(): assert not first_time("flaky")
        @pytest.mark.parametrize("n", range(4))
        def test_seed(n, request, worker_id): note(request.config.option.randomly_seed); assert worker_id != "master"
        """,
        job(env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": ""}),
    ),
    "hangs": ("import time\ndef test_a(): pass\ndef test_hangs():\n    time.sleep(999)", job(timeout="20s")),
}
SCENARIOS = {
    "script": (
        LEAK.replace("conftest", "state"),
        job(run=["python", "run.py"]),
        {"state.py": "LEAKS = []", "run.py": "import state, pytest\nexit(pytest.main() or len(state.LEAKS))"},
    ),
    "wrapper": judge("@pytest.hookimpl(wrapper=True)\ndef pytest_cmdline_main():\n    return (yield) or len(LEAKS)"),
    "as-command": (IDENTITY, job(run=["pytest"])),
    "as-module": (IDENTITY, job(run=["python", "-m", "pytest"])),
    "under-coverage": (IDENTITY, job(run=["coverage", "run", "-m", "pytest"])),
    "guarded": (
        passing("a", "b"),
        job(),
        {
            "conftest.py": "import os\ndef pytest_configure(config):\n"
            "    if not hasattr(config, 'workerinput'): os.mkdir('made')"
        },
    ),
    "hook-raises": (passing("a", "b"), job(), {"conftest.py": "def pytest_runtest_protocol(): raise OSError('no')"}),
    "steals": (
        f"{WAIT}\n@pytest.fixture(scope='session')\ndef shared(): note('setup')\n"
        "@pytest.mark.parametrize('n', range(10, 70))\ndef test_it(n, shared):\n"
        "    note(n)\n"
        "    if len(open(os.environ['LANES_JOB_DIR'] + '/notes').readlines()) >= 58: first_time('rest')\n"
        "    if n == 10: wait_for('rest')",
        job(),
    ),
    "stop-with-lock": (
        f"""{WAIT}
import fcntl
@pytest.fixture(scope="module")
def locked():
    with open("lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
@pytest.mark.parametrize("n", range(12))
def test_it(n, request):
    worker = os.environ["PYTEST_XDIST_WORKER"]
    first_time(worker)
    if worker == "gw0":
        wait_for("gw1"); wait_for("gw2"); assert False
    request.getfixturevalue("locked"); wait_for("stopped")
""",
        job("-x", workers=3, timeout="120s"),
        {
            "conftest.py": f"{HELPERS}\nimport time\n"
            "def pytest_runtest_logreport(report):\n"
            "    if report.failed: threading.Timer(1, first_time, ['stopped']).start()\nimport threading"
        },
    ),
    "always-crashes": (MANY + "os._exit(1)", job()),
    "retry": ("def test_once():\n    if first_time('once'): os._exit(1)\n" + passing("a", "b"), job(retries=1)),
    "all-items": (
        "@pytest.mark.parametrize('n', range(4))\ndef test_it(n, request): assert len(request.session.items) == 4",
        job(),
    ),
    "shared-file": (
        f"{WAIT}\ndef test_a(): first_time('a')\n"
        "def test_b(): wait_for('a'); time.sleep(0.5); assert os.path.exists('made')",
        job(),
        {
            "conftest.py": "import pathlib\ndef pytest_configure(): pathlib.Path('made').touch()\n"
            "def pytest_unconfigure(): pathlib.Path('made').unlink(missing_ok=True)"
        },
    ),
    "mocks": (
        """
        @pytest.fixture(scope="session", autouse=True)
        def mocked():
            import pickle, select, socket
            with pytest.MonkeyPatch.context() as patch:
                for module, name in [(os, "read"), (os, "write"), (pickle, "loads"), (socket, "socket")]:
                    patch.setattr(module, name, None)
                yield
        @pytest.mark.parametrize("n", range(6))
        def test_it(n): pass
        """,
        job(),
    ),
    "garbage": (
        """
        import gc
        from gc import get_referrers
        assert gc.isenabled() and gc.get_threshold()[0] > 0
        CACHE = []
        def test_a_search_finds_a_leak():
            CACHE.append(leaked := {1})
            assert any(referrer is CACHE for referrer in get_referrers(leaked))
        def test_the_collector_runs(): assert gc.isenabled() and gc.get_threshold()[0] > 0
        """,
        job(),
    ),
    "counted": (
        """
        import gc
        class Cycle:
            def __init__(self): self.own = self
        KEPT = {"a": Cycle(), "b": Cycle()}
        @pytest.mark.parametrize("name", "ab")
        def test_dropped_objects_are_not_counted(name):
            del KEPT[name]
            gc.collect()
            assert sum(type(each) is Cycle for each in gc.get_objects()) == len(KEPT)
        """,
        job(),
    ),
    "weak": (
        """
        import gc, weakref
        class Cycle:
            def __init__(self): self.own = self
        KEPT = {"a": Cycle(), "b": Cycle()}
        @pytest.mark.parametrize("name", "ab")
        def test_a_dropped_object_dies(name):
            reference = weakref.ref(KEPT.pop(name))
            gc.collect()
            assert reference() is None
        """,
        job(),
    ),
    "unclosed": (
        "class Cycle:\n    def __del__(self): raise OSError('unclosed')\n"
        "cycle = Cycle(); cycle.own = cycle; del cycle\n" + passing("a", "b"),
        job("-Werror"),
    ),
    "hangs-at-import": (
        "import time\nif 'PYTEST_XDIST_WORKER' in os.environ: time.sleep(999)\n" + passing("a"),
        job(timeout="20s"),
    ),
    "other-ids": (THREAD + "@pytest.mark.parametrize('n', [os.getpid(), 0])\ndef test_it(n): pass", job()),
    "broken": (passing("a"), job(), {"test_broken.py": "import absent"}),
    "pdb": ("def test_a(request): assert not hasattr(request.config, 'workerinput')", job("--pdb")),
    "own-loop": (
        passing("a"),
        job(),
        {"conftest.py": f"{HELPERS}\ndef pytest_runtestloop(): note('loop')"},
    ),
    "xdist": (passing("a", "b"), job("-p", "xdist", "-n", "1")),
}
WAYS = ("forked", "fresh")
both_ways = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(scope="module")
def project_of_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    yield project
    project.close()


@pytest.fixture(scope="module")
def run(project_of_run):
    scenarios = dict(SCENARIOS)
    for name, (source, keys, *files) in EITHER_WAY.items():
        scenarios[f"forked-{name}"] = (source, keys, *files)
        scenarios[f"fresh-{name}"] = (source, keys, {**(files[0] if files else {}), "test_thread.py": THREAD})
    return run_scenarios(project_of_run, scenarios)


def summary(run, name):
    job = run.job(f"main/{name}")
    return job["outcome"], counts(job)


def has_note(run, name, text):
    return any(text in note for note in run.job(f"main/{name}")["notes"])


@both_ways
def test_each_worker_has_its_own_process_identity_and_folder(run, way):
    assert summary(run, f"{way}-identity") == ("passed", {"passed": 2})
    lines = [line.split() for line in notes(run, f"main/{way}-identity")]
    processes, workers, parents, folders = map(
        set, zip(*(line[1:] for line in lines if line[0] == "test"), strict=True)
    )
    assert (workers, folders, len(parents)) == ({"gw0", "gw1"}, {"popen-gw0", "popen-gw1"}, 1)
    assert len(processes) == 2
    assert lines.count(["import"]) == (3 if way == "fresh" else 1)
    assert has_note(run, f"{way}-identity", FRESH_NOTE) == (way == "fresh")


@both_ways
def test_the_controller_reports_once_for_all_workers(run, project_of_run, way):
    assert summary(run, f"{way}-reports") == (
        "failed",
        {"passed": 1, "failed": 3, "skipped": 1, "expected_failures": 1},
    )
    log = run.log(f"main/{way}-reports")
    assert log.count("short test summary info") == log.count("Own: careful") == 1
    assert "4 failed, 1 passed, 1 xfailed" in log
    junit = project_of_run / f"{way}-reports/report.xml"
    assert len({case.name for case in read_cases(junit)}) == 5
    assert '<property name="odd" value="there"' in junit.read_text()
    failed = json.loads((project_of_run / f"{way}-reports/.pytest_cache/v/cache/lastfailed").read_text())
    assert {"test_it.py::test_a", "test_it.py::test_b"} <= failed.keys()


@both_ways
def test_captured_output_stays_with_its_test(run, way):
    output = {case.name: case.output for case in job_cases(run, f"main/{way}-reports")}
    assert "out of a" in output["test_a"]
    assert "stderr call ---\nlog of a" in output["test_a"]
    assert "out of b" in output["test_b"]
    assert "of b" not in output["test_a"]
    assert "of a" not in output["test_b"]


@both_ways
def test_a_crashed_worker_is_replaced_and_its_test_fails(run, way):
    assert summary(run, f"{way}-crashes") == ("failed", {"passed": 3, "failed": 3})
    assert sorted(notes(run, f"main/{way}-crashes")) == ["1", "3", "6"]
    cases = {case.name: case for case in job_cases(run, f"main/{way}-crashes")}
    assert "exit code 0" in cases["test_2_exits"].message
    assert "signal SIGKILL" in cases["test_4_is_killed"].message
    assert "last words" in cases["test_4_is_killed"].details
    assert "exit code 3" in cases["test_5_fails_first"].message
    assert "'left' == 'right'" in cases["test_5_fails_first"].details


def test_a_stopped_worker_frees_the_lock_that_another_workers_test_waits_for(run):
    assert summary(run, "stop-with-lock") == ("failed", {"passed": 2, "failed": 1})
    assert "time limit" not in run.log("main/stop-with-lock")


def test_workers_are_not_replaced_for_ever(run):
    job = run.job("main/always-crashes")
    assert (job["outcome"], job["tests"]["failed"], len(job["audit"]["missing"])) == ("failed", 40, 20)


def test_a_retry_runs_only_the_test_that_crashed(run):
    assert summary(run, "retry") == ("flaky", {"passed": 3, "flaky": 1})
    assert sorted(notes(run, "main/retry")) == ["a", "b"]


@both_ways
@pytest.mark.parametrize(("name", "outcome"), [("maxfail", "failed"), ("exit", "error")])
def test_one_worker_stops_all_and_they_tear_down(run, way, name, outcome):
    lines = notes(run, f"main/{way}-{name}")
    assert run.job(f"main/{way}-{name}")["outcome"] == outcome
    assert lines.count("torn down") == 2
    assert len(lines) < 20


@both_ways
@pytest.mark.parametrize("name", ["status", "raises", "atexit", "summary", "helper", "module"])
def test_the_end_of_a_workers_session_can_fail_the_job_and_no_retry_hides_it(run, way, name):
    assert summary(run, f"{way}-{name}") == ("failed", {"passed": 2})
    assert has_note(run, f"{way}-{name}", "worker")


@both_ways
def test_the_controllers_hooks_run_once_and_get_the_workers_output(run, way):
    assert sorted(notes(run, f"main/{way}-once")) == ["a", "b", "finish", "hello", "summary 3"]


@both_ways
def test_a_note_names_the_hook_that_failed_in_a_worker(run, way):
    assert has_note(run, f"{way}-raises", "pytest_unconfigure in conftest.py:3 failed in a worker (AssertionError")
    assert has_note(run, f"{way}-status", "pytest_sessionfinish in conftest.py set a failing exit status")
    assert has_note(run, f"{way}-status", "`workers: 1`")


def test_an_exception_in_a_hook_is_no_internal_error(run):
    assert run.job("main/hook-raises")["outcome"] in ("failed", "error")
    log = run.log("main/hook-raises")
    assert "pytest_runtest_protocol in conftest.py:1 failed in a worker (OSError: no)" in log
    assert "INTERNALERROR" not in log


@pytest.mark.parametrize(("name", "text"), [("script", "run.py calls"), ("wrapper", "wraps pytest_cmdline_main")])
def test_code_around_pytest_sees_what_the_tests_have_left(run, name, text):
    assert run.job(f"main/{name}")["outcome"] in ("failed", "error")
    assert has_note(run, name, text)


@pytest.mark.parametrize("name", ["as-command", "as-module", "under-coverage"])
def test_the_usual_commands_fork(run, name):
    assert summary(run, name) == ("passed", {"passed": 2})
    assert not has_note(run, name, FRESH_NOTE)


def test_guarded_code_runs_once_without_xdist(run):
    assert summary(run, "guarded") == ("passed", {"passed": 2})


@both_ways
def test_buffered_writes_arrive_once(run, project_of_run, way):
    assert summary(run, f"{way}-buffers") == ("passed", {"passed": 2})
    lines = (project_of_run / f"{way}-buffers/early.txt").read_text().split()
    assert sorted(lines) == ["a"] + ["import"] * (3 if way == "fresh" else 1)
    assert (project_of_run / f"{way}-buffers/late.txt").read_text() == "b"


@both_ways
def test_junit_has_what_the_workers_recorded(run, project_of_run, way):
    assert summary(run, f"{way}-junit") == ("passed", {"passed": 2})
    text = (project_of_run / f"{way}-junit/report.xml").read_text()
    assert [text.count(part) for part in ('name="arch"', 'letter="a"', 'letter="b"', "<testcase")] == [1, 1, 1, 2]


@both_ways
def test_reruns_and_one_random_seed_work_beside_xdist(run, way):
    assert summary(run, f"{way}-plugins") == ("flaky", {"passed": 5, "flaky": 1})
    [seed] = set(notes(run, f"main/{way}-plugins"))
    assert seed.isdecimal()
    assert has_note(run, f"{way}-plugins", FRESH_NOTE) == (way == "fresh")


@both_ways
def test_a_hung_test_is_named_with_its_stack(run, way):
    job = run.job(f"main/{way}-hangs")
    [hung] = job["hung_tests"]
    assert (job["outcome"], counts(job), hung["id"]) == ("inconclusive", {"passed": 1}, "test_it.py::test_hangs")
    assert hung["stack"][-1].endswith("in test_hangs")


def test_the_stack_of_a_worker_that_hangs_as_it_collects_is_kept(run):
    assert run.job("main/hangs-at-import")["outcome"] == "inconclusive"
    dump = run.job_folder("main/hangs-at-import") / "dumps/pytest-1.txt"
    assert 'test_it.py", line' in dump.read_text()


def test_an_idle_worker_takes_over_and_keeps_its_fixtures(run):
    assert summary(run, "steals") == ("passed", {"passed": 60})
    assert notes(run, "main/steals").count("setup") == 2


@pytest.mark.parametrize(
    ("name", "passed"),
    [("all-items", 4), ("shared-file", 2), ("mocks", 6), ("garbage", 2), ("counted", 2), ("weak", 2)],
)
def test_what_passes_in_one_process_passes_in_workers(run, name, passed):
    assert summary(run, name) == ("passed", {"passed": passed})
    assert not has_note(run, name, FRESH_NOTE)


def test_garbage_from_an_import_can_still_fail_the_job(run):
    assert run.job("main/unclosed")["outcome"] == "failed"
    assert "OSError: unclosed" in run.log("main/unclosed")


def test_fresh_workers_must_collect_the_same_tests(run):
    assert run.job("main/other-ids")["outcome"] == "error"
    assert "collected different tests" in run.job("main/other-ids")["reason"]


def test_a_collection_error_stops_the_run(run):
    assert summary(run, "broken") == ("failed", {"errors": 1})
    assert notes(run, "main/broken") == []


@pytest.mark.parametrize(("name", "text"), [("pdb", "--pdb"), ("own-loop", "pytest_runtestloop"), ("xdist", "-n")])
def test_a_note_says_why_there_is_no_pool(run, name, text):
    assert run.job(f"main/{name}")["outcome"] == "passed"
    assert has_note(run, name, text)


def start_waiting_workers(project, way):
    """Return the run, and the process ids of the controller and the workers, once both of those are in a test."""
    source = """
        import time
        @pytest.fixture
        def resource():
            yield
            time.sleep(1)
            note("torn down")
        @pytest.mark.parametrize("n", range(6))
        def test_it(n, resource):
            pathlib.Path(f"worker-{os.environ['LANES_WORKER']}").write_text(f"{os.getpid()}\\n")
            time.sleep(999)
        """
    write_tests(project, "test_it.py", source)
    project.write("conftest.py", THREAD if way == "fresh" else "")
    # The shell outlives pytest, so that Lanes does not clean up after it.
    script = "python -c 'import os, signal, sys; signal.signal(2, signal.default_int_handler); "
    script += 'print(os.getpid(), file=open("controller", "w"), flush=True); '
    script += 'os.execv(sys.executable, [sys.executable, "-m", "pytest"])\''
    script += " || echo $? > code; until [ -e go ]; do sleep 0.1; done"
    configure(project, {"main": {"t": job(run=script)}})
    command = project.start("run")
    wait_until(lambda: (project / "worker-1").exists() or (project / "code").exists())
    assert not (project / "code").exists(), command.output
    workers = [int(project.wait_for(f"worker-{number}")) for number in (1, 2)]
    return command, int(project.wait_for("controller")), workers


@both_ways
def test_no_worker_outlives_a_killed_controller(project, way):
    command, controller, workers = start_waiting_workers(project, way)
    os.kill(controller, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, workers)))
    project.write("go", "")
    assert "pytest died while" in command.wait().job("main/t")["reason"]


@pytest.mark.parametrize("from_terminal", [True, False])
def test_ctrl_c_interrupts_each_worker_once(project, from_terminal):
    command, controller, workers = start_waiting_workers(project, "forked")
    for process in [controller, *(workers if from_terminal else ())]:
        os.kill(process, signal.SIGINT)
    assert project.wait_for("code") == "2"
    assert not any(map(is_running, workers))
    project.write("go", "")
    assert notes(command.wait(), "main/t") == ["torn down"] * 2
    assert "KeyboardInterrupt" in command.job("main/t")["reason"]
