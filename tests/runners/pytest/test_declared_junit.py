"""The JUnit files that a pytest suite declares beside its own results."""

from tests.runners.support import configure, passing, pytest_job, write_tests


def test_a_truncated_file_is_an_error_although_every_test_passed(project):
    write_tests(project, "test_it.py", passing("a"))
    script = """pytest; echo '<testsuite><testcase name="lint"' > lint.xml"""
    configure(project, {"main": {"unit": pytest_job(run=script, junit="lint.xml")}})
    job = project.run(expect=1).job("main/unit")
    assert job["outcome"] == "error"
    assert "lint.xml" in job["reason"]
