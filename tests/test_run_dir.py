import os
import re
import resource
import subprocess
import sys

import pytest

from lanes import run_dir
from lanes.errors import UsageError
from tests.support import LANES, RunFolder, tool, unavailable, wait_until


def test_the_run_folder_ignores_itself_and_latest_is_the_newest(project):
    project.jobs("a: {run: 'true'}")
    project.commit()
    first, second = project.run(expect=0), project.run(expect=0, cwd=project.write("sub/.gitignore", "*").parent)
    assert (project / ".lanes/latest").resolve() == second.folder != first.folder
    assert sorted(os.listdir(second.folder)) == ["jobs", "junit.xml", "report.html", "result.json"]
    assert second.result["scope"]["commit"] == project.git("rev-parse", "HEAD").strip()
    assert project.git("status", "--porcelain") == ""


def test_a_project_that_was_copied_with_its_links_followed_runs(project):
    project.jobs("a: {run: 'true'}")
    project.write(".lanes/latest/result.json", "{}")
    assert project.run(expect=0).outcomes == {"main/a": "passed"}


def test_old_runs_are_pruned_but_not_an_out_folder_nor_an_unfinished_run(project):
    project.jobs("a: {run: 'true'}")
    project.run("--out", "kept", expect=0)
    unfinished = project.write(f".lanes/runs/0/{run_dir.JOURNAL}", "").parent
    for number in range(run_dir.KEPT_RUNS + 5):
        project.write(f".lanes/runs/1{number:02}/result.json", "{}")
    (project / ".lanes/runs/1000-link").symlink_to(project / "kept")
    project.run(expect=0)
    assert not (project / ".lanes/runs/1000-link").is_symlink()
    assert len(run_dir.known_runs(project / ".lanes")) == run_dir.KEPT_RUNS + 1
    assert unfinished.exists()
    assert (project / "kept/result.json").exists()


def test_no_old_run_vanishes_under_a_job(project):
    project.jobs("a: {run: 'sleep 0.2; test -d .lanes/runs/100'}")
    for number in range(run_dir.KEPT_RUNS):
        project.write(f".lanes/runs/1{number:02}/result.json", "{}")
    project.run(expect=0)
    assert not (project / ".lanes/runs/100").exists()


def test_links_to_one_out_folder_do_not_pile_up(project):
    project.jobs("a: {run: 'true'}")
    (project / ".lanes/runs").mkdir(parents=True)
    for number in range(run_dir.KEPT_RUNS + 5):
        (project / f".lanes/runs/1{number:02}").symlink_to(project / "out")
    assert project.run("--out", "out", expect=0).outcomes == {"main/a": "passed"}
    assert len(run_dir.known_runs(project / ".lanes")) == run_dir.KEPT_RUNS


def test_out_replaces_an_earlier_run_whole(project):
    project.jobs("a: {run: 'true'}\nb: {run: 'false'}")
    project.run("--out", "out", expect=1)
    assert project.run("main/a", "--out", "out", expect=0).outcomes == {"main/a": "passed"}
    assert os.listdir(project / "out/jobs") == ["main-a"]


@pytest.mark.parametrize("name", ["out", "out/notes.txt", "out/result.json", "out/junit.xml", "out/jobs/mine"])
def test_out_overwrites_nothing_else(project, name):
    project.jobs("a: {run: touch ran}")
    mine = project.write(name, "mine")
    assert "--out" in project.run("--out", "out", expect=2).stderr
    assert mine.read_text() == "mine"
    assert not (project / "ran").exists()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


WRITES_EVERYWHERE = """
    a:
      run: mkdir -p dist "$LANES_JOB_DIR/own"; touch dist/made "$LANES_JOB_DIR/own/caf"$'\\xe9'; test $LANES_ATTEMPT = 2
      retries: 1
      artifacts: dist
    """
USERS_PATHS = [
    "dumps/db.sql",
    "jobs/notes.txt",
    "jobs/main-b/output.log",
    "jobs/main-a/notes.txt",
    "jobs/main-a/own/notes.txt",
    "jobs/main-a/artifacts/dist/mine",
    "jobs/main-a/attempts/1/.hidden",
    ".mine.1.part",
]


@pytest.mark.parametrize("manifest", [True, False], ids=["with a manifest", "as released"])
@pytest.mark.parametrize("command", ["run", "merge"])
def test_out_refuses_a_users_file_at_any_depth_and_deletes_nothing(project, command, manifest):
    project.jobs(WRITES_EVERYWHERE)
    arguments = ["run", "--out", "out"]
    if command == "merge":
        project.run("--out", "part", expect=0)
        arguments = ["merge", "part", "--out", "out"]
    project.lanes(*arguments, expect=0)
    out = project / "out"
    if not manifest:
        (out / run_dir.MANIFEST).unlink(missing_ok=True)
    for name in USERS_PATHS:
        mine = project.write(f"out/{name}", "mine")
        before = contents(out)
        with pytest.raises(UsageError, match=f"earlier run: {re.escape(name)}. Nothing was deleted"):
            run_dir.lock_and_clear(out)
        if name == USERS_PATHS[-1]:
            assert name in project.lanes(*arguments, expect=2).stderr
        assert contents(out) == before
        mine.unlink()
        if not os.listdir(mine.parent):
            mine.parent.rmdir()
    project.write("out/jobs/.DS_Store", "")
    project.lanes(*arguments, expect=0)


def test_out_never_follows_a_link_that_replaced_a_folder(project):
    project.jobs("a: {run: 'true'}")
    project.run("--out", "out", expect=0)
    (project / "out/jobs").rename(project / "elsewhere")
    (project / "out/jobs").symlink_to("../elsewhere")
    assert "earlier run: jobs." in project.run("--out", "out", expect=2).stderr
    assert (project / "out/jobs/main-a/output.log").exists()


def test_what_a_job_writes_beside_its_own_folder_is_not_the_runs(project):
    project.jobs("a: {run: mkdir out/dumps; echo mine > out/dumps/db.sql}")
    project.run("--out", "out", expect=0)
    assert "dumps/db.sql" in project.run("--out", "out", expect=2).stderr


def test_an_empty_journal_does_not_make_a_folder_a_run(project):
    project.write(f"out/{run_dir.JOURNAL}", "")
    mine = project.write("out/junit.xml", "mine")
    with pytest.raises(UsageError, match=r"junit\.xml"):
        run_dir.lock_and_clear(project / "out")
    mine.unlink()
    os.close(run_dir.lock_and_clear(project / "out"))


@pytest.mark.parametrize(
    ("locked", "remedy"),
    [(".lanes", "chmod"), (".lanes/runs", "chmod"), (".", "a copy of the project")],
)
def test_an_unwritable_state_folder_is_named_with_a_remedy_that_works(project, locked, remedy):
    project.jobs("a: {run: 'true'}")
    (project / locked).mkdir(parents=True, exist_ok=True)
    (project / locked).chmod(0o555)
    # Without these capabilities, root is held to a file's mode as any user is.
    drop = ["--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    program = [tool("setpriv"), *drop, *LANES] if os.getuid() == 0 else LANES
    said = project.run("--out", "../out", program=program, expect=2).stderr
    assert ".lanes" in said
    assert remedy in said
    assert not (project / "../out").exists()
    if remedy == "chmod":
        subprocess.run(said.partition("Run: ")[2], shell=True, check=True)
        project.run("--out", "../out", program=program, expect=0)


def test_two_runs_at_once_each_report_their_own_tests(project):
    project.jobs("""
        a:
          junit: report.xml
          run: |
            echo "<testsuite><testcase name='$ME'/></testsuite>" > report.xml
            echo > up
            until test -e go; do sleep 0.02; done
        """)
    first = project.start("run", "--out", "first", env={"ME": "from-first"})
    project.wait_for("up")
    assert "Another run" in project.run("--out", "first", expect=2).stderr
    second = project.start("run", "--out", "second", env={"ME": "from-second"})
    wait_until(lambda: "waiting for another run" in second.stdout)
    project.write("go", "")
    assert "from-first" in (first.wait(0).folder / "junit.xml").read_text()
    assert "from-second" in (second.wait(0).folder / "junit.xml").read_text()


@pytest.mark.parametrize("how", ["reader gone", "full"])
def test_output_that_is_lost_is_never_exit_0(project, how):
    project.jobs("a: {run: 'true'}")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer if how == "reader gone" else "/dev/full", "wb") as stdout:
        run = project.run(expect=1, stdout=stdout)
        for command in ("plan", "--help", "--version"):
            project.lanes(command, expect=1, stdout=stdout)
    assert (run.result["exit_code"], run.outcomes) == (1, {"main/a": "passed"})
    assert "Traceback" not in run.stderr


def test_a_closed_stdout_is_refused(project):
    project.jobs("a: {run: 'true'}")
    assert "closed" in project.run(expect=2, preexec_fn=lambda: os.close(1)).stderr


def test_a_log_that_cannot_be_written_is_red_even_with_allow_failure(project):
    project.jobs("a: {run: head -c 3000000 /dev/zero, allow_failure: true}\nb: {run: 'true'}")
    run = project.run(expect=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
    assert run.outcomes == {"main/a": "error", "main/b": "passed"}


@pytest.mark.parametrize("kilobytes", [4, 8, 16, 32])
def test_a_full_disk_is_never_exit_0(project, kilobytes):
    project.jobs("a: {run: echo one}\nb: {run: echo two}")
    (project / "disk").mkdir()
    private = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*private, "mount", "-t", "tmpfs", "none", project / "disk"], check=False).returncode:
        unavailable("no private mount can be made here")
    script = f"mount -t tmpfs -o size={kilobytes}k none disk; lanes run --out disk/out; c=$?; cp -r disk/out .; exit $c"
    run = project.lanes("-c", script, program=[*private, "sh"], expect=1)
    assert "No space left" in run.output
    assert "Traceback" not in run.output
    if (project / "out/result.json").exists():
        assert RunFolder(project / "out").result["exit_code"] == 1


def test_a_job_that_removes_the_run_folder_makes_the_run_red(project):
    project.jobs("a: {run: rm -r .lanes}")
    run = project.run(expect=1)
    assert "was removed during the run" in run.stdout
    assert not run.stderr


def test_what_the_caller_left_open_closed_or_ignored_does_no_harm(project):
    project.jobs("""
        a:
          run: grep -q Began "$LANES_JOB_DIR/../../journal.ndjson"; test ! -e /dev/fd/77
        """)
    caller = """if True:
        import os, signal, sys
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.dup2(1, 77)
        os.close(0)
        os.execv(sys.executable, [sys.executable, "-m", "lanes", "run"])
    """
    project.lanes("-c", caller, program=[sys.executable], expect=0)


def test_a_disk_that_fills_before_the_reports_are_rewritten_leaves_the_journal(project):
    project.jobs("a: {run: 'false'}")
    script = """if True:
        import errno, resource
        from lanes import cli, events
        from lanes.report.terminal.terminal_reporter import TerminalReporter

        def handle(_, event):
            if isinstance(event, events.RunFinished):
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
                raise OSError(errno.ENOSPC, "No space left on device")

        TerminalReporter.handle = handle
        cli.console()
        """
    run = project.run(expect=1, program=(sys.executable, "-c", script))
    assert not (run.folder / "result.json").exists()
    assert project.lanes("teardown", expect=0).outcomes == {"main/a": "failed"}


@pytest.mark.parametrize("moment", ["while it copies", "after it has copied"])
def test_the_out_folder_of_a_killed_merge_is_replaced_but_not_with_a_users_file_in_it(project, moment):
    script = """if True:
        import os, pathlib, sys
        from lanes import run_dir

        run_dir.lock_and_clear(pathlib.Path("out"))
        with run_dir.staging(pathlib.Path("out")) as staged:
            (staged / "jobs/main-a").mkdir(parents=True)
            (staged / "jobs/main-a/output.log").touch()
            if sys.argv[1] == "while it copies":
                os.kill(os.getpid(), 9)
        pathlib.Path("out/junit.xml").touch()
        os.kill(os.getpid(), 9)
        """
    project.lanes("-c", script, moment, program=[sys.executable], expect=-9)
    mine = project.write("out/jobs/notes.txt", "mine")
    with pytest.raises(UsageError, match=r"earlier run: jobs/notes\.txt\. "):
        run_dir.lock_and_clear(project / "out")
    mine.unlink()
    if not os.listdir(mine.parent):
        mine.parent.rmdir()
    os.close(run_dir.lock_and_clear(project / "out"))
    assert os.listdir(project / "out") == [run_dir.JOURNAL]
