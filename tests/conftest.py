import pytest

pytest.register_assert_rewrite("tests.support", "tests.terminal_support")

from tests.fast_tier import FastTier  # noqa: E402
from tests.support import Project  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="skip the tests that start a process, except the smoke tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "smoke: a short end-to-end test that runs even with --fast")
    if config.getoption("--fast"):
        config.pluginmanager.register(FastTier())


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
