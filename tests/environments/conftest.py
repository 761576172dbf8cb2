import pytest

from tests.environments.package_index import Index
from tests.environments.session_runs import Sessions


@pytest.fixture
def sessions(project, tmp_path):
    index = Index(tmp_path / "index")
    for name in ("one", "two", "three"):
        index.release(name, "1")
    yield Sessions(project, index, tmp_path)
    index.stop()
