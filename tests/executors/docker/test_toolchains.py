"""Nox, pytest and Invoke in an image that has no Lanes, and the stacks of what hangs."""

import pytest


@pytest.fixture(scope="module")
def run(shared_project, python, jvm):
    project = shared_project
    project.write(
        "noxfile.py",
        f"""
        import lanes, nox

        @lanes.job("main", suite="quick", workers=2, retries=1, container={{"image": "{python}", "user": "app"}})
        @nox.session(python=False)
        def tests(session):
            session.run("pytest", "quick", env={{"PYTHONPATH": "src"}})

        lanes.register()
        """,
    )
    project.write(
        "tasks.py",
        """
        from invoke import task
        from lanes.tasks import namespace

        @task
        def greet(context):
            print("greeted")

        namespace.add_task(greet)
        """,
    )
    project.write(
        "quick/test_quick.py",
        """
        import os, pytest

        @pytest.mark.parametrize("number", range(4))
        def test_user(number):
            assert os.getuid() == 1500

        def test_flaky():
            assert os.environ["LANES_ATTEMPT"] == "2"
        """,
    )
    project.write("test_hang.py", "import time\ndef test_first(): pass\ndef test_hangs(): time.sleep(600)\n")
    project.write("hang.py", "import time\ndef stuck_here(): time.sleep(600)\nstuck_here()\n")
    project.jobs(
        f"""
        jvm-hangs: {{container: "{jvm}", run: [/jvm/bin/java, -cp, /, Hang], timeout: 15s}}
        suite-hangs: {{run: [pytest, test_hang.py], suite: pytest, timeout: 15s}}
        script-hangs: {{run: [python, hang.py], timeout: 15s, on_timeout: echo last look}}
        pipefail: {{run: false | cat}}
        history: {{run: git status --short; git log --format=%s, setup: {{invoke: greet}}}}
        """,
        top=f'defaults: {{container: {{image: "{python}", user: "1234"}}}}\nsuites: {{quick: {{runner: pytest}}}}',
    )
    project.commit()
    return project.run("-j", 6, expect=1)


def test_a_nox_session_runs_a_suite_in_workers_with_a_retry(run):
    job = run.job("main/tests")
    assert (job["outcome"], job["tests"]["passed"], job["tests"]["flaky"]) == ("flaky", 5, 1), run.log("main/tests")


def dumps(run, job):
    return {path.name: path.read_text() for path in (run.job_folder(job) / "dumps").iterdir()}


def test_a_hung_suite_keeps_earlier_results_and_shows_the_stack(run):
    job = run.job("main/suite-hangs")
    assert (job["outcome"], job["tests"]["passed"]) == ("inconclusive", 1)
    assert "test_hangs" in job["reason"]
    assert "in test_hangs" in "".join(dumps(run, "main/suite-hangs").values())


def test_a_timeout_dumps_processes_and_stacks(run):
    found = dumps(run, "main/script-hangs")
    assert "python hang.py" in found["processes.txt"]
    assert "stuck_here" in found["python-stacks.txt"]
    assert found["on_timeout.txt"] == "last look\n"


def test_a_timeout_dumps_a_jvms_stacks(run):
    [stacks] = [text for name, text in dumps(run, "main/jvm-hangs").items() if name.startswith("jvm-")]
    assert "Hang.main" in stacks


def test_a_script_gets_bash_with_pipefail(run):
    assert run.job("main/pipefail")["outcome"] == "failed"


def test_an_invoke_hook_runs_and_git_finds_a_clean_copy(run):
    assert [line for line in run.log("main/history").splitlines() if "__pycache__" not in line] == ["greeted", "Change"]
