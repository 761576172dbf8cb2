import os

import pytest

from lanes.system.cores import map_on_cores


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)


@pytest.mark.parametrize(("size", "processes"), [(0, 0), (1999, 1), (10_001, 3)])
def test_results_keep_their_order(size, processes):
    results = map_on_cores(lambda item: (item, os.getpid()), range(size))
    assert [item for item, _ in results] == list(range(size))
    assert len({pid for _, pid in results}) == processes


def test_an_error_in_any_share_is_raised():
    with pytest.raises(ZeroDivisionError):
        map_on_cores(lambda item: 1 / (item - 2999), range(3000))
