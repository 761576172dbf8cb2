"""Reads what a run says about the cache, and makes small Python environments."""

import sys
import venv
from pathlib import Path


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
