"""Small pytest projects for the tests of `--changed`."""

import json

import pytest

JOB = "main/unit"
# A job with its own `keep_processes` is not observed, so these two settings choose the way of watching.
OBSERVERS = {"system-calls": "", "python-calls": "keep_processes: [no-such-program]"}
both_observers = pytest.mark.parametrize("observer", OBSERVERS)


def make_suite(project, files, observer="system-calls", keys="", command="[python, -m, pytest]", all_plugins=False):
    """Write the files, a job that tests them, and a test file that depends on none of them."""
    env = "" if all_plugins else "env: {PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1'}"  # They would double each test's time.
    project.jobs(f"unit:\n  run: {command}\n  suite: pytest\n  {env}\n  {OBSERVERS[observer]}\n  {keys}\n")
    project.write("tests/test_other.py", "def test_other(): pass\n")
    project.write(".gitignore", "__pycache__\n.lanes\n")
    for name, content in files.items():
        project.write(name, content)


def changed(project, *arguments, expect=0, **options):
    return project.run("main", "--changed", *arguments, expect=expect, **options)


def reasons(run):
    """Why each test file ran, by its name without the folder `tests`."""
    ran = json.loads((run.job_folder(JOB) / "changed.json").read_bytes())["ran"]
    return {name.removeprefix("tests/"): reason for name, reason in ran.items()}


def counts(run):
    tests = run.job(JOB)["tests"]
    return tests["total"], tests["reused"]


def edit(project, name, old, new):
    path = project / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def record(project, **options):
    """Record the suite, and check that all of it is then reused."""
    changed(project, **options)
    run = changed(project, **options)
    assert reasons(run) == {}, run.output
    total, reused = counts(run)
    assert reused == total > 0
    return run
