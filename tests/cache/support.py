"""Reads what a run says about the cache, and makes small Python environments."""

import sys
import venv
from pathlib import Path

# Signals interrupt this code's system calls. It then fails, and leaves the file with which a second run would pass.
INTERRUPTED_AND_WRITING = """
import os, signal
def test_it():
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
    for _ in range(20_000):
        os.path.exists(".")
    signal.setitimer(signal.ITIMER_REAL, 0)
    if not os.path.exists("golden.txt"):
        open("golden.txt", "w").close()
        assert False
if __name__ == "__main__":
    test_it()
"""


def notes(run, job="main/a"):
    return "\n".join(run.job(job)["notes"])


def rerun(run):
    """Return the names of the jobs that were no hits."""
    return sorted(job.removeprefix("main/") for job, outcome in run.outcomes.items() if outcome != "cached")


def warm(project, *args, **options):
    """Run twice, and check that the second run has only hits."""
    project.run(*args, expect=0, **options)
    second = project.run(*args, expect=0, **options)
    assert rerun(second) == [], second.output


def make_environment(folder):
    """Make an empty virtual environment, and return its site folder."""
    venv.create(folder, symlinks=True)
    return Path(folder, f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages")
