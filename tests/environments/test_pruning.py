import json
import os
import time

from lanes.environments import pruning
from lanes.environments.store import job_folder, lock_entry, lock_file
from tests.environments.package_index import write_app

NOXFILE = """
    import lanes, nox

    @lanes.job("main")
    @nox.session
    def tests(session):
        session.install(".")

    lanes.register()
"""


def keep(project, job, days_ago=0):
    """An environment of the job, with five bytes in it."""
    entry = job_folder(project.root, job.replace("/", "-"), job) / "1"
    project.write(entry / "file", "12345")
    os.close(lock_entry(entry))
    os.utime(lock_file(entry), (time.time() - days_ago * 86400,) * 2)
    return entry


def listed(project, *targets):
    caches = json.loads(project.lanes("caches", "list", "--json", *targets, expect=0).stdout)
    return sorted((cache["kind"], cache["job"]) for cache in caches)


def test_git_ignores_the_store_and_the_users_files_stay_as_they_are(new_project):
    new, existing = new_project("new"), new_project("existing")
    existing.write(".nox/mine", "")
    for project in (new, existing):
        project.git("init", "-q")
        keep(project, "main/a")
    new.write(".nox/tests/pyvenv.cfg", "")

    assert new.git("status", "--porcelain", "-uall") == ""
    assert existing.git("status", "--porcelain", "-uall") == "?? .nox/mine\n"


def test_caches_lists_and_clears_environments_and_wheels_and_a_new_wheel_replaces_the_old(project):
    write_app(project)
    project.write("noxfile.py", NOXFILE)
    project.run(expect=0)
    project.write("src/app/new.py", "")
    project.run(expect=0)
    shared = [("build environment", ""), ("wheel", "")]
    assert listed(project) == sorted([*shared, ("environment", "main/tests")])

    assert "1 cache cleared" in project.lanes("caches", "clear", "main/tests", expect=0).stdout
    assert listed(project) == shared
    project.lanes("caches", "clear", expect=0)
    assert listed(project) == []
    project.run(expect=0)


def test_an_environment_in_use_is_neither_cleared_nor_pruned(project):
    project.jobs("a: {run: exit 0}")
    used, idle = keep(project, "main/gone"), keep(project, "main/a")
    assert "main/a     .nox/.lanes/envs/main-a/1     5B\n" in project.lanes("caches", expect=0).stdout
    lock = lock_entry(used)
    try:
        project.run(expect=0)
        assert "main/gone is running" in project.lanes("caches", "clear", expect=1).stderr
    finally:
        os.close(lock)
    assert (used / "file").exists()
    assert not idle.parent.exists()


def test_a_run_prunes_what_is_old_or_has_lost_its_job(project):
    project.jobs("""
        a: {run: exit 0}
        b: {run: exit 0, matrix: {v: [1, 2]}}
    """)
    keep(project, "main/b[v=1]", days_ago=pruning.MAX_UNUSED_DAYS - 1)
    keep(project, "main/b[v=2]", days_ago=pruning.MAX_UNUSED_DAYS + 1)
    keep(project, "main/gone")
    project.write(".nox/.lanes/wheels/copy/source", str(project / "removed-copy"))
    project.write(".nox/.lanes/wheels/copy/1/app.whl", "")
    project.write(".lanes/envs/main-a/1/a/pyvenv.cfg", "")
    project.write(".lanes/envs/main-a/1.lock", "")
    project.write(".nox/plain/pyvenv.cfg", "")

    project.run("main/a", expect=0)

    assert listed(project) == [("environment", "main/b[v=1]")]
    assert os.listdir(project / ".nox/.lanes/envs") == ["main-b[v=1]"]
    assert not (project / ".lanes/envs").exists()
    assert (project / ".nox/plain/pyvenv.cfg").exists()
