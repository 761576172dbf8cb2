"""Each change here breaks `test_it.py`. `--changed` has to run that file, and to reuse the unrelated one."""

import os

import pytest

from tests.reuse.support import JOB, both_observers, changed, edit, make_suite, reasons, record
from tests.support import tool

# Each case has the project's files, the body of the test, and a change: a file with an old and a new text. An old text
# of None writes a new file, and a new text of None deletes the file.
CASES = {
    "function": ({"app.py": "def f():\n    return 1\n"}, "import app; assert app.f() == 1", ("app.py", "1", "2")),
    "constant": ({"app.py": "N = 1\n"}, "import app; assert app.N == 1", ("app.py", "1", "2")),
    "class attribute": ({"app.py": "class C:\n    n = 1\n"}, "import app; assert app.C.n == 1", ("app.py", "1", "2")),
    "default argument of a function that never runs": (
        {"app.py": "def f(n=1):\n    pass\n"},
        "import app; assert app.f.__defaults__ == (1,)",
        ("app.py", "1", "2"),
    ),
    "docstring": (
        {"app.py": "def f():\n    'one'\n    pass\n"},
        "import app; assert app.f.__doc__ == 'one'",
        ("app.py", "one", "two"),
    ),
    "function that runs at import": (
        {"app.py": "def f():\n    return 1\nN = f()\n"},
        "import app; assert app.N == 1",
        ("app.py", "1", "2"),
    ),
    "syntax error in a function that never runs": (
        {"app.py": "def f():\n    return 1\n"},
        "import app",
        ("app.py", "return 1", "break"),
    ),
    "source that is read as text": (
        {"app.py": "def f():\n    return 1\n"},
        "import app, inspect; assert '1' in inspect.getsource(app.f)",
        ("app.py", "1", "2"),
    ),
    "line number in a log record": (
        {
            "app.py": "import logging\ndef unused():\n    pass\ndef f():\n    return logging.root.findCaller()[1]\n",
        },
        "import app; assert app.f() == 5",
        ("app.py", "    pass\n", "    pass\n    pass\n"),
    ),
    "code that a loader is asked for": (
        {"app.py": "def f():\n    return 1\n"},
        "import app; assert 1 in app.__loader__.get_code('app').co_consts[0].co_consts",
        ("app.py", "1", "2"),
    ),
    "function in a thread": (
        {"app.py": "def f():\n    return 1\n"},
        "import app, concurrent.futures as c; assert c.ThreadPoolExecutor().submit(app.f).result() == 1",
        ("app.py", "1", "2"),
    ),
    "function in a forked process": (
        {"app.py": "def f():\n    return 1\n"},
        "import app, multiprocessing as m\n    with m.get_context('fork').Pool(1) as p: assert p.apply(app.f) == 1",
        ("app.py", "1", "2"),
    ),
    "function in a subprocess": (
        {"app.py": "def f():\n    return 1\n"},
        "import app, subprocess as s, sys; s.run([sys.executable, '-c', 'import app; assert app.f() == 1'], check=1)",
        ("app.py", "1", "2"),
    ),
    "data of a shell command": ({"data.txt": "1"}, "import os; assert not os.system('grep -q 1 data.txt')", None),
    "data file": ({"data.txt": "1"}, "assert open('data.txt').read() == '1'", None),
    "data file that native code reads": (
        {"data.txt": "1"},
        "import ctypes as c, os; fd = c.CDLL('libc.so.6').open(b'data.txt', 0); assert os.read(fd, 1) == b'1'",
        None,
    ),
    "data file below a descriptor": (
        {"d/data.txt": "1"},
        "import os; assert os.read(os.open('data.txt', 0, dir_fd=os.open('d', 0)), 1) == b'1'",
        ("d/data.txt", "1", "2"),
    ),
    "size of a file": ({"data.txt": "1"}, "import pathlib; assert pathlib.Path('data.txt').stat().st_size == 1", "22"),
    "file that did not exist": ({}, "import os; assert not os.path.exists('flag')", ("flag", None, "")),
    "file that could not be opened": (
        {},
        "import pytest\n    with pytest.raises(OSError): open('flag')",
        ("flag", None, ""),
    ),
    "deleted file": ({"flag": ""}, "import pathlib; assert pathlib.Path('flag').exists()", ("flag", "", None)),
    "new entry of a folder": (
        {"d/a.txt": ""},
        "import glob; assert glob.glob('d/*.txt') == ['d/a.txt']",
        ("d/b.txt", None, ""),
    ),
    "module that did not exist": (
        {},
        "import importlib.util as u; assert not u.find_spec('extra')",
        ("extra.py", None, ""),
    ),
    "module that shadows another": ({}, "import colorsys; colorsys.ONE_THIRD", ("tests/colorsys.py", None, "")),
    "package that shadows a module": ({"app.py": "N = 1\n"}, "import app; app.N", ("app/__init__.py", None, "")),
    "new __init__.py of a namespace package": (
        {"space/app.py": ""},
        "import space.app",
        ("space/__init__.py", None, "raise ValueError"),
    ),
    "folder on the import path that did not exist": (
        {},
        "import sys, importlib.util as u; sys.path.insert(0, 'more'); assert not u.find_spec('extra')",
        ("more/extra.py", None, ""),
    ),
    "data behind a temporary link": (
        {"data.txt": "1"},
        "import os; l = os.getenv('TMPDIR') + '/l'; os.symlink(os.getcwd(), l); assert '1' in open(l + '/data.txt')",
        None,
    ),
    "size of a folder's entry": (
        {"d/a": "1"},
        "import os; assert [entry.stat().st_size for entry in os.scandir('d')] == [1]",
        ("d/a", "1", "22"),
    ),
    "sample of coverage.py's data": (
        {"d/.coverage": "1"},
        "assert open('d/.coverage').read() == '1'",
        ("d/.coverage", "1", "2"),
    ),
    "file that is linked into a temporary folder": (
        {"data.txt": "1"},
        "import os; l = os.getenv('TMPDIR') + '/l'; os.link('data.txt', l); assert '1' in open(l)",
        None,
    ),
    "file that the C library looks for": (
        {},
        "import ctypes; assert ctypes.CDLL(None).access(b'flag', 0)",
        ("flag", None, ""),
    ),
    "settings of coverage.py": (
        {".coverage.toml": "1"},
        "assert open('.coverage.toml').read() == '1'",
        (".coverage.toml", "1", "2"),
    ),
    "deleted module": ({"app.py": ""}, "import app", ("app.py", "", None)),
    "module that failed to import": (
        {"app.py": "raise ImportError  # 1\n"},
        "import pytest\n    with pytest.raises(ImportError): import app",
        ("app.py", "raise ImportError", "pass"),
    ),
    "ignored file": ({".gitignore": "*.txt\n.lanes\n", "data.txt": "1"}, "assert open('data.txt').read() == '1'", None),
}


def apply(project, change):
    if not isinstance(change, tuple):
        change = ("data.txt", "1", change or "2")
    name, old, new = change
    if old is None:
        project.write(name, new)
    elif new is None:
        (project / name).unlink()
    else:
        edit(project, name, old, new)


@both_observers
@pytest.mark.parametrize("case", CASES)
def test_a_change_runs_the_file_that_it_breaks(project, case, observer):
    files, body, change = CASES[case]
    make_suite(project, {**files, "tests/test_it.py": f"def test_it():\n    {body}\n"}, observer)
    project.commit()
    record(project)
    apply(project, change)
    assert list(reasons(changed(project, expect=1))) == ["test_it.py"]


@both_observers
def test_each_user_of_a_cache_or_a_shared_fixture_depends_on_the_function_behind_it(project, observer):
    test = "import app\ndef test_it(shared):\n    assert (app.cached(), shared) == (1, 3)\n"
    files = {
        "app.py": "import functools\n@functools.cache\ndef cached():\n    return 1\ndef make():\n    return 3\n",
        "conftest.py": "import app, pytest\n@pytest.fixture(scope='session')\ndef shared():\n    return app.make()\n",
        "tests/test_a.py": test,
        "tests/test_b.py": test,
    }
    make_suite(project, files, observer)
    for old, new, function in (("1", "2", "cached"), ("3", "4", "make")):
        record(project)
        edit(project, "app.py", old, new)
        run = changed(project, expect=1)
        assert reasons(run) == dict.fromkeys(["test_a.py", "test_b.py"], f"function {function} in app.py changed")
        assert run.job("main/unit")["tests"]["failed"] == 2
        edit(project, "app.py", new, old)


@both_observers
def test_an_edit_that_keeps_the_size_and_time_does_not_run_the_old_bytecode(project, observer):
    files = {"app.py": "N = 1\n", "tests/test_it.py": "import app\ndef test_it(): assert app.N == 1\n"}
    make_suite(project, files, observer)
    record(project)
    for name in files:
        before = (project / name).stat()
        edit(project, name, "1", "2")
        os.utime(project / name, ns=(before.st_atime_ns, before.st_mtime_ns))
        changed(project, expect=1 if name == "app.py" else 0)


@both_observers
def test_a_new_conftest_anywhere_runs_every_file(project, observer):
    make_suite(project, {"tests/sub/test_it.py": "def test_it(): pass\n"}, observer)
    record(project)
    project.write("tests/sub/conftest.py", "def pytest_collection_modifyitems(items): pass\n")
    assert set(reasons(changed(project)).values()) == {"tests/sub/conftest.py is new"}


@both_observers
def test_data_that_a_conftest_reads_counts_for_every_file(project, observer):
    files = {
        "tests/sub/conftest.py": "assert open('data.txt').read()\ndef pytest_ignore_collect(): open('more.txt')",
        "tests/sub/test_it.py": "def test_it(): pass\n",
        "data.txt": "1",
        "more.txt": "1",
    }
    make_suite(project, files, observer)
    for name in ("data.txt", "more.txt"):
        record(project)
        edit(project, name, "1", "2")
        assert reasons(changed(project)) == dict.fromkeys(["sub/test_it.py", "test_other.py"], f"{name} changed")


@both_observers
def test_a_variable_runs_every_file_whoever_sets_it(project, observer):
    files = {"tests/test_it.py": "import os\ndef test_it(): assert os.environ['A'] == os.environ['B']\n", "b.txt": "1"}
    make_suite(project, files, observer, command="B=$(cat b.txt) python -m pytest")
    record(project, env={"A": 1})
    assert reasons(changed(project, env={"A": 2}, expect=1))["test_it.py"] == "$A changed"
    record(project, env={"A": 1})
    edit(project, "b.txt", "1", "2")
    assert reasons(changed(project, env={"A": 1}, expect=1))["test_it.py"] == "$B as the command sets it changed"


@both_observers
def test_a_changed_setting_of_pytest_runs_every_file(project, observer):
    test = "import warnings\ndef test_it(): warnings.warn('old')\n"
    make_suite(project, {"pytest.ini": "[pytest]\n", "tests/test_it.py": test}, observer)
    record(project)
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error:old\n")
    assert reasons(changed(project, expect=1))["test_it.py"] == "pytest's configuration file changed"


@both_observers
def test_a_project_that_is_a_pytest_plugin_is_traced_from_its_import(project, observer):
    files = {
        "app.py": "N = open('data.txt').read()\ndef unused():\n    return 1\n",
        "data.txt": "1",
        "tests/test_it.py": "import app\ndef test_it(): assert app.N == '1'\n",
    }
    make_suite(project, files, observer, command="[python, -m, pytest, -p, app]")
    record(project)
    edit(project, "app.py", "return 1", "return 2")
    assert reasons(changed(project)) == {}
    edit(project, "data.txt", "1", "2")
    changed(project, expect=1)


@both_observers
def test_a_project_that_is_imported_before_pytest_depends_on_the_whole_repository(project, observer):
    files = {
        "app.py": "N = open('data.txt').read()\n",
        "data.txt": "1",
        "tests/test_it.py": "import app\ndef test_it(): assert app.N == '1'\n",
    }
    files["sitecustomize.py"] = "import app\n"
    make_suite(project, files, observer, command="PYTHONPATH=. python -m pytest")
    changed(project)
    record(project)
    edit(project, "data.txt", "1", "2")
    assert "before pytest starts" in reasons(changed(project, expect=1))["test_it.py"]


def test_a_check_after_a_scripts_call_of_pytest_sees_what_all_tests_have_left(project):
    files = {
        "state.py": "LEAKS = []\n",
        "run.py": "import pytest, state\nexit(pytest.main() or len(state.LEAKS))\n",
        "tests/test_it.py": "import state\ndef test_it(): state.LEAKS.clear()\n",
    }
    make_suite(project, files, command="[python, run.py]")
    assert any("run.py calls pytest" in note for note in changed(project).job(JOB)["notes"])
    edit(project, "tests/test_it.py", "clear()", "append(1)")
    changed(project, expect=1)


@both_observers
def test_a_file_that_connects_to_a_server_always_runs(project, observer):
    test = """
        import socket
        def test_it():
            with socket.socket() as server, socket.socket() as client:
                server.bind(("127.0.0.1", 0))
                client.connect_ex(server.getsockname())
    """
    make_suite(project, {"tests/test_it.py": test}, observer)
    changed(project)
    assert "connect" in reasons(changed(project))["test_it.py"]


@both_observers
@pytest.mark.parametrize(
    "body",
    [
        "assert not os.path.exists('made'); open('made', 'w').close()",
        "os.mkdir('made')",
        "assert open('data.txt').read() == '1'; open('data.txt', 'w').write('2')",
        "os.remove('data.txt')",
        "import sqlite3; sqlite3.connect('made.db').execute('create table t (c)')",
    ],
)
def test_a_test_that_spoils_its_own_input_fails_the_second_time(project, observer, body):
    make_suite(project, {"data.txt": "1", "tests/test_it.py": f"import os\ndef test_it():\n    {body}\n"}, observer)
    changed(project)
    changed(project, expect=1)


@both_observers
def test_a_save_while_a_test_runs_is_not_taken_for_what_the_test_has_seen(project, observer):
    test = """
        import app, os, time
        def test_it():
            open(os.environ["SIGNALS"] + "/started", "w").write("yes\\n")
            while not os.path.exists(os.environ["SIGNALS"] + "/go"):
                time.sleep(0.01)
            assert app.f() == 1
    """
    make_suite(project, {"app.py": "def f():\n    return 1\n", "tests/test_it.py": test}, observer)
    signals = project / ".pytest_cache/v/cache"  # No test depends on this folder.
    signals.mkdir(parents=True)
    first = project.start("run", "main", "--changed", env={"SIGNALS": signals})
    project.wait_for(signals / "started")
    edit(project, "app.py", "1", "2")
    (signals / "go").touch()
    first.wait(expect=0)
    run = changed(project, env={"SIGNALS": signals}, expect=1)
    assert reasons(run) == {"test_it.py": "app.py changed while it ran"}


def test_a_rebuilt_extension_module_runs_its_users(project):
    source = "int answer(void) { return 1; }\n"
    test = "import ctypes\ndef test_it(): assert ctypes.CDLL('./libanswer.so').answer() == 1\n"
    keys = f"setup: [[{tool('gcc')}, -shared, -fPIC, -o, libanswer.so, answer.c]]"
    make_suite(project, {"answer.c": source, "tests/test_it.py": test}, keys=keys)
    record(project)
    edit(project, "answer.c", "1", "2")
    assert reasons(changed(project, expect=1)) == {"test_it.py": "libanswer.so changed"}


def test_a_new_file_with_the_name_of_a_reused_one_fails_as_in_a_whole_run(project):
    make_suite(project, {})
    record(project)
    project.write("tests/sub/test_other.py", "def test_new(): pass\n")
    for _ in range(2):
        assert "import file mismatch" in changed(project, expect=1).log("main/unit")


def test_a_deleted_output_is_made_again_and_a_log_is_no_input(project):
    test = "def test_it():\n    open('out.txt', 'w').write('x')\n    open('run.log', 'a').write('x')\n"
    make_suite(project, {"tests/test_it.py": test})
    record(project)
    (project / "run.log").unlink()
    assert reasons(changed(project)) == {}
    (project / "out.txt").unlink()
    assert reasons(changed(project)) == {"test_it.py": "out.txt is gone"}
    assert (project / "out.txt").exists()


def test_a_value_that_the_controller_gives_its_workers_counts(project):
    files = {
        "conftest.py": "def pytest_configure_node(node):\n    node.workerinput['n'] = 1\n",
        "tests/test_it.py": "def test_it(pytestconfig): assert pytestconfig.workerinput['n'] == 1\n",
    }
    make_suite(project, files, keys="workers: 2", command="[python, -m, pytest, -p, xdist.plugin]")
    record(project)
    edit(project, "conftest.py", "1", "2")
    changed(project, expect=1)


@pytest.mark.parametrize(
    "action", ["session.exitstatus = 1", "raise ValueError", "import pytest; pytest.exit('no skips', 1)"]
)
def test_a_run_that_the_controllers_hook_fails_stays_red(project, action):
    conftest = f"""
        def pytest_sessionfinish(session):
            terminal = session.config.pluginmanager.get_plugin("terminalreporter")
            if not hasattr(session.config, "workerinput") and terminal.stats.get("skipped"):
                {action}
    """
    test = "import pytest\ndef test_it(): pytest.skip()\n"
    make_suite(project, {"conftest.py": conftest, "tests/test_it.py": test}, keys="workers: 2")
    for _ in range(2):
        changed(project, expect=1)


def test_a_limit_on_warnings_counts_those_of_all_files(project):
    test = "import warnings\ndef test_it(): warnings.warn('old')\n"
    make_suite(project, {"tests/test_a.py": test}, command="[python, -m, pytest, --max-warnings=1]")
    changed(project)
    project.write("tests/test_b.py", test)
    changed(project, expect=1)


def test_the_jobs_own_command_and_variables_count_even_with_trust_inputs(project):
    make_suite(project, {}, command="umask 022; python -m pytest", keys="inputs: [tests]\n  trust_inputs: true")
    record(project)
    edit(project, "lanes.yaml", "022", "077")
    assert reasons(changed(project)) == {"test_other.py": "the job's 'run' changed"}
    edit(project, "lanes.yaml", "env: {", "env: {A: b, ")
    assert reasons(changed(project)) == {"test_other.py": "$A is new"}


def test_a_save_after_the_copy_was_made_is_not_taken_for_what_was_tested(project):
    files = {"data.txt": "1", "tests/test_it.py": "import os\ndef test_it(): assert not os.system('grep 1 data.txt')\n"}
    keys = f"workspace: copy\n  setup: echo 2 > {project / 'data.txt'}"
    make_suite(project, files, "python-calls", keys=keys)
    project.commit()
    changed(project)
    changed(project, expect=1)


def test_a_file_that_writes_into_the_jobs_folder_runs_again(project):
    test = "import os\ndef test_it(): open(os.environ['LANES_JOB_DIR'] + '/plot.txt', 'w').close()\n"
    make_suite(project, {"tests/test_it.py": test})
    changed(project)
    assert (changed(project).job_folder("main/unit") / "plot.txt").exists()


def test_the_target_of_a_linked_module_counts(project):
    test = "import app, os\ndef test_it(): assert os.path.realpath(app.__file__).endswith('one.txt')\n"
    make_suite(project, {"one.txt": "N = 1\n", "two.txt": "N = 1\n", "tests/test_it.py": test})
    (project / "app.py").symlink_to("one.txt")
    record(project)
    (project / "app.py").unlink()
    (project / "app.py").symlink_to("two.txt")
    changed(project, expect=1)


@both_observers
def test_data_that_a_wrapper_of_a_search_hook_reads_counts(project, observer):
    conftest = """
        import pytest
        @pytest.hookimpl(hookwrapper=True)
        def pytest_collect_file():
            open("data.txt").close()
            yield
    """
    make_suite(project, {"conftest.py": conftest, "data.txt": "1"}, observer)
    changed(project)
    record(project)
    edit(project, "data.txt", "1", "2")
    assert reasons(changed(project)) == {"test_other.py": "data.txt changed"}


@both_observers
def test_a_new_tag_runs_the_file_that_asks_git(project, observer):
    test = "import subprocess\ndef test_it(): assert not subprocess.check_output(['git', 'tag'])\n"
    make_suite(project, {"tests/test_it.py": test}, observer)
    project.commit()
    for _ in range(2):
        changed(project)
    project.git("tag", "v1")
    assert list(reasons(changed(project, expect=1))) == ["test_it.py"]


@both_observers
def test_a_tests_mocks_of_os_neither_see_the_trace_nor_mislead_it(project, observer):
    test = """
        from unittest import mock
        def test_it():
            names = ("os.getcwd", "os.lstat", "os.path.abspath", "os.path.isabs", "os.path.join", "os.path.realpath")
            mocks = [mock.patch(name, side_effect=AssertionError) for name in names]
            for patch in mocks: patch.start()
            try:
                import app
                text = open("data.txt").read()
            finally:
                mock.patch.stopall()
            assert text == "1"
    """
    make_suite(project, {"app.py": "", "data.txt": "1", "tests/test_it.py": test}, observer)
    record(project)
    edit(project, "data.txt", "1", "2")
    assert reasons(changed(project, expect=1)) == {"test_it.py": "data.txt changed"}
