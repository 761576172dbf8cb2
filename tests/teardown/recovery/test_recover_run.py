"""Runs whose slots were killed too, as by a CI server that kills a whole process tree."""

import os
import shutil
import signal
import zipfile
from pathlib import Path

import psutil
import pytest

from tests.secrets.leaks import SECRET, leaking_files
from tests.support import is_running, wait_until

ENV = {"KEY": SECRET}
JOBS = """
    done: {run: echo early > early.log, artifacts: early.log}
    busy:
      needs: done
      secrets: [KEY]
      artifacts: "*.txt"
      run: |
        echo "key=$KEY" | tee kept.txt "$LANES_JOB_DIR/own.txt"
        env -i sleep 60 &
        bare=$!
        python -c 'import os, signal, time; os.setsid(); signal.signal(15, signal.SIG_IGN); time.sleep(60)' &
        echo "$PPID $TMPDIR $$ $bare $!" > "ready-$NAME"
        wait
    waiting: {run: "true", needs: busy}
    """


class Victim:
    def __init__(self, project, name, *args):
        self.run = project.start("run", *args, env=ENV | {"NAME": name, "HERE": project.root})
        slot, tmp, *self.pids = project.wait_for(f"ready-{name}").split()
        self.slot, self.tmp, self.folder = int(slot), Path(tmp), self.run.folder.resolve()
        self.processes = [psutil.Process(int(pid)) for pid in self.pids]
        wait_until(lambda: "***" in (self.folder / "jobs/main-busy/output.log").read_text())

    def kill(self, guardian):
        """Stopped first, so that none sees another's death."""
        main = psutil.Process(self.run.process.pid)
        doomed = [main, *(child for child in main.children() if guardian or child.pid == self.slot)]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in reversed(doomed):
                process.send_signal(number)
        self.run.process.wait()
        wait_until(lambda: not any(is_running(process.pid) for process in doomed))
        self.run.folder = self.folder
        return self

    @property
    def left(self):
        return [pid for pid in self.pids if is_running(pid)] + [self.tmp] * self.tmp.exists()


@pytest.fixture
def start(project):
    project.jobs(JOBS, top="publish: published")
    project.write("stale.txt", "from before the run")
    victims = []

    def start(name="first", *args):
        victims.append(Victim(project, name, "-j1", *args))
        return victims[-1]

    yield start
    for victim in victims:
        for process in filter(psutil.Process.is_running, victim.processes):
            process.kill()


def published(project, victim):
    with zipfile.ZipFile(project / "published" / victim.run.result["id"] / "jobs/main-busy.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("by", ["main", "guardian", "teardown", "sweep"])
def test_a_job_that_lost_its_slot_is_ended_collected_masked_and_published(project, start, by):
    victim = start()
    if by == "main":
        os.kill(victim.slot, signal.SIGKILL)
        victim.run.wait(3)
    elif by == "guardian":
        victim.kill(guardian=False).run.wait_for_guardian()
    else:
        assert len(victim.kill(guardian=True).left) == 4
        project.lanes(by, expect=0, env=ENV)
    run = victim.run
    assert victim.left == []
    if by != "main":
        assert run.outcomes == {"main/done": "passed", "main/busy": "cancelled", "main/waiting": "cancelled"}
        assert run.result["exit_code"] == 137
        assert b"sleep 60" in published(project, victim)["dumps/processes.txt"]
    assert [artifact["path"] for artifact in run.job("main/busy")["artifacts"]] == ["kept.txt"]
    files = published(project, victim)
    assert files["artifacts/kept.txt"] == files["own.txt"] == b"key=***\n"
    assert leaking_files(project / ".lanes") + leaking_files(project / "published") == []
    before = run.result
    assert "Nothing to do" in project.lanes("teardown", expect=0).stdout
    assert run.result == before


@pytest.mark.parametrize("key", [None, "rotated-since-then"])
def test_a_teardown_without_the_secret_withholds_what_it_cannot_check(project, start, key):
    victim = start("first", "--out", "out").kill(guardian=True)
    said = project.lanes("teardown", "out", expect=0, env={"KEY": key}).stdout
    assert "cannot be checked without the run's KEY" in said
    assert published(project, victim) == {"output.log": b"key=***\n"}
    assert leaking_files(project / "out") == []
    assert (project / "out/jobs/main-done/artifacts/early.log").exists()
    assert (project / "kept.txt").read_text() == f"key={SECRET}\n"
    assert victim.left == []


def test_the_out_folder_of_a_killed_run_is_replaced_only_after_its_teardown_and_without_the_users_files(project, start):
    start("first", "--out", "out").kill(guardian=True)
    project.jobs("a: {run: 'true'}")
    assert "lanes teardown" in project.run("--out", "out", expect=2).stderr
    mine = [project.write(f"out/jobs/{name}", "mine") for name in ("main-done/notes.txt", "notes.txt")]
    project.write("out/jobs/main-busy/notes.txt", "mine, or the job's")
    project.lanes("teardown", "out", expect=0, env=ENV)
    assert "run: jobs/main-done/notes.txt, jobs/notes.txt." in project.run("--out", "out", expect=2).stderr
    for path in mine:
        path.unlink()
    assert "jobs/main-busy/notes.txt" in project.run("--out", "out", expect=0).stderr
    assert project.run("--out", "out", expect=0).stderr == ""
    [kept] = (project / "out/set-aside").glob("*/jobs/main-busy/notes.txt")
    assert kept.read_text() == "mine, or the job's"
    assert not list((project / "out").rglob("main-busy/output.log"))


def test_durations_that_a_killed_run_has_half_written_are_removed(project, start):
    start("dead").kill(guardian=True)
    draft = project.write(".lanes/.job-times.json.4242.part", "{")
    project.lanes("teardown", expect=0, env=ENV)
    assert not draft.exists()


def test_a_live_run_is_never_touched(project, start):
    dead = start("dead").kill(guardian=True)
    live = start("live")
    shutil.copytree(live.folder, project / "copy")
    assert "still live" in project.lanes("teardown", expect=2, env=ENV).stderr
    assert "still live" in project.lanes("publish", expect=2, env=ENV).stderr
    assert "is a copy" in project.lanes("teardown", "copy", expect=2, env=ENV).stderr
    assert "still live" in project.lanes("sweep", expect=0, env=ENV).stdout
    assert (len(dead.left), len(live.left)) == (0, 4)
    assert "a later run may have written over them" in " ".join(dead.run.job("main/busy")["notes"])
    assert dead.run.job("main/busy")["artifacts"] == []


def test_teardown_waits_for_a_killed_run_that_is_still_tearing_down(project):
    project.jobs("a: {run: echo > ready; sleep 60, teardown: 'sleep 2; echo late'}")
    run = project.start("run")
    project.wait_for("ready")
    run.signal(signal.SIGKILL)
    project.lanes("teardown", expect=0)
    assert run.log("main/a").endswith("late\n")


def test_with_no_run_there_is_nothing_to_do(project):
    project.jobs("a: {run: 'true'}")
    for args in (["teardown"], ["teardown", "never/made"], ["sweep"]):
        project.lanes(*args, expect=0)
    assert sorted(os.listdir(project.root)) == ["lanes.yaml"]


def test_a_shared_daemon_and_a_folder_that_a_live_run_has_taken_over_are_spared(project, start):
    project.jobs(
        """
        busy:
          workspace: copy
          caches: [cache]
          keep_processes: "sleep 61"
          secrets: [KEY]
          run: |
            echo "$KEY"
            sleep 61 &
            echo "$PPID $TMPDIR $$ $!" > "$HERE/ready-$NAME"
            pwd > "$HERE/where-$NAME"
            wait
        """
    )
    project.commit()
    dead = start("dead").kill(guardian=True)
    live = start("live")
    assert project.wait_for("where-dead") == project.wait_for("where-live")
    project.lanes("sweep", expect=0, env=ENV)
    assert (dead.left, len(live.left)) == ([dead.pids[1]], 3)
    assert Path(project.wait_for("where-live"), "lanes.yaml").exists()


def test_a_step_that_fails_is_reported_and_the_rest_still_run(project, start):
    victim = start().kill(guardian=True)
    shutil.rmtree(project / "published")
    project.write("published", "a file in the way")
    assert "Could not publish jobs/main-busy" in project.lanes("teardown", expect=1, env=ENV).stderr
    assert victim.left == []
    assert len(victim.run.result["problems"]) == 2
    (project / "published").unlink()
    project.lanes("publish", expect=0)
    assert published(project, victim)["artifacts/kept.txt"] == b"key=***\n"
