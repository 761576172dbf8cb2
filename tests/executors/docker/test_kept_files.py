"""A container's tests and artifacts are kept by the host's rules, at a normal end and in crash recovery."""

import pytest

from tests.executors.docker.helpers import kill_every_process, left_by, wait_for_log
from tests.teardown.evidence_jobs import EXPECTED, kept, make_project, start

# On fuse-overlayfs a restart shifts the times of the files that were written in the container. Recovery then keeps
# those of `setup` and of an earlier attempt too, so the jobs with these are left out.
NAMES = ["folder-link", "file-link", "two-names", "old-time", "keep"]


@pytest.mark.parametrize("killed", [False, True], ids=["normal", "run killed"])
def test_every_end_keeps_the_same_evidence(project, api, busybox, killed):
    make_project(project, NAMES, container=busybox, pass_env=["PASSES", "FAILS", "END"])
    if killed:
        run = start(project, "echo waiting; sleep 600", f"-j{len(NAMES)}")
        for name in NAMES:
            wait_for_log(run, "waiting", f"main-{name}")
        kill_every_process(run)
        project.lanes("teardown", expect=0)
    else:
        run = start(project, ":").wait(1)
    assert kept(run) == {name: EXPECTED[name] for name in NAMES}
    assert left_by(api, run.result["id"]) == []


def test_half_a_build_is_not_handed_on(project, busybox):
    project.write("dist/tracked", "")
    project.jobs(
        """
        build: {run: touch dist/a, artifacts: dist}
        ship: {run: "true", needs: build}
        """,
        top=f'defaults: {{container: "{busybox}"}}',
    )
    project.commit()
    project.write("dist/b", "up to date")
    assert "without dist/b, which" in project.run(expect=1).job("main/build")["reason"]
