"""Repeated jobs, run for real."""

import json
import shutil
import signal
import zipfile
from pathlib import Path

import pytest

from lanes.junit.reader import read_cases
from tests.secrets.leaks import SECRET, leaking_files
from tests.support import NOX, Project, is_running, nonzero, wait_until

TESTS = """
    import os

    def test_steady(): pass
    def test_unsteady(): assert os.environ["LANES_TRIAL"] != "2", "<b>the second</b>"
    """
FAILS_SECOND = "[ $LANES_TRIAL != 2 ]"


def outcomes_of(job):
    return [trial["outcome"] for trial in job["trial_results"]]


def failures_in(path):
    return [case.name for case in read_cases(path) if case.status in ("failed", "error")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.write("tracked.txt", "clean\n")
    project.jobs(
        """
        fresh:
          workspace: copy
          repeat: 5
          pass_rate: 0.8
          artifacts: out.txt
          setup: echo setup >> tracked.txt
          teardown: echo teardown
          run: echo "$LANES_JOB $LANES_TRIAL" $(cat tracked.txt) | tee out.txt; [ $LANES_TRIAL != 5 ]
        user: {needs: fresh, run: 'cat $LANES_NEEDS/*/out.txt'}
        together:
          workspace: sandbox
          pass_env: HERE
          repeat: 2
          run: touch $HERE/met-$LANES_TRIAL; until [ -e $HERE/met-1 -a -e $HERE/met-2 ]; do sleep 0.02; done
        in-checkout: {repeat: 4, run: &alone 'mkdir $HERE/${LANES_JOB#*/}; sleep 0.05; rmdir $HERE/${LANES_JOB#*/}'}
        locked: {repeat: 4, run: *alone, workspace: copy, locks: db}
        with-caches: {repeat: 4, run: *alone, caches: build}
        too-few: {repeat: 3, pass_rate: 0.8, run: 'echo in $LANES_TRIAL; [ $LANES_TRIAL != 1 ]'}
        blocked: {needs: too-few, repeat: 2, run: 'true'}
        retried: {repeat: 2, retries: 1, run: '[ $LANES_TRIAL$LANES_ATTEMPT != 21 ]'}
        broken: {repeat: 5, pass_rate: 0.2, setup: '[ $LANES_TRIAL != 2 ]', run: 'true'}
        hangs: {repeat: 3, timeout: 2s, run: &hang '[ $LANES_TRIAL != 2 ] || sleep 60'}
        may-hang: {repeat: 3, timeout: 2s, pass_rate: 0.9, run: *hang}
        slot-dies: {repeat: 3, pass_rate: 0.9, workspace: copy, run: '[ $LANES_TRIAL != 1 ] || kill -9 $PPID; sleep 1'}
        """
    )
    project.commit()
    yield project.run("-j", "4", expect=1, env={"HERE": tmp_path_factory.mktemp("here")})
    project.close()


def test_a_repeated_job_has_one_entry_with_its_trials(run):
    job = run.job("main/fresh")
    assert (job["outcome"], job["pass_rate"]) == ("passed", 0.8)
    assert job["trials"] == {"total": 5, "passed": 4, "inconclusive": 0}
    assert outcomes_of(job) == ["passed"] * 4 + ["failed"]
    assert "4/5 (80%, 95% CI 38-96%)" in run.stdout
    assert run.job("main/user")["trials"] is None


def test_each_trial_is_a_whole_job_with_its_own_files(run):
    for trial in run.job("main/fresh")["trial_results"]:
        assert trial["dir"] == f"jobs/main-fresh/trials/{trial['number']}"
        printed = f"main/fresh {trial['number']} clean setup\n"
        assert (run.folder / trial["dir"] / "artifacts/out.txt").read_text() == printed
        assert (run.folder / trial["dir"] / "output.log").read_text() == printed + "teardown\n"
        assert f"{printed}teardown\n--- trial {trial['number']}: {trial['outcome']}" in run.log("main/fresh")


def test_a_job_that_needs_it_gets_the_artifacts_of_the_last_pass(run):
    assert run.log("main/user") == "main/fresh 4 clean setup\n"


@pytest.mark.parametrize("name", ["together", "in-checkout", "locked", "with-caches"])
def test_trials_overlap_only_if_they_share_nothing(run, name):
    assert run.job(f"main/{name}")["outcome"] == "passed"


def test_too_few_passes_fail_the_job_and_show_the_failed_trial(run):
    assert (run.outcomes["main/too-few"], run.outcomes["main/blocked"]) == ("failed", "blocked")
    assert "pass_rate asks for 80%, or 3 of 3" in run.stdout
    assert "| in 1\n" in run.stdout
    assert "jobs/main-too-few/trials/1/output.log" in run.stdout


def test_each_trial_has_its_own_retries(run):
    job = run.job("main/retried")
    assert (job["outcome"], outcomes_of(job)) == ("flaky", ["passed", "flaky"])


def test_an_error_is_not_excused_and_ends_the_trials(run):
    job = run.job("main/broken")
    assert (job["outcome"], outcomes_of(job)) == ("error", ["passed", "error"])
    assert "its setup failed" in job["reason"]
    assert "3 not started" in job["reason"]


def test_only_a_pass_rate_excuses_a_hang(run):
    assert (run.outcomes["main/hangs"], run.outcomes["main/may-hang"]) == ("inconclusive", "passed")
    assert run.job("main/may-hang")["trials"] == {"total": 3, "passed": 2, "inconclusive": 1}
    assert "jobs/main-hangs/trials/2/dumps" in run.stdout


def test_a_killed_slot_costs_only_its_own_trial(run):
    assert outcomes_of(run.job("main/slot-dies")) == ["inconclusive", "passed", "passed"]


def test_junit_has_a_failure_for_each_red_job_and_for_no_other(run):
    assert sorted(failures_in(run.folder / "junit.xml")) == [
        "main/blocked",
        "main/broken",
        "main/hangs",
        "main/too-few",
    ]


@pytest.mark.parametrize("pass_rate", [0.5, 1])
def test_a_suite_has_each_test_once_and_the_jobs_colour_in_every_report(project, pass_rate):
    project.write("test_it.py", TESTS)
    project.jobs(f"tests: {{run: pytest -q, suite: pytest, repeat: 2, pass_rate: {pass_rate}}}")
    is_red = pass_rate == 1
    run = project.run("--ci", "teamcity", "--out", "out", expect=int(is_red))
    job = run.job("main/tests")
    counts = {"total": 2, "passed": 1, "failed": 1} if is_red else {"total": 2, "passed": 2, "flaky": 1}
    assert nonzero(job["tests"]) == counts
    assert job["rule_rates"] == [{"name": "test_it.py::test_unsteady", "passed": 1, "completed": 2}]
    assert run.stdout.count("##teamcity[testStarted") == 3
    assert ("##teamcity[testFailed" in run.stdout, "##teamcity[buildProblem" in run.stdout) == (is_red, is_red)
    assert "Failed in 1 of 2 trials: 2." in run.stdout
    assert "key='lanes.passRate.main/tests' value='0.500000'" in run.stdout

    summary = project / "summary.md"
    env = {"GITHUB_STEP_SUMMARY": summary}
    merged = project.lanes("merge", "out", "--out", "merged", "--ci", "github", env=env, expect=int(is_red))
    assert ("::error" in merged.stdout, "::warning" in merged.stdout) == (is_red, not is_red)
    assert "1/2 (50%, 95% CI 9-91%)" in summary.read_text()
    assert "<b>the second</b>" in summary.read_text()
    for folder in (run.folder, merged.folder):
        assert failures_in(folder / "junit.xml") == ["test_unsteady", "main/tests"] * is_red
        assert "the second" in (folder / "junit.xml").read_text()
        assert failures_in(folder / "jobs/main-tests/trials/2/junit.xml") == ["test_unsteady"]


def test_a_trial_passes_a_merge_only_if_it_passed_on_every_shard(project):
    project.write("test_it.py", TESTS.replace("steady(): pass", 'other(): assert os.environ["LANES_TRIAL"] != "1"'))
    project.jobs("tests: {run: pytest -q, suite: pytest, repeat: 2, pass_rate: 0.5}")
    shards = [project.start("run", "--shard", f"{index}/2", "--out", f"shards/{index}") for index in (1, 2)]
    assert [shard.wait(0).job("main/tests")["trials"]["passed"] for shard in shards] == [1, 1]
    merged = project.lanes("merge", "shards", "--out", "merged", expect=1)
    job = merged.job("main/tests")
    assert (job["outcome"], outcomes_of(job), merged.result["problems"]) == ("failed", ["failed", "failed"], [])
    assert [failures_in(merged.folder / trial["dir"] / "junit.xml") for trial in job["trial_results"]] == [
        ["test_other"],
        ["test_unsteady"],
    ]
    assert failures_in(merged.folder / "junit.xml") == ["main/tests"]
    project.lanes("merge", "merged", "--out", "again", expect=1)

    [failed] = [trial for trial in shards[0].job("main/tests")["trial_results"] if trial["outcome"] == "failed"]
    shutil.rmtree(shards[0].folder / failed["dir"])
    [problem] = project.lanes("merge", "shards", "--out", "lossy", expect=1).result["problems"]
    assert f"has lost the folder of trial {failed['number']}" in problem


def test_the_trials_of_a_suite_differ_in_their_hash_seed(project):
    project.write("test_it.py", "import os\ndef test_seed(): assert os.environ['PYTHONHASHSEED'] != '2'")
    project.jobs("tests: {run: pytest -q, suite: pytest, repeat: 2}")
    run = project.run(expect=1, env={"PYTHONHASHSEED": None})
    assert outcomes_of(run.job("main/tests")) == ["passed", "failed"]


def test_the_flag_repeats_only_the_selected_jobs_and_bypasses_the_cache(project):
    project.write("noxfile.py", "import lanes\nlanes.register()\n")
    project.write(".gitignore", "__pycache__\n")
    project.jobs("build: {run: 'true'}\ntest: {needs: build, cache: true, run: '[ $LANES_TRIAL != 3 ]'}")
    project.commit()
    project.run("main/test", expect=0)
    assert project.run("main/test", expect=0).outcomes["main/test"] == "cached"
    assert outcomes_of(project.run("main/test", "--repeat", "1", expect=0).job("main/test")) == ["passed"]
    run = project.run("main/test", "--repeat", "3", expect=1)
    assert outcomes_of(run.job("main/test")) == ["passed", "passed", "failed"]
    assert run.job("main/build")["trials"] is None
    assert run.job("main/test")["rerun"] == "lanes run main/test --repeat 3"
    assert project.run("main/test", expect=0).outcomes["main/test"] == "passed"
    through_nox = project.lanes("-s", "main", "--", "--repeat", "2", program=NOX, expect=0)
    assert [job["trials"]["total"] for job in through_nox.result["jobs"]] == [2, 2]


def test_no_trial_reuses_a_test_and_failed_repeats_all_of_them(project):
    project.write("test_it.py", TESTS)
    project.write(".gitignore", "__pycache__\n.pytest_cache\n")
    project.jobs("tests: {run: pytest -q, suite: pytest}")
    project.commit()
    project.run("--changed", expect=0)
    job = project.run("--changed", "--repeat", "2", expect=1).job("main/tests")
    assert (outcomes_of(job), job["tests"]["reused"]) == (["passed", "failed"], 0)
    assert project.run("--failed", expect=0).job("main/tests")["tests"]["total"] == 2


def test_fewer_trials_than_the_config_asks_for_narrow_the_run(project):
    project.jobs("a: {run: 'true', repeat: 3}")
    assert project.run("--repeat", "2", expect=0).result["scope"]["narrowed"] == ["--repeat=2"]
    assert project.run("--repeat", "4", expect=0).result["scope"]["narrowed"] == []
    assert "3 trials one after another" in project.lanes("plan", expect=0).stdout
    assert json.loads(project.lanes("plan", "--json", "--repeat", "7").stdout)["jobs"][0]["trials"] == 7


def test_a_trial_that_repairs_the_checkout_cannot_be_excused(project):
    project.write("code.txt", "untidy")
    project.jobs("a: {run: 'grep -qx tidy code.txt || { echo tidy > code.txt; exit 1; }', repeat: 5, pass_rate: 0.8}")
    project.commit()
    job = project.run(expect=1).job("main/a")
    assert outcomes_of(job) == ["error"]
    assert "tracked files have changed: code.txt" in job["reason"]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"run": FAILS_SECOND, "teardown": FAILS_SECOND}, "exit code 1; its teardown failed"),
        ({"run": f"{FAILS_SECOND} || kill -9 $$", "teardown": FAILS_SECOND}, "SIGKILL; its teardown failed"),
        (
            {"run": f"{FAILS_SECOND} || ! echo $KEY | gzip > key.gz", "secrets": ["KEY"], "artifacts": "*.gz"},
            "exit code 1; withheld artifacts/key.gz",
        ),
        (
            {
                "run": f"{FAILS_SECOND} || twice='--keep-duplicates test_it.py'; pytest $twice test_it.py",
                "suite": "pytest",
            },
            "ran twice",
        ),
    ],
)
def test_an_excused_trial_hides_no_fault(project, keys, reason):
    project.write("test_it.py", TESTS)
    project.jobs(f"a: {json.dumps(keys | {'repeat': 3, 'pass_rate': 0.5})}")
    job = project.run(expect=1, env={"KEY": SECRET}).job("main/a")
    assert (job["outcome"], outcomes_of(job)) == ("error", ["passed", "error"])
    assert reason in job["reason"]


def test_no_job_can_take_a_failed_trials_artifacts_from_the_checkout(project):
    project.jobs("build: {run: x, repeat: 3, pass_rate: 0.5, artifacts: dist}\nupload: {needs: build, run: x}")
    assert "Give main/build 'workspace: copy'" in project.run(expect=2).stderr
    project.lanes("plan", "main/build", expect=0)


def test_fail_fast_stops_once_the_rate_is_out_of_reach(project):
    project.jobs("a: {run: '[ $LANES_TRIAL = 2 ]', repeat: 10, pass_rate: 0.8}")
    job = project.run("--fail-fast", expect=1).job("main/a")
    assert (job["outcome"], outcomes_of(job)) == ("failed", ["failed", "passed", "failed", "failed"])


@pytest.mark.parametrize(
    ("job", "flags", "message"),
    [
        ("{run: x}", ["--repeat", "0"], "--repeat: '0' is not"),
        ("{run: x}", ["--repeat", "1001"], "limit of 1,000 trials"),
        ("{run: x, repeat: 1001}", [], "Give at most 1,000"),
        ("{run: x, repeat: 2}", ["--hold"], "Add --repeat 1"),
        ("{run: x, budget: {tokens: 5}}", [], "can limit only 'time'"),
        ("{agent: {vendor: codex, prompt: x}, assertions: a.yaml, budget: {cost_usd: 1}}", [], "codex reports no cost"),
        ("{agent: {vendor: codex, prompt: x}, assertions: a.yaml, workspace: checkout}", ["--repeat", "2"], "fresh"),
    ],
)
def test_what_cannot_work_is_refused(project, job, flags, message):
    project.jobs(f"a: {job}")
    assert message in project.run("main/a", *flags, expect=2).stderr


def test_a_job_is_published_once_with_all_trials_and_without_secrets(project):
    project.jobs(
        "a: {run: 'echo $KEY | tee key.txt; exit 1', repeat: 2, secrets: [KEY], artifacts: key.txt, workspace: copy}",
        top="publish: published",
    )
    run = project.run(expect=1, env={"KEY": SECRET})
    [archive] = (project / "published").rglob("*.zip")
    with zipfile.ZipFile(archive) as published:
        assert published.read("trials/2/artifacts/key.txt") == published.read("artifacts/key.txt") == b"***\n"
    assert leaking_files(run.folder) == []


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_starts_no_more_trials_and_is_never_green(project, presses):
    project.jobs(
        """
        a:
          repeat: 5
          pass_rate: 0.2
          run: '[ $LANES_TRIAL = 1 ] || { echo $$ $TMPDIR > ready; until [ -e go ]; do sleep 0.02; done; }'
        """
    )
    run = project.start("run")
    pid, tmp = project.wait_for("ready").split()
    run.signal(signal.SIGINT)
    wait_until(lambda: "starting nothing new" in run.stdout)
    if presses == 1:
        project.write("go", "")
    else:
        wait_until(lambda: run.signal(signal.SIGINT) or "stopping the running jobs" in run.stdout)
    job = run.wait(130).job("main/a")
    assert (job["outcome"], outcomes_of(job)) == ("cancelled", ["passed", "passed" if presses == 1 else "cancelled"])
    assert not is_running(pid)
    assert not Path(tmp).exists()
