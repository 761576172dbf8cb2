import pytest

from tests.publish.server import serving


@pytest.fixture
def server():
    with serving() as store:
        yield store
