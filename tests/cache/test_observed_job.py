"""Being observed costs a job neither its result nor its daemons, and leaves no process behind."""

import os
import shutil
import signal
import sys

import psutil
import pytest

from lanes.cache.index_connections import blind_spots_beside_index
from lanes.injected.file_accesses import Connection, Observation
from lanes.injected.syscall_observer import SUPERVISOR_NAME
from tests.cache.support import INTERRUPTED_AND_WRITING, notes, rerun
from tests.support import LANES, is_running, tool, wait_until

pytestmark = pytest.mark.usefixtures("observable")

# This installs a seccomp listener that intercepts nothing, which fails below another one. Then it runs its arguments.
LISTEN = """
    import ctypes, os, struct, sys
    libc = ctypes.CDLL(None)
    allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
    libc.prctl(38, 1, 0, 0, 0)
    number = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    if libc.syscall(number, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow_all))) < 0:
        sys.exit("no listener")
    sys.exit(os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:]))
    """


def runs(project):
    return len((project / "../runs").read_text())


def test_a_failure_that_the_observer_has_caused_is_run_again_and_remembered(bare):
    bare.write("listen.py", LISTEN)
    bare.jobs("""
        a:
          setup: [echo >> ../runs]
          run: test ! -e "$TMPDIR/used"; touch "$TMPDIR/used" "$LANES_JOB_DIR/$$"; python listen.py true
          cache: true
        """)
    run = bare.run(expect=0)
    assert (run.outcomes["main/a"], run.job("main/a")["attempts"], runs(bare)) == ("passed", 1, 2)
    assert "no listener\nlanes: it installed a seccomp listener" in run.log("main/a")
    assert "running it again from the start, unobserved" in run.output
    assert len(list((run.job_folder("main/a") / "observed-run").glob("[0-9]*"))) == 1
    hit = bare.run(expect=0)
    assert (rerun(hit), notes(hit)) == ([], "")
    bare.write("unread", "")
    assert "because in an earlier run it installed a seccomp listener" in notes(bare.run(expect=0))
    assert runs(bare) == 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a program that runs as another user")
def test_a_pass_after_a_program_was_denied_its_privileges_does_not_count(bare):
    program = shutil.copy(tool("id"), bare / "../id")
    os.chown(program, 65533, 65533)
    os.chmod(program, 0o4700)
    bare.jobs("a: {run: 'if test $(../id -u) = 65533; then exit 1; fi', cache: true}")
    # Without this capability, root is observed on the same terms as any other user.
    run = bare.run(expect=1, program=[tool("setpriv"), "--bounding-set=-sys_admin", *LANES])
    assert "it ran twice, the second time unobserved: it ran a program that cannot gain privileges" in notes(run)


def test_a_job_that_has_rewritten_the_repository_is_not_run_again(bare):
    bare.write("listen.py", LISTEN)
    bare.write("source", "ugly")
    bare.jobs("a: {run: 'grep neat source || { echo neat > source; python listen.py true; false; }', cache: true}")
    assert "cannot run again unobserved, because source changed" in notes(bare.run(expect=1))


def test_a_job_that_would_be_disturbed_runs_unobserved(bare):
    bare.write("../bin/sudo", "#!/bin/sh\n", executable=True)
    bare.jobs(
        """
        sudo: {run: ../bin/sudo true}
        gradle: {run: 'true ./gradlew'}
        kept: {run: 'true', keep_processes: [server]}
        plain: {run: 'true'}
        """,
        top="defaults: {cache: true}",
    )
    run = bare.run(expect=0)
    for job, evidence in {"sudo": "name sudo", "gradle": "name gradlew", "kept": "'keep_processes'"}.items():
        assert "whole repository: it runs unobserved" in notes(run, f"main/{job}")
        assert evidence in notes(run, f"main/{job}")
    bare.write("unread", "")
    assert rerun(bare.run(expect=0)) == ["gradle", "kept", "sudo"]


def test_below_another_listener_a_job_runs_once_and_unobserved(bare):
    listen = bare.write("../listen.py", LISTEN)
    bare.jobs("a: {run: echo >> ../runs, cache: true}")
    assert "it runs unobserved" in notes(bare.run(expect=0, program=[sys.executable, listen, *LANES]))
    assert (rerun(bare.run(expect=0)), runs(bare)) == ([], 1)


def test_an_unforeseen_daemon_outlives_the_job_and_can_open_files(bare):
    shutil.copy(tool("sh"), bare / "../sccache")
    loop = "while :; do cat ../question > ../answer; sleep 0.05; done"
    bare.write("../start", f"../sccache -c '{loop}' > /dev/null 2>&1 & echo $! >> ../daemons; sleep 0.2")
    bare.jobs("a: {run: sh ../start, cache: true}")
    run = bare.run()
    first, second = map(int, (bare / "../daemons").read_text().split())
    try:
        assert run.outcomes == {"main/a": "passed"}
        assert "it left sccache running" in notes(run)
        assert not is_running(first)
        bare.write("../question", "alive")
        wait_until(lambda: (bare / "../answer").read_text() == "alive")
    finally:
        os.kill(second, signal.SIGKILL)


def test_a_kept_daemon_can_open_files_after_its_slot_was_killed(bare):
    shutil.copy(tool("sh"), bare / "../sccache")
    loop = "echo $$ > ../daemon; while :; do cat ../question > ../answer; sleep 0.05; done"
    bare.write("../start", f"setsid ../sccache -c '{loop}' > /dev/null 2>&1 & echo $PPID > ../slot; sleep 999")
    bare.jobs("a: {run: [sh, ../start], cache: true}")
    run = bare.start("run")
    daemon = int(bare.wait_for("../daemon"))
    try:
        os.kill(int(bare.wait_for("../slot")), signal.SIGKILL)
        run.wait()
        bare.write("../question", "alive")
        wait_until(lambda: (bare / "../answer").read_text() == "alive")
    finally:
        os.kill(daemon, signal.SIGKILL)


@pytest.mark.parametrize("end", ["pass", "timeout", "slot killed", "lanes killed"])
def test_the_observer_is_no_process_of_the_job_and_never_stays(bare, end):
    os.mkfifo(bare / "../gate")
    timeout = "5s" if end == "timeout" else "5m"
    bare.jobs(f"a: {{run: 'echo $PPID > ../slot; read line < ../gate', cache: true, timeout: {timeout}}}")
    run = bare.start("run")
    slot = psutil.Process(int(bare.wait_for("../slot")))
    [observer] = [child for child in slot.children() if child.name() == SUPERVISOR_NAME]
    if end == "pass":
        (bare / "../gate").write_text("go\n")
    elif end == "slot killed":
        slot.kill()
    elif end == "lanes killed":
        run.process.kill()
        run.wait_for_guardian()
    run.wait()
    if "killed" in end:
        wait_until(lambda: not is_running(observer.pid))
    assert not is_running(observer.pid)
    if end in ("timeout", "lanes killed"):
        listing = (run.job_folder("main/a") / "dumps/processes.txt").read_text()
        assert "gate" in listing
        assert "syscall_supervisor" not in listing


@pytest.mark.parametrize(
    ("command", "host", "port", "is_excused"),
    [
        ("/bin/uv pip install", "192.0.2.1", 443, True),
        ("python3 -m pip install", "192.0.2.1", 443, True),
        ("python /venv/bin/pip3 install", "127.0.0.53", 53, True),
        ("npm", "192.0.2.1", 443, True),
        ("uv sync", "127.0.0.1", 8000, False),
        ("uv sync", "/run/docker.sock", 0, False),
        ("python -m pytest pip", "192.0.2.1", 443, False),
        ("curl", "192.0.2.1", 443, False),
    ],
)
def test_only_an_installer_may_ask_only_a_remote_index(command, host, port, is_excused, monkeypatch):
    monkeypatch.setattr("lanes.cache.index_connections._is_own_address", lambda host: host.startswith("127."))
    observation = Observation()
    observation.add_blind_spot("it used io_uring")
    observation.add_connection(Connection("it connected", command.split(), host, port))
    assert blind_spots_beside_index(observation) == ["it used io_uring", *([] if is_excused else ["it connected"])]
    observation.add_connection(Connection("it connected", ["node"], host, port))
    assert "it connected" in blind_spots_beside_index(observation)


@pytest.mark.parametrize("ignored", ["", "golden.txt"])
def test_a_job_that_has_failed_and_added_a_file_does_not_run_again(bare, ignored):
    bare.write(".gitignore", ignored)
    bare.write("check.py", INTERRUPTED_AND_WRITING)
    bare.jobs("a: {run: python check.py, cache: true}")
    assert "because golden.txt changed" in notes(bare.run(expect=1))


def test_a_file_that_another_job_has_added_does_not_prevent_the_second_run(bare):
    bare.write("check.py", INTERRUPTED_AND_WRITING.replace("golden.txt", "../golden.txt"))
    bare.jobs(
        """
        a: {run: 'touch ../began; until [ -e added ]; do sleep 0.02; done; python check.py', cache: true}
        b: {run: 'until [ -e ../began ]; do sleep 0.02; done; touch added'}
        """
    )
    assert "it ran twice" in notes(bare.run("-j", 2, expect=0))
