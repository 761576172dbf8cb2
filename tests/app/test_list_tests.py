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
