"""Nox and Invoke are imported once, and a job that is a fork of Lanes cannot tell it from a new interpreter."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.support import LANES, NOX, is_running, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

# Each process that really imports a tool adds a line to a file.
COUNT_IMPORTS = """
    import os, sys

    def count(event, arguments):
        if event == "import" and arguments[0] in ("nox._options", "invoke.program"):
            with open(os.environ["IMPORTS"], "a") as file:
                print(arguments[0].partition(".")[0], file=file)

    sys.addaudithook(count)
    """
TWO_JOBS = """
    import os, lanes, nox

    AT_IMPORT = os.environ.get("N")
    if "LANES_JOB" not in os.environ:
        nox.options.force_venv_backend = "none"

    @lanes.job(matrix={"n": ["1", "2"]}, env={"N": "${{ matrix.n }}"}, setup={"invoke": "prepare"})
    @nox.session(python=False)
    def tests(session):
        assert AT_IMPORT == os.environ["MATRIX_N"]
        assert nox.options.force_venv_backend is None

    lanes.register()
    """
STATE = """
    import atexit, faulthandler, json, os, signal, sys, tempfile, threading, time, nox

    left_open = open(os.environ.get("LANES_JOB_DIR", ".") + "/left-open", "w")

    @nox.session(python=False)
    def state(session):
        folder = os.environ["LANES_JOB_DIR"]
        streams = (sys.stdin, sys.stdout, sys.stderr)
        facts = {
            "path": sys.path,
            "main": [sys.argv[0], sys.modules["__main__"].__file__, sys.orig_argv[:4]],
            "descriptors": sorted(os.listdir("/proc/self/fd")),
            "stdin": sys.stdin.read(),
            "streams": [[one.encoding, one.errors, one.write_through, one.line_buffering] for one in streams],
            # The higher bits are for the C library's own signals.
            "handlers": [line[-9:] for line in open("/proc/self/status") if line.startswith(("SigIgn", "SigCgt"))],
            "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
            "leads_session": os.getsid(0) == os.getpid(),
            "threads": threading.active_count(),
            "temp": tempfile.gettempdir() == os.environ["TMPDIR"],
            "zone": time.tzname,
            "faulthandler": faulthandler.is_enabled(),
            "variables": sorted(os.environ.keys() - {"PYTHON_ANYTHING"}),
            "sees_secret": "hunter2hunter2" in open("/proc/self/environ").read() + str(os.environ),
            "is_fork": "lanes.engine" in sys.modules,
        }
        json.dump(facts, open(folder + "/facts", "w"))
        left_open.write("flushed")
        atexit.register(open, folder + "/at-exit", "w")
        threading.Timer(0.1, open, [folder + "/from-thread", "w"]).start()
    """


def imports(project, *args, program):
    project.write("site/sitecustomize.py", COUNT_IMPORTS)
    project.write("tasks.py", "import invoke\n@invoke.task\ndef prepare(context): context.run('true')\n")
    env = {"PYTHONPATH": project / "site", "IMPORTS": project / "imports"}
    project.lanes(*args, program=program, env=env, expect=0)
    return sorted((project / "imports").read_text().split())


@pytest.mark.parametrize(("program", "args"), [(LANES, ["run"]), (NOX, ["-s", "main"])], ids=["lanes", "nox"])
def test_a_run_imports_each_tool_once_and_each_job_loads_the_noxfile_afresh(project, program, args):
    project.write("noxfile.py", TWO_JOBS)
    assert imports(project, *args, program=program) == ["invoke", "nox"]


def test_a_nox_process_whose_noxfile_has_imported_a_helper_is_not_forked(project):
    project.write("site/sessions.py", TWO_JOBS)
    project.write("noxfile.py", "import sessions  # It defines the lanes.")
    assert imports(project, "-s", "main", program=NOX).count("nox") == 4


def test_a_fork_has_the_state_of_a_new_interpreter(project):
    project.write("noxfile.py", STATE)
    project.jobs(
        """
        fork: {nox: state, env: {TZ: ABC-3}}
        new: {nox: state, env: {TZ: ABC-3, PYTHON_ANYTHING: "1"}}
        other: {run: "true", secrets: [TOKEN]}
        """
    )
    run = project.run("-j", "1", expect=0, env={"TOKEN": "hunter2hunter2"})
    fork, new = (json.loads((run.job_folder(f"main/{name}") / "facts").read_text()) for name in ("fork", "new"))
    assert (fork.pop("is_fork"), new.pop("is_fork"), fork["sees_secret"]) == (True, False, False)
    assert fork == new
    folder = run.job_folder("main/fork")
    assert (folder / "left-open").read_text() == "flushed"
    assert (folder / "at-exit").exists()
    assert (folder / "from-thread").exists()


def test_a_fork_waits_for_its_child_processes_although_lanes_has_used_multiprocessing(project):
    project.write(
        "noxfile.py",
        """
        import multiprocessing, time, nox

        @nox.session(python=False)
        def a(session):
            multiprocessing.get_context("fork").Process(target=lambda: time.sleep(0.3) or open("done", "w")).start()
        """,
    )
    project.jobs("cached: {run: 'true', cache: true}\na: {nox: a, after: cached}")
    project.run("-j", "1", expect=0)
    assert (project / "done").exists()


def test_a_job_whose_pythonpath_shadows_a_loaded_module_gets_its_own(project):
    project.write("own/yaml.py", "IS_OWN = True")
    project.write("noxfile.py", "import nox\n@nox.session(python=False)\ndef a(session): __import__('yaml').IS_OWN")
    project.jobs(f"a: {{nox: a, env: {{PYTHONPATH: {project / 'own'}}}}}")
    project.run(expect=0)


HANGS = """
    import os, time, nox

    @nox.session(python=False)
    def hangs(session):
        print(os.getpid(), file=open("pid", "w"), flush=True)
        time.sleep(600)
    """


def test_a_fork_that_hangs_shows_its_stack_and_its_own_command(project):
    project.write("noxfile.py", HANGS)
    project.jobs("hangs: {nox: hangs, timeout: 2s}")
    dumps = project.run(expect=3).job_folder("main/hangs") / "dumps"
    assert "in hangs" in (dumps / "python-stacks.txt").read_text()
    assert "nox --sessions=hangs" in (dumps / "processes.txt").read_text()


def test_crash_recovery_finds_a_fork_that_has_lost_its_slot_and_its_run(project):
    project.write("noxfile.py", HANGS)
    project.jobs("hangs: {nox: hangs}")
    run = project.start("run")
    pid = int(project.wait_for("pid"))
    slot = psutil.Process(pid).parent()
    slot.suspend()
    os.kill(run.process.pid, signal.SIGKILL)
    slot.kill()
    run.wait_for_guardian()
    wait_until(lambda: not is_running(pid))
