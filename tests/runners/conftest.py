import pytest

from tests.support import Project


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    yield project
    project.close()
