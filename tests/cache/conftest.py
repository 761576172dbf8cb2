import os

import pytest

from tests.cache.support import make_environment


@pytest.fixture(scope="session")
def bare_path(tmp_path_factory):
    """A PATH whose Python has no packages, which spares each project the reading of the tests' own environment."""
    folder = tmp_path_factory.mktemp("bare")
    make_environment(folder)
    return f"{folder}/bin:{os.defpath}"


@pytest.fixture
def bare(project, bare_path):
    """A project whose commands get that PATH."""
    start = project.start
    project.start = lambda *args, env=None, **options: start(*args, env={"PATH": bare_path, **(env or {})}, **options)
    return project
