import pytest

from tests.cache.conftest import bare_path, observable  # noqa: F401
from tests.carry.ci_server import CiServer


@pytest.fixture
def server(new_project, tmp_path, bare_path):  # noqa: F811
    return CiServer(new_project, tmp_path, bare_path)
