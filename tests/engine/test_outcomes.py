import sys

import pytest
from junitparser import JUnitXml

from tests.engine.fronts import both_fronts, start
from tests.support import nonzero

PASS = '<testsuite><testcase classname="c" name="good"/></testsuite>'
FAIL = '<testsuite><testcase classname="c" name="good"><failure message="boom"/></testcase></testsuite>'
OTHER_OS = "macos" if sys.platform == "linux" else "linux"

# Each job with its outcome and a part of its reason.
JOBS = {
    "passes: {run: 'true'}": ("passed", ""),
    "with-junit: {run: cp pass.xml a.xml, junit: a.xml}": ("passed", ""),
    "given-path: {run: 'cp fail.xml $LANES_JUNIT'}": ("failed", "1 test failed"),
    "exits: {run: exit 3}": ("failed", "exit code 3"),
    "pipe: {run: false | cat}": ("failed", "exit code 1"),
    'early: {run: "false\\ntrue"}': ("failed", "exit code 1"),
    "segfault: {run: kill -SEGV $$}": ("failed", "SIGSEGV"),
    "red-test: {run: cp fail.xml b.xml, junit: b.xml}": ("failed", "1 test failed"),
    "red-exit: {run: cp pass.xml c.xml; exit 1, junit: c.xml}": ("failed", "exit code 1"),
    "red-then-hang: {run: cp fail.xml d.xml; sleep 99, junit: d.xml, timeout: 3s}": ("failed", "timed out"),
    "graded: {run: 'true', check: exit 4}": ("failed", "check failed: exit code 4"),
    "flaky: {run: test $LANES_ATTEMPT = 2, retries: 3}": ("flaky", "attempt 2"),
    "never: {run: 'false', retries: 2}": ("failed", "exit code 1"),
    "no-program: {run: [no-such-program]}": ("error", "'no-such-program' was not found"),
    "no-program-in-script: {run: no-such-program}": ("error", "did not find a program"),
    "not-executable: {run: [./pass.xml]}": ("error", "chmod +x"),
    "no-cwd: {run: 'true', cwd: nowhere}": ("error", "nowhere"),
    "absent: {run: 'true', junit: none.xml}": ("error", "no JUnit file matches none.xml"),
    "half-absent: {run: cp pass.xml e.xml, junit: [e.xml, f.xml]}": ("error", "f.xml"),
    "stale: {run: 'true', junit: pass.xml}": ("error", "stale"),
    "unreadable: {run: head -c 30 pass.xml > g.xml, junit: g.xml}": ("error", "g.xml"),
    "empty: {run: echo '<testsuites/>' > h.xml, junit: h.xml}": ("error", "holds no test"),
    "bad-setup: {run: touch ran, setup: 'false'}": ("error", "setup failed"),
    "bad-teardown: {run: 'true', teardown: 'false'}": ("error", "teardown failed"),
    "hangs: {run: sleep 99, timeout: 0.3s, check: touch ran}": ("inconclusive", "timed out after 0.3s"),
    "exits-0-on-term: {run: trap 'exit 0' TERM; sleep 99 & wait, timeout: 1s}": ("inconclusive", "timed out"),
    "killed: {run: kill -KILL $$}": ("inconclusive", "SIGKILL"),
    f"elsewhere: {{run: touch ran, os: {OTHER_OS}}}": ("skipped", OTHER_OS),
    "needs-skipped: {run: touch ran, needs: elsewhere}": ("skipped", "main/elsewhere"),
    "needs-failed: {run: touch ran, needs: exits}": ("blocked", "main/exits"),
    "needs-blocked: {run: touch ran, needs: needs-failed}": ("blocked", "main/needs-failed"),
    "after-failed: {run: 'true', after: [exits, needs-failed]}": ("passed", ""),
}


@both_fronts
def test_every_outcome(project, front):
    project.write("pass.xml", PASS)
    project.write("fail.xml", FAIL)
    project.jobs("\n".join(JOBS))
    run = start(project, front, "-j", "8").wait(1)

    expected = {f"main/{job.partition(':')[0]}": value for job, value in JOBS.items()}
    assert run.outcomes == {id: outcome for id, (outcome, _) in expected.items()}
    assert [id for id, (_, part) in expected.items() if part not in run.job(id)["reason"]] == []
    assert (run.job("main/flaky")["attempts"], run.job("main/never")["attempts"]) == (2, 3)
    assert not (project / "ran").exists()

    suites = list(JUnitXml.fromfile(str(run.folder / "junit.xml")))
    red = [
        f"{suite.name} {case.name}" for suite in suites for case in suite if not case.is_passed and not case.is_skipped
    ]
    for id, (outcome, _) in expected.items():
        assert any(id in name.replace(":", " ").split() for name in red) == (
            outcome not in ("passed", "flaky", "skipped")
        ), id


@both_fronts
@pytest.mark.parametrize(
    ("jobs", "outcome", "code"),
    [
        ("a: {run: 'true'}\nb: {run: 'false', allow_failure: true}", "passed", 0),
        ("a: {run: x, opt_in: true}", "skipped", 0),
        ("a: {run: kill -KILL $$}\nb: {run: 'true', needs: a}", "inconclusive", 3),
        ("a: {run: 'false', allow_failure: true}\nb: {run: 'true', needs: a}", "failed", 1),
        ("a: {run: kill -KILL $$}\nb: {run: [absent]}", "error", 1),
    ],
)
def test_the_exit_code(project, front, jobs, outcome, code):
    project.jobs(jobs)
    result = start(project, front).wait(code).result
    assert (result["outcome"], result["exit_code"]) == (outcome, code)


@both_fronts
def test_a_bad_config_is_exit_2_and_starts_no_job(project, front):
    project.jobs("a: {run: touch ran}\nb: {run: x, timout: 1m}")
    run = start(project, front).wait(2)
    assert "lanes: lanes.yaml:5: unknown key 'timout'" in run.stderr
    assert "Traceback" not in run.output
    assert not (project / "ran").exists()


def test_a_test_that_passes_on_a_retry_is_flaky_and_its_failed_attempt_is_kept(project):
    project.write("1.xml", FAIL)
    project.write("2.xml", PASS)
    project.jobs("a: {run: cp $LANES_ATTEMPT.xml r.xml, junit: r.xml, artifacts: r.xml, retries: 1}")
    run = project.run(expect=0)
    assert run.outcomes == {"main/a": "flaky"}
    assert nonzero(run.result["tests"]) == {"total": 1, "passed": 1, "flaky": 1}
    assert (run.job_folder("main/a") / "attempts/1/artifacts/r.xml").read_text() == FAIL


def test_a_retry_that_writes_no_junit_does_not_pass_on_the_earlier_file(project):
    project.write("pass.xml", PASS)
    project.jobs("a: {run: 'test $LANES_ATTEMPT = 2 || { cp pass.xml r.xml; false; }', junit: r.xml, retries: 1}")
    assert "stale" in project.run(expect=1).job("main/a")["reason"]


def test_fail_fast_stops_the_other_jobs_and_keeps_the_causes_exit_code(project):
    project.jobs("""
        slow: {run: echo > up; sleep 99}
        bad: {run: until test -e up; do sleep 0.02; done; kill -KILL $$}
        later: {run: 'true', after: slow}
        """)
    run = project.run("-j", "2", "--fail-fast", expect=3)
    assert run.outcomes == {"main/slow": "cancelled", "main/bad": "inconclusive", "main/later": "cancelled"}


def test_failed_runs_again_only_what_did_not_pass(project):
    project.jobs("ok: {run: 'true'}\ncell: {run: test -e fixed -o $MATRIX_V = 1, matrix: {v: [1, 2]}}")
    project.run(expect=1)
    project.write("fixed", "")
    assert project.run("--failed", expect=0).outcomes == {"main/cell[v=2]": "passed"}
    assert "nothing to run" in project.run("--failed", expect=0).stdout
