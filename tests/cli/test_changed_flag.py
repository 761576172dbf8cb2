"""`--changed` together with the other ways to start, select and combine runs."""

import psutil
import pytest

from tests.support import NOX, nonzero


@pytest.fixture(autouse=True)
def files(project):
    for name in "abcd":
        project.write(f"test_{name}.py", "def test_it(): pass\n")
    project.jobs("unit: {run: pytest -p no:randomly, suite: pytest, min_tests: 4}\nlint: {run: 'true'}")
    project.write(".gitignore", ".lanes/\n__pycache__/\n")
    project.commit()


def test_it_is_refused_together_with_failed(project):
    assert "cannot be combined" in project.run("--changed", "--failed", expect=2).stderr


def test_the_rerun_command_keeps_it_for_a_suite_only(project):
    run = project.run("--changed", expect=0)

    assert run.job("main/unit")["rerun"] == "lanes run main/unit --changed"
    assert run.job("main/lint")["rerun"] == "lanes run main/lint"


def test_a_nox_session_passes_it_on_and_reused_results_count_for_min_tests(project):
    project.write("noxfile.py", "import lanes\nlanes.register()\n")

    runs = [project.lanes("-s", "main", "--", "--changed", program=NOX, expect=0) for _ in range(2)]

    assert [run.result["tests"]["reused"] for run in runs] == [0, 4]
    assert runs[1].outcomes == {"main/unit": "passed", "main/lint": "passed"}
    assert "4 passed (4 reused)" in runs[1].stdout
    assert runs[1].result["scope"]["narrowed"] == []


def test_shards_with_reused_results_merge(project, tmp_path):
    project.run("--changed", expect=0)
    for shard in (1, 2):
        project.run("--changed", "--shard", f"{shard}/2", "--out", tmp_path / f"shards/{shard}", expect=0)

    merged = project.lanes("merge", tmp_path / "shards", "--out", tmp_path / "merged", expect=0)

    assert nonzero(merged.result["tests"]) == {"total": 4, "passed": 4, "reused": 4}
    assert (merged.folder / "junit.xml").read_text().count('lanes-reused="true"') == 4


def test_reused_results_are_counted_after_a_crash(project, tmp_path):
    project.run("main/unit", "--changed", expect=0)
    project.write(
        "test_d.py",
        """
        import os, time

        def test_it():
            with open("pid", "w") as file:
                print(os.getpid(), file=file)
            time.sleep(600)
        """,
    )
    run = project.start("run", "main/unit", "--changed")
    ancestors = psutil.Process(int(project.wait_for("pid"))).parents()
    [slot] = [process for process in ancestors if process.ppid() == run.process.pid]

    slot.kill()

    assert nonzero(run.wait(3).result["tests"]) == {"total": 3, "passed": 3, "reused": 3}
