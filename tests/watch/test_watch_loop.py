"""`lanes watch` as a real process, with real saves."""

import os
import shlex
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from lanes.run_dir import KEPT_RUNS
from tests.support import LANES, is_running, nonzero
from tests.terminal_support import Terminal

LOG_VALUE = 'cat value.txt >> "$RUNS"'
WAIT_AT_GATE = 'until rm "$GATE" 2>/dev/null; do sleep 0.02; done'
TEARDOWN = ", teardown: 'sleep 0.5; echo torn down >> $RUNS'"
WITHOUT_WATCHFILES = (
    *(sys.executable, "-P", "-c"),
    "import sys; sys.modules['watchfiles'] = None; from lanes.cli import console; console()",
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="inotify is part of Linux")


def define(project, *commands, keys=""):
    project.write("job.sh", "\n".join([LOG_VALUE, *commands]))
    project.jobs(f"job: {{run: sh job.sh{keys}}}")


@pytest.fixture(autouse=True)
def files(project):
    project.write("value.txt", "one\n")
    project.write(".gitignore", ".lanes/\n.env\nbuild/\n*.log\n*.data\nnode_modules/\n")
    define(project)
    project.commit()


@pytest.mark.parametrize("program", [LANES, WITHOUT_WATCHFILES], ids=["notified", "polling"])
def test_each_way_of_changing_a_file_starts_one_run_that_names_it(project, watch, program):
    watcher = watch(program=program)
    assert watcher.idle() == ["one"]
    assert ("polls for changes" in watcher.command.stdout) <= (program != LANES)

    def save_atomically():
        project.write("build/draft", "two\n").replace(project / "value.txt")

    def keep_size_and_time():
        status = (project / "value.txt").stat()
        os.utime(project.write("value.txt", "six\n"), ns=(status.st_atime_ns, status.st_mtime_ns))

    changes = [
        ("value.txt", save_atomically),
        ("value.txt", keep_size_and_time),
        ("new/deep/a.py", lambda: project.write("new/deep/a.py", "")),
        ("new/deep/a.py", lambda: project.write("new/deep/a.py", "x = 1")),
        ("new/deep/a.py", lambda: shutil.rmtree(project / "new")),
        (".env", lambda: project.write(".env", "A=1")),
        ("settings/.env", lambda: project.write("settings/.env", "A=1")),
        ("job.sh", lambda: (project / "job.sh").chmod(0o755)),
    ]
    for name, change in changes:
        shown = len(watcher.command.stdout)
        change()
        watcher.idle()
        assert f"changed  {name}\n" in watcher.command.stdout[shown:]
    assert watcher.runs[-1] == "six"
    assert ("polls for changes" in watcher.command.stdout) == (program != LANES)
    watcher.stop()


def test_a_file_in_a_folder_that_was_empty_starts_a_run(project, watch):
    (project / "a/b/c").mkdir(parents=True)
    watcher = watch()
    watcher.idle()
    (project / "d/e").mkdir(parents=True)
    watcher.assert_nothing_is_pending()

    for name in ("a/b/c/new.txt", "d/e/new.txt"):
        project.write(name, "")
        watcher.idle()
        assert f"changed  {name}\n" in watcher.command.stdout


def test_scratch_files_and_ignored_output_start_no_run(project, watch):
    watcher = watch()
    watcher.idle()

    for name in (".value.txt.swp", "value.txt~", "#value.txt#", "server.log", "build/a.o", "__pycache__/a.pyc"):
        project.write(name, "x")
    project.git("status")

    watcher.assert_nothing_is_pending()


def test_the_whole_repository_is_watched_from_a_project_inside_it(project, watch):
    project.write("app/lanes.yaml", "lanes: {main: {jobs: {job: {run: 'cat ../value.txt >> $RUNS; false'}}}}")
    watcher = watch(cwd=project / "app")
    watcher.idle()

    project.write("value.txt", "two\n")

    watcher.settled_on("two")
    assert "changed  ../value.txt" in watcher.command.stdout


def test_a_project_outside_git_is_watched(project, watch):
    shutil.rmtree(project / ".git")
    watcher = watch()
    watcher.idle()

    project.write("build/a.o", "")
    watcher.assert_nothing_is_pending()


def test_the_last_run_after_a_checkout_sees_the_new_branch(project, watch):
    project.git("checkout", "-q", "-b", "other")
    for number in range(300):
        project.write(f"package/part{number % 20}/file{number}.py", "")
    project.write("value.txt", "other\n")
    project.commit()
    watcher = watch()
    watcher.idle()

    for branch, value in [("main", "one"), ("other", "other")]:
        project.git("checkout", "-q", branch)
        watcher.settled_on(value)
    project.write("package/part7/file7.py", "x = 1")
    watcher.idle()
    assert "changed  package/part7/file7.py\n" in watcher.command.stdout


@pytest.mark.parametrize(("name", "saves"), [("module.py", 5), (".env", 2), ("value.txt", 2)])
def test_saves_during_consecutive_runs_each_start_another_run(project, watch, name, saves):
    define(project, WAIT_AT_GATE)
    watcher = watch()

    for number in range(1, saves + 1):
        watcher.until(lambda number=number: len(watcher.runs) == number)
        project.write(name, f"x={number}\n")
        watcher.gate.touch()
        watcher.until(lambda: not watcher.gate.exists())
    watcher.gate.touch()

    assert len(watcher.idle()) == saves + 1
    assert watcher.command.stdout.count(f"changed  {name}, during that run") == saves


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("mkdir -p build .mypy_cache; echo $$ > build/out; echo $$ > .mypy_cache/a; echo $$ > .coverage", 1),
        ("echo $$ > temporary.txt; rm temporary.txt", 1),
        ("rm -rf out; mkdir out; echo $$ > out/$$.txt", 1),
        ("echo same > generated.py", 2),
        ("echo $$ > stamp.txt", 3),
        ("echo $$ >> value.txt", 11),
        ("mkdir -p reports/$$; echo > reports/$$/a.xml", 4),
    ],
)
def test_what_a_job_writes_starts_few_runs_at_first_and_none_later(project, watch, command, runs):
    define(project, command, keys=", artifacts: [out]" if "mkdir out" in command else "")
    watcher = watch()

    watcher.idle()
    assert watcher.command.stdout.count("PASSED") == runs
    watcher.assert_nothing_is_pending()


@pytest.mark.parametrize("redirection", ["> watch.txt", "| tee watch.txt"])
def test_its_own_output_in_the_project_starts_no_endless_runs(project, watch, redirection):
    script = f"{shlex.join(LANES)} watch {redirection} & wait"
    watcher = watch(program=("sh", "-c", script))
    try:
        output = project / "watch.txt"
        for waits in (1, 2):
            watcher.until(lambda waits=waits: output.exists() and output.read_text().count("Waiting for") == waits)
            project.write("value.txt", f"{waits}\n")
        assert "changed  watch.txt\n" not in output.read_text()
    finally:
        watcher.command.signal(signal.SIGTERM)


def test_results_inside_the_project_start_no_run(project, watch):
    project.jobs(f"job: {{run: '{LOG_VALUE}'}}", top="publish: {to: published}")
    watcher = watch("--out", "results")

    assert watcher.idle() == ["one"]
    watcher.assert_nothing_is_pending()


def test_an_ignored_file_in_inputs_starts_a_run(project, watch):
    project.write("table.data", "1")
    define(project, keys=", inputs: ['*.data']")
    watcher = watch()
    watcher.idle()
    assert "changed" not in watcher.command.stdout

    project.write("table.data", "2")

    assert watcher.idle() == ["one", "one"]


@pytest.mark.parametrize(
    ("name", "broken", "message"),
    [("lanes.yaml", "lanes: [", "lanes.yaml"), ("noxfile.py", "import lanes\n1 / 0\n", "ZeroDivisionError")],
)
def test_a_broken_config_is_shown_and_its_repair_starts_a_run(project, watch, name, broken, message):
    watcher = watch()
    watcher.idle()

    project.write(name, broken)
    assert watcher.idle() == ["one"]
    assert message in watcher.command.stderr

    project.write("noxfile.py", "")
    project.jobs("other: {run: 'echo repaired >> $RUNS'}")
    watcher.settled_on("repaired")


def test_a_job_that_failed_starts_first_in_the_next_run(project, watch):
    project.jobs("""
        slow: {run: 'echo slow >> $RUNS; sleep 0.5'}
        broken: {run: 'echo broken >> $RUNS; false'}
    """)
    watcher = watch("-j", "1")
    watcher.idle()

    project.write("value.txt", "two\n")

    assert watcher.idle() == ["slow", "broken", "broken", "slow"]


def test_force_applies_to_the_first_run_only(project, watch):
    define(project, keys=", inputs: [value.txt, job.sh], trust_inputs: true, pass_env: [RUNS]")
    watcher = watch("--force")
    watcher.idle()

    watcher.assert_nothing_is_pending()

    assert watcher.command.outcomes == {"main/job": "cached"}


def test_a_suite_gets_the_selection_and_its_result_follows_the_edits(project, watch):
    project.write("test_a.py", "def test_one(): assert False\ndef test_two(): pass\ndef test_other(): assert False\n")
    project.jobs("unit: {run: pytest, suite: pytest}")
    watcher = watch("main/unit", "--", "-k", "not other")
    watcher.idle()
    assert nonzero(watcher.command.result["tests"]) == {"total": 2, "passed": 1, "failed": 1, "deselected": 1}

    project.write("test_a.py", "def test_one(): pass\n")
    watcher.idle()

    assert watcher.command.result["outcome"] == "passed"


def test_only_the_saved_test_file_runs_again(project, watch):
    for name in "ab":
        project.write(f"test_{name}.py", "def test_it(): pass\n")
    project.jobs("unit: {run: pytest -p no:randomly, suite: pytest}")
    watcher = watch()
    watcher.idle()

    project.write("test_b.py", "def test_it(): assert False\n")
    watcher.idle()

    assert nonzero(watcher.command.result["tests"]) == {"total": 2, "passed": 1, "failed": 1, "reused": 1}


def test_old_run_folders_are_deleted(project, watch):
    for number in range(KEPT_RUNS + 5):
        project.write(f".lanes/runs/20200101-{number:09}-000000/result.json", "")

    watch().idle()

    assert len(os.listdir(project / ".lanes/runs")) == KEPT_RUNS


@pytest.mark.parametrize("to_group", [False, True], ids=["process", "group"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_in_order_and_leaves_no_process(project, watch, number, to_group):
    define(project, "setsid sleep 600 & sleep 600" if shutil.which("setsid") else "sleep 600", keys=TEARDOWN)
    watcher = watch()
    lanes = psutil.Process(watcher.command.process.pid)
    watcher.until(lambda: any(child.name() == "sleep" for child in lanes.children(recursive=True)))
    descendants = lanes.children(recursive=True)

    (os.killpg if to_group else os.kill)(lanes.pid, number)

    stopped = watcher.command.wait(128 + number)
    assert [process for process in descendants if is_running(process.pid)] == []
    assert stopped.outcomes == {"main/job": "cancelled"}
    assert watcher.runs == ["one", "torn down"]
    assert "Waiting" not in stopped.stdout
    assert stopped.stderr == ""


def test_enter_runs_again_and_ctrl_c_quits(project):
    project.jobs("job: {run: 'true'}")
    terminal = Terminal(project, "watch")

    terminal.answer("Enter runs again", "\n")
    terminal.expect("PASSED")
    terminal.answer("Enter runs again", "\x03")

    terminal.wait(expect=130)
    terminal.close()


def test_a_debugger_gets_the_terminal(project):
    project.jobs("job: {run: [python, -c, 'breakpoint()']}")
    terminal = Terminal(project, "watch")

    terminal.wait_for_debugger()
    terminal.type("c\n")
    terminal.expect("PASSED")
    terminal.answer("Waiting for changes", "\x03")

    terminal.wait(expect=130)
    terminal.close()


def test_a_deleted_project_ends_the_watch(project, watch):
    watcher = watch()
    watcher.idle()

    project.root.rename(project.root.with_name("moved"))

    assert "no longer exists" in watcher.command.wait(2).stderr


@linux_only
def test_environments_and_node_modules_take_no_inotify_watches(project, watch):
    project.write(".venv/pyvenv.cfg", "")
    project.write(".venv/bin/python", "")
    for number in range(50):
        project.write(f".venv/lib/package{number}/__init__.py", "")
        project.write(f"node_modules/package{number}/index.js", "")
    project.write("src/a.py", "")
    watcher = watch()
    watcher.idle()

    def watches():
        files = Path(f"/proc/{watcher.command.process.pid}/fdinfo").iterdir()
        return sum(file.read_text().count("inotify wd:") for file in files)

    assert watcher.until(lambda: watches() >= 2 and watches()) == 2


@linux_only
@pytest.mark.parametrize("limit", ["watches", "instances"])
def test_it_polls_and_says_why_if_an_inotify_limit_is_reached(project, watch, limit):
    # A new user namespace has limits of its own, so the machine's are left as they are.
    script = f'echo 0 > /proc/sys/user/max_inotify_{limit} && exec "$@"'
    in_namespace = ("unshare", "--user", "--map-root-user", "sh", "-c", script, "sh")
    if not shutil.which("unshare") or project.lanes("true", program=in_namespace).code:
        pytest.skip("this machine allows no user namespace with limits of its own")
    watcher = watch(program=(*in_namespace, *LANES))
    watcher.idle()

    project.write("value.txt", "two\n")

    watcher.settled_on("two")
    assert watcher.command.stdout.count(f"sudo sysctl fs.inotify.max_user_{limit}=") == 1


@pytest.mark.parametrize("flag", ["--failed", "--hold", "--keep"])
def test_flags_that_suit_only_one_run_are_refused(project, flag):
    assert flag in project.lanes("watch", flag, expect=2).stderr


def test_a_declared_secret_in_a_files_name_is_masked(project, watch):
    define(project, 'touch "session-$ACCOUNT.json"', keys=", secrets: [ACCOUNT]")
    watcher = watch(env={"ACCOUNT": "zq81hunter2xyzzy"})
    watcher.idle()
    watcher.stop()
    assert "session-***.json" in watcher.command.stdout
    assert "hunter2" not in watcher.command.output
