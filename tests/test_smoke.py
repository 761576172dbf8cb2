"""One short run through each main feature, so that `ci/test --fast` notices when the packages no longer fit together.

The folders beside this file test each feature in depth. Keep every test here to a second or two.
"""

import shutil
import signal
import zipfile

import pytest

from tests.runners.support import QUICK
from tests.support import REPOSITORY, is_running, nonzero, wait_until

pytestmark = pytest.mark.smoke


def copy_example(name, project):
    leftovers = shutil.ignore_patterns(".lanes", ".nox", "__pycache__")
    shutil.copytree(REPOSITORY / "examples" / name, project.root, dirs_exist_ok=True, ignore=leftovers)


def test_a_failure_or_a_timeout_makes_the_run_red_and_blocks_what_needs_it(project):
    project.jobs(
        """
        passes: {run: "true"}
        fails: {run: "false"}
        hangs: {run: sleep 60, timeout: 1s}
        waits: {run: "true", needs: fails}
        """
    )
    assert project.run(expect=1).outcomes == {
        "main/passes": "passed",
        "main/fails": "failed",
        "main/hangs": "inconclusive",
        "main/waits": "blocked",
    }


def test_the_shards_of_a_nox_session_merge_only_when_all_are_there(project):
    project.write("test_it.py", "def test_a(): pass\ndef test_b(): pass")
    project.write(
        "noxfile.py",
        """
        import sys, lanes, nox

        @lanes.job("main", suite="pytest")
        @nox.session(venv_backend="none")
        def tests(session):
            session.run(sys.executable, "-m", "pytest")

        lanes.register()
        """,
    )
    project.run("--shard=1/2", "--out", "../runs/1", env=QUICK, expect=0)
    assert len(project.lanes("merge", "../runs", "--out", "../half", expect=1).result["audit"]["missing"]) == 1
    project.run("--shard=2/2", "--out", "../runs/2", env=QUICK, expect=0)
    merged = project.lanes("merge", "../runs", "--out", "../merged", expect=0)
    assert nonzero(merged.result["tests"]) == {"total": 2, "passed": 2}


def test_a_secret_is_masked_in_the_published_log_and_artifact(project, tmp_path):
    project.jobs(
        """leaks: {run: 'echo "key=$KEY" | tee kept.txt', secrets: [KEY], artifacts: kept.txt}""",
        top="publish: {to: ../published}",
    )
    project.run(env={"KEY": "correct-horse-battery"}, expect=0)
    [archive] = (tmp_path / "published").rglob("*.zip")
    with zipfile.ZipFile(archive) as published:
        assert published.read("output.log") == b"key=***\n"
        assert published.read("artifacts/kept.txt") == b"key=***\n"


def test_a_job_is_cached_until_its_input_changes(project):
    project.write("input.txt", "one")
    project.jobs("reads: {run: cat input.txt, inputs: [input.txt]}")
    assert project.run(expect=0).outcomes == {"main/reads": "passed"}
    assert project.run(expect=0).outcomes == {"main/reads": "cached"}
    project.write("input.txt", "two")
    assert project.run(expect=0).outcomes == {"main/reads": "passed"}


def test_a_patch_changes_the_jobs_copy_and_not_the_checkout(project):
    project.write("version", "old")
    project.jobs("patched: {run: grep new version, patches: [{file: version, find: old, to: new}]}")
    project.commit()
    project.run(expect=0)
    assert (project / "version").read_text() == "old"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_stopped_run_keeps_its_artifacts_and_leaves_no_process(project, number):
    project.jobs("busy: {run: 'echo kept > kept.txt; sleep 60 & echo $! > pid; wait', artifacts: kept.txt}")
    run = project.start("run")
    pid = project.wait_for("pid")
    run.signal(number)
    run.wait_for_guardian()
    assert run.result["exit_code"] == 128 + number
    assert (run.job_folder("main/busy") / "artifacts/kept.txt").read_text() == "kept\n"
    wait_until(lambda: not is_running(pid), seconds=10)


@pytest.mark.parametrize("vendor", ["github", "teamcity"])
def test_a_generated_pipeline_is_current_until_the_lanes_change(project, vendor):
    project.jobs("unit: {run: 'true'}")
    project.commit()
    project.lanes("ci", vendor, expect=0)
    project.lanes("ci", vendor, "--check", expect=0)
    project.jobs("unit: {run: 'true'}", lane="renamed")
    project.lanes("ci", vendor, "--check", expect=1)


def test_an_mcp_server_and_a_recorded_transcript_are_checked(project):
    copy_example("trajectory", project)
    run = project.run("trajectory/server", "trajectory/recorded", expect=0)
    assert run.outcomes == {"trajectory/server": "passed", "trajectory/recorded": "passed"}
