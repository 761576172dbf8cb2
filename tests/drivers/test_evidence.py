from tests.engine.test_outcomes import FAIL, PASS


def test_which_files_are_this_attempts(project):
    project.write("pass.xml", PASS)
    project.write("old.xml", PASS)
    project.write("fail.xml", FAIL)
    project.jobs("""
        chmod: {run: chmod a+r old.xml, junit: old.xml}
        old-date: {run: cp -p pass.xml new.xml, junit: new.xml}
        job-folder: {run: cp fail.xml "$LANES_JOB_DIR/junit.xml"}
        killed-retry:
          run: test $LANES_ATTEMPT = 1 || kill -KILL $$; cp fail.xml r.xml
          junit: r.xml
          retries: 1
        """)
    run = project.run(expect=1)
    assert run.outcomes == {
        "main/chmod": "error",
        "main/old-date": "passed",
        "main/job-folder": "failed",
        "main/killed-retry": "failed",
    }
    assert "stale" in run.job("main/chmod")["reason"]
    assert run.job("main/killed-retry")["reason"].startswith("1 test failed; killed by SIGKILL")
    assert run.result["tests"]["failed"] == (run.folder / "junit.xml").read_text().count('message="boom"') == 2
