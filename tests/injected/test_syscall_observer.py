import os
import shutil
import signal
import subprocess

import psutil
import pytest

from lanes.injected.file_accesses import INTERRUPTED_CALL, LOST_PRIVILEGES
from lanes.injected.syscall_observer import SUPERVISOR_NAME, Observer, Unobservable
from tests.injected.every_python import every_python, find_python
from tests.injected.observed_programs import folder, observe, run_client, used  # noqa: F401
from tests.support import PATIENCE, is_running, wait_until

# ruff: noqa: F811

only_as_root = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="it needs root")


def names(observation, folder):
    return {path for path in used(observation, folder) if not path.startswith("lanes_injected")}


def append_to_module(folder, module, code):
    with (folder / "lanes_injected" / module).open("a") as file:
        file.write(code)


@pytest.mark.parametrize("unprivileged", [False, True])
def test_a_scope_has_the_calls_of_its_threads_and_children_except_during_pauses(folder, unprivileged):
    code = """
        def look_in_thread(name):
            thread = threading.Thread(target=os.path.exists, args=[name])
            thread.start()
            thread.join()

        go = threading.Event()
        earlier = threading.Thread(target=lambda: go.wait() and os.path.exists("earlier-thread"))
        earlier.start()
        observer = start()
        os.path.exists("before")
        observer.begin_scope()
        go.set()
        earlier.join()
        open("own", "w"), open("own"), open("own")
        with observer.paused():
            with observer.paused():
                os.path.exists("paused")
            with observer.resumed():
                os.path.exists("resumed")
            os.path.exists("paused-again")
            look_in_thread("other-thread")
            subprocess.run(["/bin/sh", "-c", "test -e child"])
        show(observer.end_scope())
    """
    (observation,) = run_client(folder, code, unprivileged)
    accesses = used(observation, folder)
    assert names(observation, folder) == {"earlier-thread", "own", "resumed", "other-thread", "child"}
    assert not accesses["own"].by_other_process
    assert accesses["child"].by_other_process
    assert observation.blind_spots == []


@every_python
def test_it_works_on_every_python(folder, minor):
    code = """
        observer = start()
        observer.begin_scope()
        subprocess.run(["touch", "file"], check=True)
        show(observer.end_scope())
    """
    (observation,) = run_client(folder, code, python=find_python(minor))
    assert (names(observation, folder), observation.blind_spots) == ({"file"}, [])


def test_scopes_that_are_open_together_share_only_orphans_and_earlier_daemons(folder):
    code = """
        def daemon(name):
            go, done = os.pipe(), os.pipe()
            if not os.fork():
                if name == "orphan" and os.fork():
                    os._exit(0)
                os.read(go[0], 1), os.path.exists(name), os.write(done[1], b"x")
                os._exit(0)
            return lambda: (os.write(go[1], b"x"), os.read(done[0], 1))

        def unit(name, then):
            if not (child := os.fork()):
                os.path.exists("before-" + name)
                observer.begin_scope()
                os.path.exists(name)
                then()
                show(observer.end_scope())
                os.path.exists("after-" + name)
                os._exit(0)
            os.waitpid(child, 0)

        observer = start()
        observer.begin_scope()
        wake_daemon = daemon("daemon")
        observer.end_scope()
        wake_unrecorded, wake_orphan = daemon("unrecorded"), daemon("orphan")
        os.wait()
        unit("outer", lambda: unit("inner", lambda: (wake_daemon(), wake_unrecorded(), wake_orphan())))
    """
    inner, outer = run_client(folder, code)
    assert names(inner, folder) == {"inner", "daemon", "orphan"}
    assert names(outer, folder) == {"outer", "before-inner", "daemon", "orphan"}


def test_a_descendant_can_attach_after_an_exec_and_a_stranger_cannot(folder):
    code = """
        observer = Observer.start("scratch")
        try:
            Observer.attach(observer.handle)
        except Unobservable:
            show("refused")
        observer.observe_this_process()
        subprocess.run([sys.executable, "-S", "-c", '''if True:
            import json, os, sys
            from lanes_injected.syscall_observer import Observer
            observer = Observer.attach(sys.argv[1])
            observer.begin_scope()
            os.path.exists("seen")
            print(json.dumps(observer.end_scope().to_json()))
        ''', observer.handle], check=True)
    """
    refusal, observation = run_client(folder, code)
    assert (refusal, names(observation, folder)) == ("refused", {"seen"})


def test_the_client_leaves_no_trace_and_survives_patches(folder):
    code = """
        def traces():
            return [os.listdir("/proc/self/fd"), os.listdir("/proc/self/task")]

        before = traces()
        observer = start()
        show(traces() == before)
        try:
            os.wait()
        except ChildProcessError:
            show("no child")
        os.stat = os.open = os.unlink = os.read = os.access = __builtins__.open = None
        observer.begin_scope()
        with observer.paused():
            pass
        show(observer.end_scope().blind_spots == [])
        show(observer.pid)
    """
    *answers, supervisor = run_client(folder, code)
    assert answers == [True, "no child", True]
    wait_until(lambda: not is_running(supervisor))
    assert os.listdir(folder / "scratch") == []


def test_a_survivor_can_still_use_files_and_the_supervisor_ends_after_it(folder):
    observer = Observer.start(str(folder))
    command = ["sh", "-c", "read line; echo alive > file; cat file"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, preexec_fn=observer.observe_this_process, **pipes) as survivor:
        assert psutil.Process(observer.pid).name() == SUPERVISOR_NAME
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGABRT):
            os.kill(observer.pid, number)
        observer.finish()
        assert survivor.communicate(b"\n", PATIENCE)[0] == b"alive\n"
    wait_until(lambda: not is_running(observer.pid))


def test_one_observer_follows_several_commands(folder):
    observer = Observer.start(str(folder))
    for name in "ab":
        subprocess.run(["touch", name], cwd=folder, preexec_fn=observer.observe_this_process, check=True)
    assert names(observer.finish(), folder) == {"a", "b"}
    wait_until(lambda: not is_running(observer.pid))


def test_an_observation_of_nothing_does_not_look_whole(folder):
    assert Observer.start(str(folder)).finish().blind_spots == ["one of its commands ran unobserved"]


def test_the_supervisor_ends_when_its_starter_has(folder):
    (supervisor,) = run_client(folder, 'show(Observer.start("scratch").pid)')
    wait_until(lambda: not is_running(supervisor))


def test_a_killed_supervisor_gives_no_observation(folder):
    observer = Observer.start(str(folder))
    subprocess.run(["true"], preexec_fn=observer.observe_this_process, check=True)
    os.kill(observer.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(observer.pid))
    with pytest.raises(Unobservable, match="has ended early"):
        observer.finish()
    observer.close()


def test_a_scope_whose_supervisor_is_killed_gives_no_observation(folder):
    code = """
        observer = start()
        observer.begin_scope()
        os.kill(observer.pid, 9)
        while os.path.exists("/"):
            pass
        try:
            observer.end_scope()
        except Unobservable as error:
            show(str(error))
    """
    assert "has ended early" in run_client(folder, code)[0]


@pytest.mark.parametrize("broken", ["Recorder.openat", "Recorder.openat = Dispatcher._note_failure"])
def test_a_bug_in_the_supervisor_is_a_blind_spot_and_the_job_goes_on(folder, broken):
    append_to_module(folder, "syscall_listener.py", f"{broken} = lambda *_: 1 / 0\n")
    code = """
        observer = Observer.start("scratch")
        subprocess.run(["touch", "file"], preexec_fn=observer.observe_this_process, check=True)
        show(observer.finish())
    """
    (observation,) = run_client(folder, code)
    assert "ZeroDivisionError" in observation.blind_spots[0]
    assert (folder / "file").exists()


def test_lanes_inside_lanes_falls_back_without_interference(folder):
    code = """
        observer = start()
        observer.begin_scope()
        try:
            Observer.start("inner")
        except Unobservable as error:
            show(str(error))
        show(observer.end_scope())
    """
    reason, observation = run_client(folder, code)
    assert "already observes" in reason
    assert (observation.interference, observation.blind_spots) == ([], [])


def test_below_a_foreign_listener_the_probe_fails_and_the_caller_is_unharmed(folder):
    code = """
        from lanes_injected import syscall_filter
        start()
        syscall_filter.PING = 99  # The first observer now looks like another program.
        try:
            Observer.start("inner")
        except Unobservable as error:
            show(str(error))
        show(os.path.exists("/"))
    """
    reason, can_use_files = run_client(folder, code)
    assert ("already intercepts" in reason, can_use_files) == (True, True)


def test_no_call_fails_for_a_signal_without_a_report(folder):
    code = """
        import signal
        observer = start()
        signal.signal(signal.SIGALRM, lambda *_: None)
        for _ in range(20):
            observer.begin_scope()
            signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
            failures = 0
            for _ in range(200):
                with observer.paused():
                    pass
                try:
                    os.stat("/")
                except InterruptedError:
                    failures += 1
            signal.setitimer(signal.ITIMER_REAL, 0)
            os.path.exists("last")
            show(failures)
            show(observer.end_scope())
    """
    values = run_client(folder, code)
    for failures, observation in zip(values[::2], values[1::2], strict=True):
        assert not failures or observation.interference == [INTERRUPTED_CALL]
        assert "last" in names(observation, folder)


@only_as_root
@pytest.mark.parametrize("unprivileged", [False, True])
def test_a_setuid_program_is_interference_only_where_it_loses_its_privileges(folder, unprivileged):
    shutil.copy(shutil.which("true"), folder / "setuid")
    os.chown(folder / "setuid", 1, 1)
    (folder / "setuid").chmod(0o4755)
    code = """
        observer = start()
        observer.begin_scope()
        subprocess.run(["./setuid"], check=True)
        show(observer.end_scope())
        show("NoNewPrivs:\\t1" in open("/proc/self/status").read())
    """
    observation, has_lost_privileges = run_client(folder, code, unprivileged)
    assert observation.interference == ([f"{LOST_PRIVILEGES} ({folder}/setuid)"] if has_lost_privileges else [])
    assert has_lost_privileges or not unprivileged


def test_a_process_that_hides_its_memory_is_a_blind_spot(folder):
    code = """
        import ctypes
        observer = start()
        observer.begin_scope()
        if not os.fork():
            ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # This is PR_SET_DUMPABLE.
            os._exit(not os.path.exists("lanes_injected"))
        show(os.wait()[1])
        show(observer.end_scope())
    """
    status, observation = run_client(folder, code, unprivileged=True)
    assert status == 0
    assert "may not read" in observation.blind_spots[0]


# This stands in for Yama's rule at scope 1, so that the test runs on any kernel.
ONLY_ANCESTORS_MAY_READ = """
_YAMA_SCOPE = "scope"
_open_anyway = _open_directly

def _open_directly(pid):
    ancestor = pid
    while ancestor != os.getpid():
        ancestor = int(status_field(ancestor, b"PPid"))
        if not ancestor:
            raise PermissionError(13, "Permission denied")
    return _open_anyway(pid)
"""


@pytest.mark.parametrize("lends", [True, False])
def test_where_only_ancestors_may_read_memory_the_adopting_process_lends_its_access(folder, lends):
    append_to_module(folder, "syscall_memory.py", ONLY_ANCESTORS_MAY_READ)
    (folder / "scope").write_text("1\n")
    code = f"""
        import ctypes
        from lanes_injected.syscall_memory import lend_memory_access
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # This is PR_SET_CHILD_SUBREAPER.
        if {lends}:
            lend_memory_access()
        if not os.fork():
            try:
                observer = start()
                observer.begin_scope()
                subprocess.run(["sh", "-c", "cat scope >/dev/null"])
                show(observer.end_scope())
            except Unobservable as error:
                show(str(error))
                show(os.path.exists("/"))
            os._exit(0)
        os.wait(), os.wait()
    """
    result, *rest = run_client(folder, code, unprivileged=True)
    if lends:
        assert (used(result, folder)["scope"].read, result.blind_spots) == (True, [])
    else:
        assert ("memory" in result, rest) == (True, [True])


def test_many_processes_do_not_use_up_the_supervisors_descriptors(folder):
    observer = Observer.start(str(folder))
    script = "for i in $(seq 400); do (test -e $i); done; exit 0"
    subprocess.run(["sh", "-c", script], cwd=folder, preexec_fn=observer.observe_this_process, check=True)
    descriptors = psutil.Process(observer.pid).num_fds()
    assert names(observer.finish(), folder) == {str(number) for number in range(1, 401)}
    assert descriptors < 200


def test_a_fifo_does_not_stop_the_observer(folder):
    observation = observe(folder, "mkfifo pipe; chmod +x pipe; ./pipe 2>/dev/null; cat pipe & echo text > pipe; wait")
    assert used(observation, folder)["pipe"].read
