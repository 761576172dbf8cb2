import json
import signal
import sys

from tests.support import LANES

# As conda-forge's builds behave.
WITHOUT_SETSID = """
    import os

    def refuse(*args, **options):
        raise NotImplementedError("posix_spawn: setsid unavailable on this platform")

    os.posix_spawn = os.posix_spawnp = refuse
"""
SHOW = """
    import json, os, signal

    stops = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
    print(json.dumps({
        "leads its session": os.getsid(0) == os.getpid(),
        "ignored": [number for number in stops if signal.getsignal(number) is signal.SIG_IGN],
        "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
    }))
"""


def spoil_signals():
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGQUIT])


def test_a_job_starts_with_its_own_session_and_default_signals_on_a_python_without_setsid(project):
    project.write("site/sitecustomize.py", WITHOUT_SETSID)
    project.write("show.py", SHOW)
    project.jobs(f"""
        show: {{run: [{sys.executable}, show.py]}}
        pipe: {{run: [sh, -c, 'kill -PIPE $$']}}
        size: {{run: [sh, -c, 'ulimit -c 0; kill -XFSZ $$']}}
    """)

    run = project.run(env={"PYTHONPATH": project / "site"}, preexec_fn=spoil_signals, expect=1)

    assert json.loads(run.log("main/show")) == {"leads its session": True, "ignored": [], "blocked": []}
    assert "SIGPIPE" in run.job("main/pipe")["reason"]
    assert "SIGXFSZ" in run.job("main/size")["reason"]


def test_no_exit_code_is_lost_when_one_slot_starts_many_processes(project):
    project.jobs(f"a: {{run: [sh, -c, 'exit $MATRIX_CODE'], matrix: {{code: {list(range(1, 21))}}}}}")
    run = project.run("-j", "1", expect=1)
    assert [job["reason"].split()[-1] for job in run.result["jobs"]] == [str(code) for code in range(1, 21)]


def test_a_program_that_cannot_start_is_an_error_with_its_cause(project):
    project.write("text", "echo no first line\n", executable=True)
    project.write("orphan", "#!/absent/interpreter\n", executable=True)
    project.jobs("""
        text: {run: [./text]}
        orphan: {run: [./orphan]}
    """)

    run = project.run(expect=1)

    assert set(run.outcomes.values()) == {"error"}
    assert "'./text' could not start: it is no program" in run.job("main/text")["reason"]
    assert "the interpreter on its #! line does not exist" in run.job("main/orphan")["reason"]


def test_doctor_starts_a_real_process_and_fails_if_it_cannot(project):
    project.jobs("a: {run: touch ran}")
    assert f"ok    starting a process, with {LANES[0]}\n" in project.lanes("doctor", expect=0).stdout
    assert [path.name for path in project.root.iterdir()] == ["lanes.yaml"]

    project.write("bin/bash", "#!/absent/interpreter\n", executable=True)
    broken = project.lanes("doctor", env={"PATH": project / "bin"}, expect=2)
    assert "a trial job did not pass" in broken.stderr
    assert "could not start" in broken.stderr
    assert "ready" not in broken.stdout
