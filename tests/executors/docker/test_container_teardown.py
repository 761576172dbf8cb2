"""However a job ends, its artifacts are published and nothing is left."""

import os
import signal
import subprocess
import time
import zipfile

import psutil
import pytest

from tests.executors.docker.helpers import (
    containers_of,
    kill_every_process,
    left_by,
    remove_docker_objects_of,
    wait_for_log,
)
from tests.support import tool, wait_until

EVIDENCE = {"out.txt": "evidence\n", "own.txt": "evidence\n", "db.log": "serving\n"}


@pytest.fixture
def project(caller):
    return caller


@pytest.fixture
def define(project, api, busybox):
    def define(ending, timeout="5m"):
        project.write("stale.txt", "from the checkout")
        project.jobs(
            f"""
            job:
              container: {{image: "{busybox}", user: app}}
              services: {{db: {{image: "{busybox}", command: echo serving; sleep 600, ready: {{log: serving}}}}}}
              run: echo evidence | tee out.txt > $LANES_JOB_DIR/own.txt; setsid sleep 600 & echo running; {ending}
              teardown: echo torn down > teardown.txt
              artifacts: ["*.txt"]
              timeout: {timeout}
            """,
            top="publish: published",
        )
        project.own_everything()

    yield define
    project.close()
    remove_docker_objects_of(api, project)


def published(project):
    [archive] = (project / "published").rglob("*.zip")
    with zipfile.ZipFile(archive) as files:
        assert not [name for name in files.namelist() if name.endswith("stale.txt")]
        return {name.rpartition("/")[2]: files.read(name).decode() for name in files.namelist()}


def check_the_end(project, api, run, outcome):
    assert run.outcomes == {"main/job": outcome}
    assert (EVIDENCE | {"teardown.txt": "torn down\n"}).items() <= published(project).items()
    assert left_by(api, run.result["id"]) == []
    assert {path.lstat().st_uid for path in project.root.rglob("*")} == {project.uid}


@pytest.mark.parametrize(
    ("ending", "timeout", "outcome", "code"),
    [("exit 0", "5m", "passed", 0), ("exit 1", "5m", "failed", 1), ("sleep 600", "10s", "inconclusive", 3)],
)
def test_a_job_that_ends_by_itself(project, api, define, ending, timeout, outcome, code):
    define(ending, timeout)
    check_the_end(project, api, project.run(expect=code), outcome)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_run_that_gets_a_signal(project, api, define, number):
    define("sleep 600")
    run = project.start("run")
    run_id = wait_for_log(run, "running")
    processes = psutil.Process(run.process.pid).children(recursive=True)
    for container in containers_of(api, run_id):
        processes += [psutil.Process(int(row[1])) for row in api.top(container)["Processes"]]
    run.signal(number)
    if number == signal.SIGINT:
        wait_until(lambda: "Press it again" in run.output)
        time.sleep(0.1)  # a quicker second press counts as an echo of the first
        run.signal(number)
    check_the_end(project, api, run.wait_for_guardian(), "cancelled")
    assert run.code == (-number if number == signal.SIGKILL else 128 + number)
    wait_until(lambda: not [each for each in processes if each.is_running() and each.status() != "zombie"])


def test_a_container_that_is_killed_from_outside(project, api, define):
    define("sleep 600")
    run = project.start("run")
    [job] = [each for each in containers_of(api, wait_for_log(run, "running")) if "lanes.service" not in each["Labels"]]
    api.kill(job)
    check_the_end(project, api, run.wait(3), "inconclusive")
    assert "stopped from outside" in run.job("main/job")["reason"]


def test_a_container_that_is_removed_from_outside_is_not_taken_for_a_lost_daemon(project, api, define):
    define("sleep 600")
    run = project.start("run")
    [job] = [each for each in containers_of(api, wait_for_log(run, "running")) if "lanes.service" not in each["Labels"]]
    api.remove_container(job, force=True)
    assert "Was the job's container removed?" in run.wait(1, seconds=45).job("main/job")["reason"]
    assert "lost the Docker daemon" not in run.output
    assert "Bad file descriptor" not in run.output
    assert left_by(api, run.result["id"]) == []


def test_the_guardian_saves_what_it_can_when_the_slot_is_killed_too(project, api, define):
    define("sleep 600")
    run = project.start("run")
    run_id = wait_for_log(run, "running")
    [owner] = {container["Labels"]["lanes.owner"] for container in containers_of(api, run_id)}
    run.signal(signal.SIGSTOP)
    os.kill(int(owner.rpartition(":")[2]), signal.SIGKILL)
    run.signal(signal.SIGKILL)
    assert run.wait_for_guardian().outcomes == {"main/job": "cancelled"}
    assert EVIDENCE.items() <= published(project).items()
    assert left_by(api, run_id) == []


def test_a_late_teardown_keeps_the_tests_that_had_finished(project, python):
    project.write("test_it.py", "import time\ndef test_a(): assert 0\ndef test_b(): print('running'); time.sleep(600)")
    project.write("stale.xml", '<testsuite><testcase name="a"/></testsuite>')
    project.jobs(
        """
        suite: {run: [pytest, -s], suite: pytest}
        plain: {run: cp stale.xml new.xml; cp stale.xml $LANES_JUNIT; echo running; sleep 600, junit: "*.xml"}
        """,
        top=f'defaults: {{container: "{python}"}}',
    )
    project.own_everything()
    run = project.start("run", "-j", 2)
    for job in ("main-suite", "main-plain"):
        wait_for_log(run, "running", job)
    kill_every_process(run)
    project.lanes("teardown", expect=0)
    assert [(job["tests"]["passed"], job["tests"]["failed"]) for job in run.result["jobs"]] == [(0, 1), (2, 0)]


def test_a_late_teardown_finds_the_artifacts_of_a_project_below_the_top_of_its_repository(project, busybox):
    subprocess.run(["git", "init", "-q", project.home], check=True)
    project.jobs(f"job: {{container: '{busybox}', run: touch out ../above; echo running; sleep 600, artifacts: '*'}}")
    project.own_everything()
    run = project.start("run")
    wait_for_log(run, "running")
    kill_every_process(run)
    project.lanes("teardown", expect=0)
    assert [artifact["path"] for artifact in run.job("main/job")["artifacts"]] == ["out"]


def test_sweep_finishes_a_dead_run_and_leaves_the_others_alone(project, api, define, busybox):
    define("sleep 600")
    dead = project.start("run")
    dead_id = wait_for_log(dead, "running")
    kill_every_process(dead)
    wait_until(lambda: {each["State"] for each in containers_of(api, dead_id)} == {"exited", "running"})
    live = project.start("run")
    wait_until(lambda: live.folder.resolve().name != dead_id)
    live_id = wait_for_log(live, "running")
    others = [
        api.create_container(busybox, "true", labels=labels) for labels in ({}, {"lanes.run": "of-another-project"})
    ]
    try:
        project.lanes("sweep", expect=0)
        assert left_by(api, dead_id) == []
        assert [each["State"] for each in containers_of(api, live_id)] == ["running", "running"]
        assert EVIDENCE.items() <= published(project).items()
    finally:
        for other in others:
            api.remove_container(other)  # which fails if the sweep has removed it


@pytest.mark.parametrize("fault", ["die", "freeze"])
def test_a_daemon_that_goes_away_is_an_error_that_sweep_clears_up(project, api, define, proxy, fault):
    define("sleep 600")
    run = project.start("run", env={"DOCKER_HOST": proxy.url})
    run_id = wait_for_log(run, "running")
    getattr(proxy, fault)()
    job = run.wait(1).job("main/job")
    proxy.die()
    project.lanes("sweep", expect=0)
    assert job["outcome"] == "error"
    assert "lost the Docker daemon" in job["reason"]
    assert "lanes sweep" in job["reason"]
    assert left_by(api, run_id) == []
    assert (run.job_folder("main/job") / "recovered/artifacts/out.txt").read_text() == "evidence\n"


def mount_own_folders(project, busybox, ending):
    mounts = "-v $TMPDIR:/a -v $LANES_JOB_DIR:/b -v $PWD:/c"
    fill = "for top in /a /b /c; do mkdir -m 700 $top/made; touch $top/made/file; done; chown -R 999 /a/made"
    project.jobs(
        f"""
        job:
          workspace: copy
          run: {tool("docker")} run --rm {mounts} {busybox} sh -c '{fill}'; echo running $TMPDIR $PWD; {ending}
          artifacts: made
        """
    )
    project.own_everything()


def check_all_was_taken_back(project, run):
    assert [artifact["path"] for artifact in run.job("main/job")["artifacts"]] == ["made/file"]
    assert {path.lstat().st_uid for path in project.root.rglob("*")} == {project.uid}
    assert list(map(os.path.exists, run.log("main/job").split()[1:3])) == [False, False]


def test_what_containers_left_in_the_jobs_folders_is_taken_back(project, busybox):
    mount_own_folders(project, busybox, "true")
    check_all_was_taken_back(project, project.run(expect=0))


def test_a_late_teardown_takes_back_what_containers_left_in_the_jobs_folders(project, busybox):
    mount_own_folders(project, busybox, "sleep 600")
    run = project.start("run")
    wait_for_log(run, "running")
    kill_every_process(run)
    project.lanes("teardown", expect=0)
    check_all_was_taken_back(project, run)


def test_containers_that_tests_start_are_dumped_and_removed_but_not_under_another_job(project, api, busybox):
    start = f"{tool('docker')} run -d --label lanes.run=$LANES_RUN_ID"
    project.jobs(
        f"""
        slow:
          run: |
            {start} {busybox} sh -c 'echo from the test; sleep 600' > id
            until [ -e quick-has-ended ]; do sleep 0.1; done
            docker exec $(cat id) true
        quick: {{run: "until [ -s id ]; do sleep 0.1; done; {start} --label lanes.job=$LANES_JOB {busybox} sleep 600"}}
        next:
          needs: quick
          run: |
            docker ps -q -f label=lanes.job=main/quick -f label=lanes.run=$LANES_RUN_ID > of-quick
            touch quick-has-ended
        """
    )
    project.own_everything()
    run = project.run("-j", 2, expect=0)
    [log] = run.job_folder("main/slow").glob("dumps/container-*.log")
    assert log.read_text() == "from the test\n"
    assert (project / "of-quick").read_text() == ""
    assert left_by(api, run.result["id"]) == []


def test_a_job_that_breaks_its_containers_shell_still_ends(project, api, busybox):
    project.jobs(f"job: {{container: '{busybox}', run: rm /bin/sh; kill -9 -1}}")
    project.own_everything()
    run = project.start("run").wait(seconds=45)
    assert run.code in (1, 3)
    assert left_by(api, run.result["id"]) == []
