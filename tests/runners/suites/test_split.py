"""A pytest suite over lanes, with filters and --failed."""

import json

import pytest

from tests.runners.support import configure, counts, notes, passing, pytest_job, write_tests

SPLIT = {"compat": ["tests/compat/*", "*::TestUpgrade::*"], "main": "rest"}


@pytest.fixture
def project(project):
    project.write("pytest.ini", "")
    upgrade = "class TestUpgrade:\n    def test_up(self): note('up')\n"
    write_tests(project, "tests/test_core.py", passing("alpha", "beta", "playground") + upgrade)
    write_tests(project, "tests/compat/test_old.py", passing("old"))
    two_lanes(project)
    return project


def two_lanes(project, split=SPLIT, compat_args=()):
    lanes = {"main": {"unit": pytest_job(suite="all")}, "compat": {"unit": pytest_job(*compat_args, suite="all")}}
    configure(project, lanes, all={"runner": "pytest", "split": split, "local_only": ["*playground*"]})


def test_each_lane_runs_its_share_and_nobody_the_local_only_test(project):
    run = project.run(expect=0)
    assert (notes(run, "main/unit"), sorted(notes(run, "compat/unit"))) == (["alpha", "beta"], ["old", "up"])


def test_plan_lists_each_tests_lane_and_runs_none(project):
    lanes = {
        "main": {"unit": pytest_job(suite="all", run="pytest; touch deployed")},
        "compat": {"unit": pytest_job(suite="all")},
    }
    configure(project, lanes, all={"runner": "pytest", "split": SPLIT, "local_only": ["*playground*"]})
    assert json.loads(project.lanes("plan", "main", "--tests", "--json", expect=0).stdout)["tests"] == {
        "all": {
            "tests/compat/test_old.py::test_old": "compat",
            "tests/test_core.py::TestUpgrade::test_up": "compat",
            "tests/test_core.py::test_alpha": "main",
            "tests/test_core.py::test_beta": "main",
            "tests/test_core.py::test_playground": "local_only",
        }
    }
    assert not (project / "deployed").exists()


def test_plan_says_why_it_cannot_list_the_tests(project):
    project.write("tests/test_broken.py", "import no_such_module")
    assert "could not collect tests/test_broken.py" in project.lanes("plan", "--tests", expect=1).stderr


@pytest.mark.parametrize(
    ("split", "cause"),
    [
        ({"compat": "*old*", "main": "tests/*"}, "'compat' and 'main' claim the same 1 test: tests/compat/test_old.py"),
        ({"compat": "*old*", "main": ["*alpha", "*_up"]}, "no lane claims 1 test: tests/test_core.py::test_beta"),
        ({"compat": "tests/compta/*", "main": "rest"}, "matches no test. Nearest: tests/compat/test_old.py::test_old"),
    ],
)
def test_a_split_that_loses_or_repeats_tests_is_an_error(project, split, cause):
    two_lanes(project, split)
    job = project.run("main", expect=1).job("main/unit")
    assert job["outcome"] == "error"
    assert cause in job["reason"]


def test_deselected_tests_and_skipped_modules_count_as_matches(project):
    project.write("tests/test_gpu.py", "import pytest\npytest.importorskip('no_such_module')")
    two_lanes(project, {"compat": ["*old", "*_up", "tests/test_gpu.py::Test*"], "main": "rest"}, ["-k", "not test_up"])
    run = project.run(expect=0)
    assert (counts(run.job("main/unit")), counts(run.job("compat/unit"))) == (
        {"passed": 2},
        {"passed": 1, "skipped": 1, "deselected": 1},
    )


def test_a_test_that_its_own_lane_never_collects_turns_the_run_red(project):
    two_lanes(project, {"compat": ["*old", "*::TestUpgrade::*"], "main": "rest"}, ["--ignore=tests/test_more.py"])
    write_tests(project, "tests/test_more.py", passing("old"))
    run = project.run(expect=1)
    assert run.result["audit"]["missing"] == ["tests/test_more.py::test_old"]
    assert "lane 'compat', whose jobs do not collect them" in run.output


def test_arguments_may_narrow_the_inventory(project):
    assert notes(project.run("main/unit", "--", "tests/test_core.py::test_beta", expect=0), "main/unit") == ["beta"]


def test_a_filter_may_match_in_one_job_alone_and_may_pick_a_local_only_test(project):
    run = project.run("--filter", "*playground", expect=0)
    assert notes(run, "main/unit") == ["playground"]
    assert run.job("compat/unit")["reason"] == "the filter picks none of its tests"


def test_each_filter_that_matches_nothing_is_explained(project):
    filters = ["*test_alpah", "'*alpha*'", "test_beta", "*old", "*playground"]
    run = project.run("main", *(f"--filter={text}" for text in filters), env={"CI": "true"}, expect=2)
    assert run.result["exit_code"] == 2
    for hint in (
        "Nearest: tests/test_core.py::test_alpha",
        "literal quotes",
        "'*test_beta*'",
        "lane 'compat'",
        "local_only",
    ):
        assert hint in run.output


def test_a_job_that_may_fail_does_not_hide_a_filter_that_matches_nothing(project):
    configure(
        project, {"main": {"unit": pytest_job(), "next": {"run": "false", "suite": "pytest", "allow_failure": True}}}
    )
    assert "matches no test" in project.run("--filter", "*typo", expect=2).result["problems"][0]


def test_a_suite_that_waits_for_the_merge_has_to_collect_what_the_shards_left_to_it(project):
    late = pytest_job("--ignore=tests/compat", suite="all", needs="pack")
    main = {"lint": {"run": "true"}, "pack": {"run": "true", "after": "lint"}, "unit": late}
    suite = {"runner": "pytest", "split": {"compat": "*::TestUpgrade::*", "main": "rest"}}
    configure(project, {"main": main, "compat": {"unit": pytest_job(suite="all")}}, all=suite)
    for index in (1, 2):
        project.run("--shard", f"{index}/2", "--out", f"../parts/{index}", expect=0)
    merged = project.lanes("merge", "../parts", "--out", "../out", "--finish", expect=1)
    assert merged.result["audit"]["missing"] == ["tests/compat/test_old.py::test_old"]


def test_failed_runs_only_the_failed_and_the_unreached_tests(project):
    write_tests(
        project, "tests/test_core.py", passing("a") + "def test_b(): assert os.path.exists('fixed')\n" + passing("c")
    )
    configure(project, {"main": {"unit": pytest_job("-x", "tests/test_core.py")}})
    project.run(expect=1)
    project.write("fixed", "")
    run = project.run("--failed", expect=0)
    assert (counts(run.job("main/unit")), notes(run, "main/unit")) == ({"passed": 2}, ["c"])


@pytest.mark.parametrize(
    ("suite", "job", "args", "cause"),
    [
        ("{runner: pytest, files: '*.js'}", "", (), "both 'runner' and 'files'"),
        ("{local_only: x}", "", (), "no inventory and no 'split'"),
        ("{split: {main: rest, other: rest}}", "", (), "take the rest"),
        ("{split: {main: [rest, x]}}", "", (), "'rest' alone"),
        ("{split: {main: rest}}", ", workers: 2", (), "'workers' needs an inventory"),
        ("{split: {main: rest}}", "", ("--filter", "x"), "no selected job has one"),
        ("{runner: pytest}", "", (), "remove ${{ tests }}"),
        *(("{files: x}", "", ("--shard", shard), "--shard") for shard in ("0/3", "4/3", "x")),
    ],
)
def test_what_cannot_work_is_refused_before_any_job(project, suite, job, args, cause):
    run = "[touch, ran]" if job else "[touch, ran, '${{ tests }}']"
    project.jobs(f"unit: {{run: {run}, suite: s{job}}}", top=f"suites: {{s: {suite}}}")
    assert cause in project.run(*args, expect=2).stderr
    assert not (project / "ran").exists()
