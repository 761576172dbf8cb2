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


def test_a_new_link_makes_no_old_report_new(project):
    project.write("old/report.xml", PASS)
    project.jobs("""
        file: {run: ln -s old/report.xml linked.xml, junit: linked.xml}
        folder: {run: ln -s old latest, junit: latest/*.xml}
        rewritten: {run: mkdir new; cp old/report.xml new; ln -s new newest, junit: newest/*.xml}
        """)
    assert project.run(expect=1).outcomes == {"main/file": "error", "main/folder": "error", "main/rewritten": "passed"}


def test_a_job_never_passes_on_the_report_of_a_job_beside_it(project):
    project.write("pass.xml", PASS)
    project.jobs("""
        silent: {run: sleep 1, junit: results/*.xml}
        other: {run: "sleep 0.3; mkdir results; cp pass.xml results/a.$(echo lmx | rev)"}
        """)
    assert project.run("-j2", expect=1).outcomes == {"main/silent": "error", "main/other": "passed"}
    assert (project / "results/a.xml").exists()


def test_a_job_that_names_its_report_runs_beside_others(project):
    project.write("pass.xml", PASS)
    project.jobs("""
        tests: {run: "until test -e linting; do sleep 0.02; done; cp pass.xml report.xml", junit: report.xml}
        lint: {run: "touch linting; until test -e report.xml; do sleep 0.02; done"}
        """)
    project.run("-j2", expect=0)


def test_each_report_is_read_once_and_nothing_else_is(project):
    project.write("pass.xml", PASS)
    project.jobs("""
        link: {run: cp pass.xml a-1.xml; ln -s a-1.xml a-latest.xml, junit: a-*.xml}
        folder: {run: mkdir b; cp pass.xml b; echo summary > b/pass.txt, junit: b}
        no-ending: {run: cp pass.xml results, junit: results}
        pipe: {run: mkfifo c.xml, junit: c.xml}
        """)
    run = project.run(expect=1)
    assert [(job["outcome"], job["tests"]["total"]) for job in run.result["jobs"]] == [("passed", 1)] * 3 + [
        ("error", 0)
    ]
    assert run.job("main/pipe")["reason"] == "c.xml is no plain file"


def test_a_retry_that_leaves_out_the_failed_test_is_no_pass(project):
    other = '<testcase name="other"/>'
    cases = {"1": '<testcase name="t"><failure/></testcase>', "skipped": '<testcase name="t"><skipped/></testcase>'}
    for name, case in (cases | {"gone": "", "renamed": '<testcase name="t2"/>'}).items():
        project.write(f"{name}.xml", f"<testsuite>{case}{other}</testsuite>")
    project.write("alone.xml", '<testsuite><testcase name="t"/></testsuite>')
    project.jobs("""
        a:
          matrix: {then: [gone, skipped, nothing, renamed, alone]}
          retries: 1
          run: test $LANES_ATTEMPT = 1 && cp 1.xml $LANES_JUNIT || cp $MATRIX_THEN.xml $LANES_JUNIT || true
        """)
    jobs = project.run(expect=1).result["jobs"]
    assert [job["outcome"] for job in jobs] == ["error", "error", "error", "flaky", "flaky"]
    assert "did not run 1 test that had failed" in jobs[0]["reason"]
