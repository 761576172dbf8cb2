"""`--failed` and filters that name their files collect only those files, and still miss nothing."""

import pytest

from tests.runners.support import configure, counts, notes, passing, pytest_job, write_tests

FAILS_UNTIL_FIXED = "def test_bad():\n    note('bad')\n    assert os.path.exists('fixed')\n"


def write(project, path, source):
    write_tests(project, path, f"note('import {path}')\n{source}")


def imported(run, job="main/unit"):
    return [line.removeprefix("import ") for line in notes(run, job) if line.startswith("import ")]


def ran(run, job="main/unit"):
    return [line for line in notes(run, job) if not line.startswith("import ")]


@pytest.fixture
def suite(project):
    write(project, "test_a.py", passing("a"))
    write(project, "test_b.py", passing("b") + FAILS_UNTIL_FIXED)
    write(project, "sub/test_c.py", passing("c"))
    configure(project, {"main": {"unit": pytest_job()}})
    return project


@pytest.mark.parametrize(
    ("job", "processes"),
    [
        (pytest_job(), 1),
        (pytest_job("test_a.py", "test_b.py", "sub"), 1),
        (pytest_job(workers=2), 1),
        (pytest_job(workers=2, worker_mode="command"), 2),
        (pytest_job("-pxdist.plugin", "-n1"), 1),
    ],
    ids=["plain", "arguments", "pool", "commands", "xdist"],
)
def test_failed_imports_only_the_file_of_the_failed_test(suite, job, processes):
    configure(suite, {"main": {"unit": job}})
    suite.run(expect=1)
    assert imported(suite.run("--failed", expect=1)) == ["test_b.py"] * processes
    suite.write("fixed", "")
    run = suite.run("--failed", expect=0)
    assert (imported(run), ran(run)) == (["test_b.py"] * processes, ["bad"])


def test_failed_leaves_out_the_skips_that_no_failure_can_have_caused(suite):
    marked = "@pytest.mark.skipif(True, reason='')\ndef test_skip(): pass\n@pytest.mark.xfail\ndef test_x(): assert 0\n"
    write(suite, "test_marked.py", marked)
    write(suite, "test_module.py", "pytest.importorskip('no_such_module')")
    write(suite, "test_later.py", "@pytest.mark.skipif(False, reason='')\ndef test_later(): pytest.skip()")
    suite.run(expect=1)
    assert imported(suite.run("--failed", expect=1)) == ["test_b.py", "test_later.py"]


@pytest.mark.parametrize("change", ["renamed", "moved", "deselected"])
def test_failed_runs_the_whole_share_if_the_test_is_gone(suite, change):
    suite.run(expect=1)
    if change == "renamed":
        write(suite, "test_b.py", "def test_renamed(): assert 0")
    elif change == "moved":
        (suite / "test_b.py").rename(suite / "sub/test_moved.py")
    else:
        configure(suite, {"main": {"unit": pytest_job("-k", "not bad")}})
    run = suite.run("--failed", expect=0 if change == "deselected" else 1)
    assert {"a", "c"} < set(ran(run)) | {"b"}
    assert run.result["audit"] == {"missing": [], "duplicated": []}


def test_failed_notices_a_file_that_was_broken_since_and_keeps_noticing_it(suite):
    suite.run(expect=1)
    suite.write("fixed", "")
    suite.write("sub/test_c.py", "def test_c(:")
    for _ in range(2):
        assert "could not collect sub/test_c.py" in suite.run("--failed", expect=1).job("main/unit")["reason"]


def test_a_file_that_needs_another_to_be_imported_first_still_works(suite):
    write(suite, "test_a.py", "import sys; sys.modules['shared'] = os\n" + passing("a"))
    write(suite, "test_b.py", "import shared\n" + passing("b"))
    run = suite.run("--filter", "test_b.py::test_b", expect=0)
    assert (ran(run), counts(run.job("main/unit"))) == (["b"], {"passed": 1})


def test_collecting_again_does_not_discard_a_failure_of_another_call(suite):
    write(suite, "sub/test_c.py", "import sys; sys.modules['shared'] = os\n" + passing("c"))
    write(suite, "sub/test_d.py", "import shared\n" + passing("d"))
    script = "code=0; pytest test_b.py || code=1; touch fixed; pytest sub || code=1; exit $code"
    configure(suite, {"main": {"unit": {"run": script, "suite": "pytest"}}})
    run = suite.run("--filter=test_b.py::test_bad", "--filter=sub/test_d.py::test_d", expect=1)
    assert ran(run) == ["bad"]


def test_failed_runs_a_doctest_and_a_text_file(suite):
    suite.write("fixed", "")
    suite.write("library.py", '"""\n>>> 1\n2\n"""')
    suite.write("test_guide.txt", ">>> 1\n2\n")
    configure(suite, {"main": {"unit": pytest_job("--doctest-modules")}})
    suite.run(expect=1)
    run = suite.run("--failed", expect=1)
    assert (imported(run), counts(run.job("main/unit"))) == ([], {"failed": 2})


def test_each_call_of_pytest_collects_its_own_failures(suite):
    def script(text):
        configure(suite, {"main": {"unit": {"run": text, "suite": "pytest"}}})

    script("pytest -q sub test_a.py::test_a; pytest -q")
    suite.run(expect=1)
    assert imported(suite.run("--failed", expect=1)) == ["test_a.py", "test_b.py"]
    script("pytest -q")  # The failure now belongs to the first call.
    assert "bad" in ran(suite.run("--failed", expect=1))


def test_failed_does_not_hide_a_mistake_in_the_split(suite):
    lanes = {"main": {"unit": pytest_job()}, "slow": {"unit": pytest_job(suite="all")}}
    lanes["main"]["unit"]["suite"] = "all"
    write(suite, "sub/test_c.py", FAILS_UNTIL_FIXED)
    configure(suite, lanes, all={"runner": "pytest", "split": {"main": ["test_*"], "slow": ["sub/*"]}})
    suite.run(expect=1)
    run = suite.run("--failed", expect=1)
    assert (imported(run), imported(run, "slow/unit")) == (["test_b.py"], ["sub/test_c.py"])
    assert not run.result["problems"]

    suite.write("fixed", "")
    configure(suite, lanes, all={"runner": "pytest", "split": {"main": ["test_b*"], "slow": ["sub/*"]}})
    for _ in range(2):
        assert "no lane claims 1 test" in suite.run("--failed", expect=1).job("main/unit")["reason"]


def test_failed_runs_a_group_that_was_declared_since(suite):
    group = "@pytest.mark.xdist_group('db')\n"
    write(suite, "test_a.py", group + passing("a"))
    suite.run(expect=1)
    write(suite, "test_b.py", group + FAILS_UNTIL_FIXED)
    assert ran(suite.run("--failed", expect=1)) == ["a", "bad"]


@pytest.mark.parametrize(
    ("plugin", "on_a", "on_b"),
    [
        ("pytest_dependency", "dependency(name='a')", "dependency(depends=['a'], scope='session')"),
        ("pytest_order.plugin", "skipif(False, reason='')", "order(after='test_a.py::test_a')"),
        ("pytest_order.plugin", "order(before='test_b.py::test_b')", "skipif(False, reason='')"),
    ],
)
def test_a_filter_still_runs_a_prerequisite_in_another_file(suite, plugin, on_a, on_b):
    write(suite, "test_a.py", f"@pytest.mark.{on_a}\n" + passing("a"))
    write(suite, "test_b.py", f"@pytest.mark.{on_b}\n" + passing("b"))
    configure(suite, {"main": {"unit": pytest_job(f"-p{plugin}")}})
    assert ran(suite.run("--filter", "test_b.py::test_b", expect=0)) == ["a", "b"]


@pytest.mark.parametrize(
    ("filters", "files", "tests"),
    [
        (["test_b.py::test_b"], ["test_b.py"], ["b"]),
        (["sub/*", "test_a*"], ["sub/test_c.py", "test_a.py"], ["c", "a"]),
        (["test_a.py:*"], ["test_a.py"], ["a"]),
        (["sub/*", "*::test_a"], ["sub/test_c.py", "test_a.py", "test_b.py"], ["c", "a"]),
    ],
)
def test_a_filter_imports_only_the_files_that_it_can_match(suite, filters, files, tests):
    run = suite.run(*(f"--filter={pattern}" for pattern in filters), expect=0)
    assert (imported(run), ran(run)) == (files, tests)


def test_a_filter_that_matches_nothing_is_explained(suite):
    assert "Nearest: test_a.py::test_a" in suite.run("--filter=test_a.py::test_z", expect=2).output
    assert "Nearest: sub/test_c.py::test_c" in suite.run("--filter=sup/test_c.py::test_c", expect=2).output
    suite.write("docs/index.md", "")
    assert "No selected job collects a test from that path" in suite.run("--filter=docs/*", expect=2).output


def test_a_retry_imports_what_the_first_attempt_did(suite):
    write(suite, "test_a.py", "os.environ['POISON'] = '1'\n" + passing("a"))
    write(suite, "test_b.py", "def test_b(): assert 'POISON' not in os.environ")
    configure(suite, {"main": {"unit": pytest_job(retries=1)}})
    assert suite.run(expect=1).job("main/unit")["attempts"] == 2
