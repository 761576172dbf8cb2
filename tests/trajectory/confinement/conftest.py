import pytest

from tests.trajectory.confinement import evals


@pytest.fixture
def project(project):
    evals.fill(project)
    return project
