import pytest

from tests.publish.server import serving


@pytest.fixture
def server():
    with serving() as store:
        yield store


@pytest.fixture
def job(tmp_path):
    folder = tmp_path / "run/jobs/unit"
    (folder / "artifacts").mkdir(parents=True)
    (folder / "output.log").write_text("said")
    return folder
