"""Arguments after `--` that make pytest show something and run no test."""

import pytest

from tests.runners.support import configure, notes, passing, pytest_job, write_tests


@pytest.fixture
def suite(project):
    write_tests(project, "test_it.py", passing("a") + "def test_bad():\n    note('bad')\n    assert 0\n")
    job = pytest_job(workers=2, worker_mode="command", retries=1, cache=True, junit="report.xml", check="false")
    configure(project, {"main": {"unit": job}})
    return project


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--co", "test_it.py::test_a"),
        ("--help", "usage: "),
        ("-qh", "usage: "),
        ("--version", f"pytest {pytest.__version__}"),
        ("--fixtures", "\ntmp_path -- "),
        ("--markers", "@pytest.mark.usefixtures"),
    ],
)
def test_the_output_is_shown_once(suite, flag, text):
    run = suite.run("main/unit", "--", flag, expect=0)
    assert run.log("main/unit").count(text) == 1
    assert run.stdout.count(text.strip()) == 1
    assert not notes(run, "main/unit")


def test_a_listing_that_fails_has_pytests_exit_code_as_its_reason(suite):
    job = suite.run("main/unit", "--", "--collect-only", "missing.py", expect=1).job("main/unit")
    assert (job["reason"], job["attempts"]) == ("exit code 4", 1)


def test_a_listing_is_no_evidence_of_a_pass(suite):
    suite.commit()
    suite.run(expect=1)
    for _ in range(2):
        listing = suite.run("main/unit", "--", "--co", expect=0)
        assert listing.outcomes == {"main/unit": "passed"}
    assert "-- --co" in suite.lanes("merge", listing.folder, "--out", "merged", expect=1).output
    assert set(notes(suite.run("--failed", expect=1), "main/unit")) == {"bad"}


def test_failed_does_not_pass_over_a_red_run_of_another_tool_with_the_same_flag(project):
    project.jobs("""job: {run: [sh, -c, 'test ! -e broken', sh]}""")
    project.run(expect=0)
    project.write("broken", "")
    project.run("main/job", "--", "-V", expect=1)
    assert project.run("--failed", expect=1).outcomes == {"main/job": "failed"}


def test_a_mistyped_filter_is_reported_for_another_runner_with_the_same_flag(project):
    configure(
        project, {"main": {"unit": {"run": ["true", "${{ tests }}"], "suite": "other"}}}, other={"list": "echo a"}
    )
    assert "matches no test" in project.run("main/unit", "--filter=b", "--", "-V", expect=2).output
