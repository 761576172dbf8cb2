"""`lanes sweep` finds the containers of a run whose folder is gone, by their labels alone."""

import shutil

import pytest

from tests.executors.docker.helpers import (
    containers_of,
    kill_every_process,
    left_by,
    remove_docker_objects_of,
    wait_for_log,
)


@pytest.fixture
def project(project, api, busybox):
    project.jobs(f"job: {{container: '{busybox}', run: echo running; sleep 600}}")
    yield project
    project.close()
    remove_docker_objects_of(api, project)


def test_the_containers_of_a_dead_run_are_removed_by_its_own_project_only(project, new_project, api):
    run = project.start("run")
    run_id = wait_for_log(run, "running")
    kill_every_process(run)
    shutil.rmtree(project / ".lanes")

    neighbour = new_project("neighbour")
    neighbour.jobs("job: {run: 'true'}")
    neighbour.lanes("sweep", expect=0)
    assert containers_of(api, run_id)

    assert run_id in project.lanes("sweep", expect=0).stdout
    assert left_by(api, run_id) == []
