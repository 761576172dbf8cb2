import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import Project  # noqa: E402


@pytest.fixture
def new_project(tmp_path):
    """Makes projects by name, and ends every command that they started."""
    projects = []

    def make(name):
        projects.append(Project(tmp_path / name))
        return projects[-1]

    yield make
    for project in projects:
        project.close()


@pytest.fixture
def project(new_project):
    return new_project("project")
