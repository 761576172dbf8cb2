import multiprocessing
import os
import signal

import pytest

from lanes.system.parallel import map_on_cores


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)


def once_all_have_begun(function, processes=3):
    """Otherwise a quick process could take all the work before the others start."""
    barrier, begun = multiprocessing.Barrier(processes, timeout=30), set()

    def waiting(item):
        if os.getpid() not in begun:
            begun.add(os.getpid())
            barrier.wait()
        return function(item)

    return waiting


@pytest.mark.parametrize(
    ("size", "worth_a_fork", "processes"), [(1, 1, 1), (1999, 1000, 1), (5, 1, 3), (10_001, 1000, 3)]
)
def test_results_keep_their_order(size, worth_a_fork, processes):
    function = once_all_have_begun(lambda item: (item, os.getpid()), processes)
    results = map_on_cores(function, range(size), worth_a_fork)
    assert [item for item, _ in results] == list(range(size))
    assert len({pid for _, pid in results}) == processes


def test_no_items_give_no_results():
    assert map_on_cores(str, []) == []


def test_the_others_take_over_from_a_process_that_is_held_up():
    last_is_done = multiprocessing.Event()

    def function(item):
        if item == 0:
            assert last_is_done.wait(30)
        elif item == 2999:
            last_is_done.set()
        return os.getpid()

    pids = map_on_cores(function, range(3000))
    assert pids[:1000].count(pids[0]) < 100


def test_the_work_of_a_process_that_dies_is_done_again():
    parent = os.getpid()
    function = once_all_have_begun(lambda item: item if os.getpid() == parent else signal.raise_signal(signal.SIGKILL))
    assert map_on_cores(function, range(3000)) == list(range(3000))


@pytest.mark.parametrize("bad", [0, 30, 60, 2999])
def test_an_error_in_any_process_is_raised(bad):
    with pytest.raises(ZeroDivisionError):
        map_on_cores(once_all_have_begun(lambda item: 1 / (item - bad)), range(3000))
