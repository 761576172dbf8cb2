"""What `--changed` reuses, and how it works together with the rest of a run."""

import hashlib
import json
import random
import shutil

import pytest

from tests.reuse.support import JOB, both_observers, changed, counts, edit, make_suite, reasons, record

FILES = {
    "app/__init__.py": "",
    "app/maths.py": "def add(a, b):\n    return a + b\n\n\ndef negate(a):\n    return -a\n",
    "app/words.py": "GREETING = 'hello'\n",
    "tests/test_add.py": """
        import pytest
        from app.maths import add
        @pytest.mark.parametrize("n", range(4))
        def test_add(n): assert add(n, 1) == n + 1
        @pytest.mark.skip
        def test_skipped(): pass
    """,
    "tests/test_negate.py": "from app.maths import negate\ndef test_negate(): assert negate(1) == -1\n",
    "tests/test_words.py": "from app.words import GREETING\ndef test_greeting(): assert GREETING\n",
    "tests/test_optional.py": "import pytest\npytest.importorskip('optional')\ndef test_optional(): pass\n",
}
TOTAL = 9


def record_files(project):
    return list((project / ".lanes/test-records").rglob("*.record"))


@both_observers
def test_only_the_files_that_a_change_can_affect_run(project, observer):
    make_suite(project, FILES, observer, all_plugins=True)
    assert counts(changed(project)) == (TOTAL, 0)
    assert counts(changed(project)) == (TOTAL, TOTAL)

    edit(project, "app/maths.py", "return a + b", "total = a + b\n    return total")
    run = changed(project)
    assert reasons(run) == {"test_add.py": "function add in app/maths.py changed"}
    assert counts(run) == (TOTAL, TOTAL - 5)
    assert "tests/test_add.py: function add in app/maths.py changed" in run.log(JOB)

    edit(project, "app/words.py", "hello", "hi")
    for name in ("README.md", "app/unused.py", "tests/test_new.py"):
        project.write(name, "def test_new(): pass\n")
    assert reasons(changed(project)) == {
        "test_words.py": "code that runs at import in app/words.py changed",
        "test_new.py": "it has no record",
    }

    (project / "tests/test_add.py").unlink()
    project.write("optional.py", "")
    run = changed(project)
    assert reasons(run) == {"test_optional.py": "the module optional is new"}
    assert counts(run) == (TOTAL - 4, TOTAL - 5)


def test_a_file_that_starts_a_process_depends_on_the_whole_repository_only_if_calls_are_not_observed(new_project):
    for observer, expected in (("system-calls", []), ("python-calls", ["test_it.py"])):
        project = new_project(observer)
        make_suite(project, {"tests/test_it.py": "import os\ndef test_it(): os.system('true')\n"}, observer)
        run = record(project)
        assert any("only Python's own calls" in note for note in run.job(JOB)["notes"]) == bool(expected)
        project.write("README.md", "")
        assert list(reasons(changed(project))) == expected


@both_observers
@pytest.mark.parametrize("name", ["data.bin", "downloads/deep/data.bin", "generated/data.bin"])
def test_ignored_data_that_a_child_process_reads_counts(project, observer, name):
    files = {
        ".gitignore": "*.bin\ndownloads/\ngenerated/\n",
        "generated/code.py": "",
        name: "good",
        "tests/test_it.py": f"import os\ndef test_it(): assert os.system('grep -q good {name}') == 0\n",
    }
    make_suite(project, files, observer)
    record(project)
    edit(project, name, "good", "evil")
    changed(project, expect=1)


def test_a_failed_file_runs_first_and_until_it_passes(project):
    make_suite(project, FILES)
    record(project)
    edit(project, "app/maths.py", "-a", "a")
    changed(project, expect=1)
    edit(project, "app/maths.py", "a + b", "b + a")
    changed(project, "--", "-v", expect=1)
    run = changed(project, "--", "-v", expect=1)
    assert reasons(run) == {"test_negate.py": "it failed last time"}
    edit(project, "app/maths.py", "b + a", "a + b + 0")
    log = changed(project, "--", "-v", expect=1).log(JOB)
    assert log.index("test_negate FAILED") < log.index("test_add[0] PASSED")


def test_a_failure_in_a_run_without_the_flag_removes_the_recorded_pass(project):
    test = "import os\ndef test_it(): assert not os.path.exists('.pytest_cache/v/cache/unseen')\n"
    make_suite(project, {"tests/test_it.py": test})
    record(project)
    project.write(".pytest_cache/v/cache/unseen", "")
    project.run("main", expect=1)
    assert reasons(changed(project, expect=1)) == {"test_it.py": "it failed last time"}


def test_a_pass_on_a_retry_is_not_recorded(project):
    test = "import os\ndef test_it(): assert os.environ['LANES_ATTEMPT'] == '2'\n"
    make_suite(project, {"tests/test_it.py": test}, keys="retries: 1")
    changed(project)
    run = changed(project)
    assert (run.job(JOB)["outcome"], counts(run)) == ("flaky", (2, 1))


@pytest.mark.parametrize("ending", ["os._exit(0)", "pytest.exit('', 0)", "request.session.testsfailed += 1"])
def test_a_file_whose_process_does_not_end_in_order_is_never_reused(project, ending):
    test = f"import os, pytest\ndef test_first(): pass\ndef test_it(request): {ending}\n"
    make_suite(project, {"tests/test_it.py": test})
    assert [changed(project, expect=None).code != 0 for _ in range(2)] == [True, True]


def test_force_records_anew_and_no_cache_leaves_the_record_alone(project):
    make_suite(project, FILES)
    assert counts(changed(project, "--no-cache")) == (TOTAL, 0)
    assert not record_files(project)
    record(project)
    for flag in ("--no-cache", "--force"):
        assert counts(changed(project, flag)) == (TOTAL, 0)
        assert counts(changed(project)) == (TOTAL, TOTAL)


def test_a_run_of_some_tests_never_stands_in_for_the_others(project):
    make_suite(project, FILES)
    assert counts(changed(project, "--filter", "*test_add[1]")) == (1, 0)
    assert counts(changed(project, "--", "-k", "negate"))[1] == 0
    assert reasons(changed(project))["test_add.py"] == "other tests of it were selected last time"
    assert counts(changed(project, "--filter", "*test_add[2]")) == (1, 1)
    assert counts(changed(project)) == (TOTAL, TOTAL)


def test_pytests_own_selection_by_earlier_results_turns_reuse_off(project):
    make_suite(project, FILES, command="[python, -m, pytest, --lf]")
    changed(project)
    run = changed(project)
    assert counts(run) == (TOTAL, 0)
    assert "pytest's --lf needs to see all tests, so --changed reuses none" in run.job(JOB)["notes"]


def test_shards_with_reused_results_merge(project, tmp_path):
    make_suite(project, FILES)
    project.commit()
    record(project)
    edit(project, "app/maths.py", "-a", "0 - a")
    for shard in (1, 2):
        changed(project, "--shard", f"{shard}/2", "--out", tmp_path / f"runs/{shard}")
    merged = project.lanes("merge", tmp_path / "runs", "--out", tmp_path / "merged", expect=0)
    assert counts(merged) == (TOTAL, TOTAL - 1)


@pytest.mark.parametrize("keys", ["workers: 2", "workers: 2\n  worker_mode: command", "workspace: copy"])
def test_it_works_with_workers_and_in_a_copy(project, keys):
    make_suite(project, FILES, keys=keys)
    project.commit()
    record(project)
    edit(project, "app/maths.py", "-a", "a")
    assert list(reasons(changed(project, expect=1))) == ["test_negate.py"]


def test_pytest_xdists_option_does_not_turn_reuse_off(project):
    make_suite(project, FILES, command="[python, -m, pytest, -p, xdist.plugin, -n, '2']")
    record(project)


@both_observers
def test_units_are_fresh_processes_if_the_start_up_cannot_be_forked(project, observer):
    conftest = "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()\n"
    make_suite(project, FILES | {"conftest.py": conftest}, observer)
    record(project)
    edit(project, "app/maths.py", "-a", "a")
    assert list(reasons(changed(project, expect=1))) == ["test_negate.py"]


def test_each_call_of_pytest_has_its_own_record(project):
    make_suite(project, FILES, command="python -m pytest tests/test_add.py && python -m pytest tests/test_negate.py")
    record(project)
    edit(project, "app/maths.py", "-a", "a")
    assert list(reasons(changed(project, expect=1))) == ["test_negate.py"]


def test_a_new_test_can_depend_on_a_test_in_a_reused_file(project):
    first = "import pytest\n@pytest.mark.dependency(name='login', scope='session')\ndef test_login(): pass\n"
    make_suite(project, {"tests/test_a.py": first}, command="[python, -m, pytest, -p, pytest_dependency]")
    changed(project)
    second = "import pytest\n@pytest.mark.dependency(depends=['login'], scope='session')\ndef test_pay(): assert 0\n"
    project.write("tests/test_b.py", second)
    for _ in range(2):
        tests = changed(project, expect=1).job(JOB)["tests"]
        assert (tests["failed"], tests["skipped"], tests["reused"]) == (1, 0, 1)


@both_observers
def test_the_record_can_be_carried_to_another_checkout_and_ci_run(project, new_project, observer):
    data = {"data.txt": "1", "tests/test_data.py": "def test_data(): assert open('data.txt').read() == '1'\n"}
    make_suite(project, FILES | data, observer)
    project.commit()
    changed(project, env={"CI": "true", "GITHUB_RUN_ID": 1, "DATA": project / "data.txt"})
    other = new_project("deeper/clone")
    project.git("clone", "-q", ".", other.root)
    shutil.copytree(project / ".lanes/test-records", other / ".lanes/test-records")
    env = {"CI": "true", "GITHUB_RUN_ID": 2, "DATA": other / "data.txt"}
    assert reasons(changed(other, env=env)) == {}
    edit(other, "data.txt", "1", "2")
    assert list(reasons(changed(other, env=env, expect=1))) == ["test_data.py"]


def test_a_carried_record_does_not_vouch_for_a_file_beside_the_checkout(project, new_project):
    test = "import pathlib\ndef test_it(): (pathlib.Path(__file__).parents[2] / 'beside.txt').read_text()\n"
    make_suite(project, {"tests/test_it.py": test, "../beside.txt": ""})
    record(project)
    other = new_project("deeper/clone")
    shutil.copytree(project.root, other.root, dirs_exist_ok=True, symlinks=True)
    assert list(reasons(changed(other, expect=1))) == ["test_it.py"]


def test_a_damaged_record_only_costs_time(project):
    make_suite(project, FILES)
    changed(project)
    [path] = record_files(project)
    rng = random.Random(1)
    data = path.read_bytes()
    position = rng.randrange(len(data))
    flipped = data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]
    other_shape = b"lanes test record 1 %s\n{}" % hashlib.sha256(b"{}").hexdigest().encode()
    for damaged in (
        other_shape,
        b"",
        data[:position],
        flipped,
        rng.randbytes(500),
        data.replace(b"record 1", b"record 2", 1),
    ):
        path.write_bytes(damaged)
        run = changed(project)
        assert counts(run) == (TOTAL, 0)
        assert "damaged" in reasons(run)["test_add.py"]
    assert counts(changed(project)) == (TOTAL, TOTAL)


@pytest.mark.parametrize("prefix", ["", 'ü"\\'])
def test_no_secret_is_stored(project, prefix):
    secret = prefix + "hunter2-very-secret"
    test = "import os, pytest\n@pytest.mark.parametrize('token', [os.environ['TOKEN']])\ndef test_it(token): pass\n"
    make_suite(project, {"tests/test_it.py": test}, keys="secrets: [TOKEN]")
    changed(project, env={"TOKEN": secret})
    run = changed(project, env={"TOKEN": secret})
    assert reasons(run) == {"test_it.py": "its results hold a secret, so they are not stored"}
    stored = [path for path in (project / ".lanes").rglob("*") if path.is_file()]
    assert record_files(project)
    assert not [path for path in stored if b"hunter2" in path.read_bytes()]
    assert set(reasons(changed(project, env={"TOKEN": secret + "2"})).values()) == {"$TOKEN changed"}


def test_tests_see_nothing_of_the_plugin(project):
    test = """
        import os
        def test_it():
            assert "plugin" not in os.environ.get("PYTHONPATH", "") and "PYTEST_PLUGINS" not in os.environ
    """
    make_suite(project, {"tests/test_it.py": test})
    assert changed(project).job(JOB)["notes"] == []


def test_the_plan_says_why_each_file_would_run_and_runs_none(project):
    make_suite(project, FILES)
    assert "tests/test_add.py: it has no record" in project.lanes("plan", "main", "--changed", expect=0).stdout
    assert not record_files(project)
    record(project)
    edit(project, "app/maths.py", "-a", "open('ran', 'w')")
    plan = project.lanes("plan", "main", "--changed", expect=0).stdout
    assert "tests/test_negate.py: function negate in app/maths.py changed\n" in plan
    assert "1 test file to run, 3 reused" in plan
    [job] = json.loads(project.lanes("plan", "main", "--changed", "--json", expect=0).stdout)["jobs"]
    assert list(job["changed"]["ran"]) == ["tests/test_negate.py"]
    assert not (project / "ran").exists()


def test_damaged_bytecode_of_the_plugin_only_costs_time(project):
    make_suite(project, {})
    changed(project)
    stored = list((project / ".lanes/plugin-bytecode").iterdir())
    assert stored
    for path in stored:
        path.write_bytes(path.read_bytes()[:100])
    assert counts(changed(project)) == (1, 1)


def test_measuring_coverage_does_not_make_every_file_count(project):
    make_suite(project, FILES, command="[python, -m, pytest, -p, pytest_cov.plugin, --cov=app]")
    record(project)
    project.write("README.md", "")
    edit(project, "app/maths.py", "-a", "0 - a")
    assert list(reasons(changed(project))) == ["test_negate.py"]


@both_observers
def test_reports_that_each_session_writes_anew_are_no_inputs(project, observer):
    conftest = "import time\ndef pytest_sessionfinish(): open('ended.txt', 'w').write(str(time.time()))\n"
    make_suite(project, FILES | {"conftest.py": conftest}, observer, command="python -m pytest --junitxml=report.xml")
    record(project)
    record(project)


@both_observers
@pytest.mark.parametrize(("folder", "is_reused"), [("$TMPDIR/made", True), ("$(mktemp -u)", False)])
def test_what_an_earlier_command_puts_into_the_temporary_folder_counts(project, observer, folder, is_reused):
    files = {
        "source/app.py": "def f():\n    return 1\n",
        "tests/test_it.py": "import app\ndef test_it(): assert app.f()",
    }
    make_suite(project, files, observer, command=f"d={folder}; cp -r source $d; PYTHONPATH=$d python -m pytest")
    changed(project)
    assert (reasons(changed(project)) == {}) == is_reused
    edit(project, "source/app.py", "1", "0")
    changed(project, expect=1)


@both_observers
def test_a_temporary_file_that_was_absent_counts(project, observer):
    test = "import os\ndef test_it(): assert not os.path.exists(os.environ['TMPDIR'] + '/made/errors')\n"
    make_suite(project, {"tests/test_it.py": test, "make.sh": ""}, observer, command="sh make.sh; python -m pytest")
    record(project)
    project.write("make.sh", "mkdir $TMPDIR/made; touch $TMPDIR/made/errors")
    changed(project, expect=1)


@both_observers
def test_tests_that_use_a_given_basetemp_are_reused(project, observer):
    test = "def test_it(tmp_path): (tmp_path / 'a').mkdir()\n"
    make_suite(project, {"tests/test_it.py": test}, observer, command="[python, -m, pytest, --basetemp=../base]")
    record(project)


@both_observers
def test_a_folder_that_a_conftest_makes_does_not_prevent_reuse(project, observer):
    make_suite(project, {"tests/conftest.py": "import os\nos.makedirs('logs', exist_ok=True)\n"}, observer)
    changed(project)
    (project / "logs").rmdir()
    assert reasons(changed(project)) == {}
    assert reasons(changed(project))["test_other.py"] == "logs is new"


@pytest.mark.parametrize(
    ("prepare", "check"),
    [
        ("cp cases/* $TMPDIR;", "not glob.glob(os.environ['TMPDIR'] + '/bad*')"),
        ("cp cases/* $TMPDIR; PYTHONPATH=$TMPDIR", "not find_spec('bad')"),
    ],
)
def test_a_new_file_in_the_temporary_folder_itself_counts(project, prepare, check):
    test = f"import glob, os\nfrom importlib.util import find_spec\ndef test_it(): assert {check}\n"
    make_suite(project, {"tests/test_it.py": test, "cases/good.py": ""}, command=f"{prepare} python -m pytest")
    changed(project)
    project.write("cases/bad.py", "")
    changed(project, expect=1)


def test_a_basetemp_that_a_conftest_sets_among_the_tests_hides_none_of_them(project):
    conftest = """
        import pytest, uuid
        FRESH_WORKERS = uuid.uuid4()
        @pytest.hookimpl(tryfirst=True)
        def pytest_configure(config): config.option.basetemp = "tests/tmp"
    """
    make_suite(project, {"conftest.py": conftest, "tests/test_it.py": "def test_it(): assert 1 == 1\n"})
    changed(project)
    changed(project)
    edit(project, "tests/test_it.py", "1 == 1", "1 == 22")
    changed(project, expect=1)


def test_another_jobs_output_that_a_child_process_reads_unobserved_counts(project):
    test = "import os\ndef test_it(): assert os.system('grep -q good app.bin') == 0\n"
    make_suite(project, {"tests/test_it.py": test, "app.bin": "good"}, "python-calls")
    with (project / "lanes.yaml").open("a") as config:
        config.write("\n  build: {jobs: {app: {run: make, artifacts: [app.bin]}}}\n")
    record(project)
    edit(project, "app.bin", "good", "evil")
    changed(project, expect=1)
