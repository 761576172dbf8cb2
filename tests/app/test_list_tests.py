import json
import signal

from tests.support import is_running, wait_until


def test_a_killed_listing_leaves_nothing(project):
    project.write("test_it.py", "import os, time\nopen('pid', 'w').write(str(os.getpid()))\ntime.sleep(600)")
    project.jobs("job: {run: [pytest], suite: pytest}")
    listing = project.start("plan", "--tests")
    pid = wait_until(lambda: (project / "pid").exists() and (project / "pid").read_text())
    [folder] = project.root.glob(".lanes/private-runs/*")
    listing.signal(signal.SIGKILL)
    wait_until(lambda: not folder.exists() and not is_running(pid))


def test_a_suite_is_listed_in_each_folder_that_has_a_job(project):
    for name in ("a", "b"):
        project.write(f"{name}/test_it.py", f"def test_{name}(): pass")
    project.jobs(
        """
        a: {cwd: a, run: [pytest], suite: pytest, matrix: {v: [1, 2]}}
        b: {cwd: b, run: [pytest], suite: pytest}
        """
    )
    assert json.loads(project.lanes("plan", "--tests", "--json", expect=0).stdout)["tests"] == {
        "pytest in a": {"test_it.py::test_a": "main"},
        "pytest in b": {"test_it.py::test_b": "main"},
    }
