import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from lanes.system.parallel import compute_in_background, map_on_cores
from tests.support import is_running, wait_until


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)


@pytest.mark.parametrize(
    ("size", "min_items_per_process", "processes"), [(1, 1, 1), (1999, 1000, 1), (5, 1, 3), (10_001, 1000, 3)]
)
def test_results_keep_their_order(size, min_items_per_process, processes):
    results = map_on_cores(lambda item: (item, os.getpid()), range(size), min_items_per_process)
    assert [item for item, _ in results] == list(range(size))
    assert len({pid for _, pid in results}) == processes


def test_no_items_give_no_results():
    assert map_on_cores(str, []) == []


def test_a_stretch_of_items_is_shared_among_the_processes():
    pids = map_on_cores(lambda item: os.getpid(), range(3000))
    assert len(set(pids[:100])) == 3


def test_the_work_of_a_process_that_dies_is_done_again():
    parent = os.getpid()

    def die_unless_parent(item):
        if os.getpid() != parent:
            signal.raise_signal(signal.SIGKILL)
        return item

    assert map_on_cores(die_unless_parent, range(3000)) == list(range(3000))


@pytest.mark.parametrize("bad", [0, 40, 70, 2999])
def test_an_error_in_any_process_is_raised_and_not_printed(bad, capfd):
    with pytest.raises(ZeroDivisionError):
        map_on_cores(lambda item: 1 / (item - bad), range(3000))
    assert capfd.readouterr().err == ""


def test_no_thread_or_process_is_left():
    threads = threading.active_count()
    workers = set(map_on_cores(lambda item: os.getpid(), range(3000))) - {os.getpid()}
    assert threading.active_count() == threads
    assert [is_running(pid) for pid in workers] == [False, False]


def test_leaving_the_block_does_not_wait_for_the_work():
    began = time.monotonic()
    with compute_in_background(lambda: time.sleep(60)):
        pass
    assert time.monotonic() - began < 30


def test_without_fork_the_caller_does_the_work(monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert set(map_on_cores(lambda item: os.getpid(), range(3000))) == {os.getpid()}


def test_no_worker_survives_a_sigkill_of_its_parent():
    script = """
import os, time
from lanes.system.parallel import map_on_cores

os.cpu_count = lambda: 3
map_on_cores(lambda item: os.write(1, b"%d\\n" % os.getpid()) and time.sleep(120), range(3), 1)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        pids = {int(parent.stdout.readline()) for _ in range(3)}
        parent.kill()
    assert len(pids) == 3
    wait_until(lambda: not any(map(is_running, pids)))
