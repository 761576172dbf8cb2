import json
import os
import signal
import tempfile

import pytest

from tests.support import is_running, tool


def test_no_process_outlives_its_job_however_it_hides(project):
    project.write(
        "hide.py",
        """
        import os, signal, sys, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork():
            while not os.path.exists("hidden"):
                time.sleep(0.01)
            sys.exit()
        os.setsid()
        if not os.fork():
            os.execve("/bin/sh", ["other", "-c", "echo $$ > hidden; while :; do sleep 1; done"], {})
        """,
    )
    project.jobs("""
        hides: {run: [python, hide.py]}
        stopped: {run: 'sleep 999 & kill -STOP $!; echo $! > stopped'}
        looks: {run: 'for p in $(cat hidden stopped); do if kill -0 $p; then exit 1; fi; done', needs: [hides, stopped]}
        """)
    project.run(expect=0)


def test_a_server_from_setup_serves_every_attempt_and_an_attempts_own_leftovers_do_not(project):
    project.jobs("""
        a:
          retries: 1
          setup: sleep 999 & echo $! > server
          run: |
            kill -0 $(cat server)
            if test $LANES_ATTEMPT = 1; then sleep 999 & echo $! > leftover; exit 1; fi
            if kill -0 $(cat leftover); then exit 1; fi
        """)
    assert project.run(expect=0).outcomes == {"main/a": "flaky"}
    assert not is_running(project.wait_for("server"))


def test_a_shared_daemon_outlives_its_job_and_the_next_but_a_hung_client_does_not(project):
    project.jobs("""
        starts: {run: 'sleep 987 & echo $! > daemon; echo $TMPDIR > tmpdir', keep_processes: ["sleep 987"]}
        next: {run: 'sleep 999 &', needs: starts}
        client: {run: 'sleep 986 & echo $! > client; wait', keep_processes: [sleep], timeout: 1s, needs: next}
        """)
    try:
        project.run("-j", "1", expect=3)
        assert is_running(project.wait_for("daemon"))
        assert not is_running(project.wait_for("client"))
    finally:
        os.kill(int(project.wait_for("daemon")), signal.SIGKILL)
    os.removedirs(project.wait_for("tmpdir"))  # the daemon may still need it


def test_a_timeout_dumps_first_then_asks_then_kills(project):
    project.write(
        "hang.py",
        """
        import os, signal, sys, time
        if "stubborn" in sys.argv:
            signal.signal(signal.SIGTERM, lambda *_: print("got TERM"))
        def waiting_for_godot():
            print(os.getpid(), file=open(sys.argv[1], "w"), flush=True)
            while True:
                time.sleep(99)
        waiting_for_godot()
        """,
    )
    project.jobs("""
        a:
          matrix: {kind: [plain, stubborn]}
          run: [python, hang.py, "${{ matrix.kind }}"]
          timeout: 3s
          on_timeout: kill -0 $(cat $MATRIX_KIND) && echo still alive
        """)
    run = project.run("-j", "2", expect=3)
    for kind in ("plain", "stubborn"):
        dumps = run.job_folder(f"main/a[kind={kind}]") / "dumps"
        assert f"hang.py {kind}" in (dumps / "processes.txt").read_text()
        assert (dumps / "on_timeout.txt").read_text() == "still alive\n"
        assert "waiting_for_godot" in (dumps / "python-stacks.txt").read_text()
        assert not is_running(project.wait_for(kind))
    assert "got TERM" in run.log("main/a[kind=stubborn]")


def test_a_timeout_dumps_a_jvms_stacks(project):
    project.write(
        "Hang.java", "class Hang { public static void main(String[] a) throws Exception { Thread.sleep(999999); } }"
    )
    project.jobs(f"a: {{setup: [{tool('javac')}, Hang.java], run: [java, Hang], timeout: 10s}}")
    [dump] = project.run(expect=3).job_folder("main/a").glob("dumps/jvm-*.txt")
    assert "Hang.main" in dump.read_text()


def test_output_reaches_the_log_whole_in_order_and_unchanged(project):
    project.write("talk.py", "import os\nfor n in range(3000): os.write(1 + n % 2, bytes([n % 256]) * 1000)")
    project.jobs("a: {run: [python, talk.py]}\nb: {run: 'true'}")
    log = (project.run(expect=0).job_folder("main/a") / "output.log").read_bytes()
    assert log == b"".join(bytes([n % 256]) * 1000 for n in range(3000))


def test_what_a_job_gets(project):
    project.write(
        "sub/look.py",
        """
        import json, multiprocessing, os, sys
        multiprocessing.set_start_method("fork")
        multiprocessing.Manager().shutdown()
        print(json.dumps(dict(env=dict(os.environ), stdin=sys.stdin.read(), cwd=os.getcwd(), argv=sys.argv[1:])))
        """,
    )
    project.jobs("""
        a:
          run: [python, look.py, "$HOME; ${{ matrix.py-version }}"]
          cwd: sub
          env: {OWN: "v${{ matrix.py-version }}"}
          matrix: {py-version: ['3.10 \\1 &']}
        other: {run: 'true', secrets: OTHERS}
        """)
    long_temp = project.write(f"{'x' * 120}/file", "").parent
    hidden = dict.fromkeys(("GIT_DIR", "GIT_CONFIG_KEY_0", "LANES_STRAY", "NOXPYTHON", "OTHERS"), "not-for-this-job")
    with project.write("typed", "keys").open() as stdin:
        run = project.run(expect=0, env=hidden | {"PLAIN": "yes", "TMPDIR": long_temp}, stdin=stdin)
    id = "main/a[py-version=3.10 \\1 &]"
    seen = json.loads(run.log(id))
    env = seen["env"]
    assert (seen["stdin"], seen["cwd"], seen["argv"]) == ("", str(project / "sub"), ["$HOME; 3.10 \\1 &"])
    assert (env["PLAIN"], env["OWN"], env["MATRIX_PY_VERSION"]) == ("yes", "v3.10 \\1 &", "3.10 \\1 &")
    assert (env["LANES_RUN_ID"], env["LANES_JOB_DIR"]) == (run.result["id"], str(run.job_folder(id)))
    assert not env.keys() & hidden.keys()
    assert not os.path.exists(env["TMPDIR"])


@pytest.mark.parametrize("run", ["'true'", "'false'", "[absent]", "sleep 99"])
def test_every_step_of_teardown_runs_whatever_happened(project, run):
    project.write("tasks.py", "from invoke import task\n@task\ndef tidy(c, name): open(name, 'w').close()")
    project.jobs(f"a: {{run: {run}, timeout: 2s, artifacts: tidied, teardown: [exit 1, {{invoke: tidy tidied}}]}}")
    done = project.run()
    assert done.code != 0
    assert (done.job_folder("main/a") / "artifacts/tidied").exists()
    assert "teardown failed" in done.stdout


@pytest.mark.parametrize(
    "use", ["true", "touch $TMPDIR/left", "chmod 755 $TMPDIR/..", "chmod 500 $TMPDIR", "rmdir $TMPDIR; ln -s . $TMPDIR"]
)
def test_each_job_gets_a_new_empty_tmpdir_whatever_the_one_before_did(project, use):
    look = "echo $TMPDIR >> names; echo $(ls -A $TMPDIR) $(ls -ld $TMPDIR $TMPDIR/.. | cut -c1-10) >> states"
    project.jobs("\n".join(f"{name}: {{run: '{look}; {use}'}}" for name in "abc"))
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        project.run("-j", "1", expect=0, env={"TMPDIR": temp})
        assert os.listdir(temp) == []
    assert len(set((project / "names").read_text().splitlines())) == 3
    assert len(set((project / "states").read_text().splitlines())) == 1


@pytest.mark.parametrize("removal", ["rm -r $LANES_JOB_DIR", "rm $LANES_JOB_DIR/*", "mv $LANES_JOB_DIR/* ."])
def test_a_job_that_removes_its_log_keeps_it(project, removal):
    project.jobs(f"tidy: {{run: 'echo before; {removal}; echo after', teardown: echo last}}")
    assert project.run(expect=0).log("main/tidy").split() == ["before", "after", "last"]


def test_a_job_that_removes_its_folder_and_hangs_still_gets_its_dumps(project):
    project.jobs("tidy: {run: 'rm -r $LANES_JOB_DIR; sleep 99', timeout: 1s}")
    assert "sleep 99" in (project.run(expect=3).job_folder("main/tidy") / "dumps/processes.txt").read_text()
