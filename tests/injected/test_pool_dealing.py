"""Simulates pools, in which each worker asks for a test one ahead."""

import heapq
import random

import pytest

from lanes.injected.pytest_pool_dealing import Dealer, WorkerEnd


def simulate(dealer, slots, seconds, crashing=()):
    """Return the tests that each slot has run, and the time at which the last one ended."""
    ran = [[] for _ in range(slots)]
    in_hand = [[] for _ in range(slots)]
    clock = [(0, slot) for slot in range(slots) if dealer.open(slot)]
    now = 0
    while clock:
        now, slot = heapq.heappop(clock)
        hand = in_hand[slot] = in_hand[slot] or [dealer.next_test(slot)]
        test = hand.pop()
        if test is None:
            dealer.ended(slot, WorkerEnd(False, True, [], [], None, None))
            continue
        hand.append(dealer.next_test(slot))
        ran[slot].append(test)
        if test in crashing:
            dealer.ended(slot, WorkerEnd(True, False, list(filter(None, hand)), [], None, None))
            hand.clear()
            if not dealer.open(slot):
                continue
        heapq.heappush(clock, (now + seconds[test], slot))
    return ran, now


@pytest.mark.parametrize("seed", range(50))
def test_each_test_runs_once_and_each_group_in_one_slot_in_order(seed):
    generator = random.Random(seed)
    tests = [f"test_{generator.randrange(6)}.py::test_{number}" for number in range(generator.randint(1, 80))]
    seconds = {test: generator.expovariate(1) ** 3 for test in tests}
    recorded = {test: generator.choice([seconds[test], 1]) for test in tests if generator.random() < 0.7}
    group_of = {test: f"group {generator.randrange(4)}" for test in tests if generator.random() < 0.3}
    slots = generator.randint(2, 6)
    crashing = generator.sample(tests, min(3, len(tests)))
    ran, _ = simulate(Dealer(tests, slots, recorded, group_of), slots, seconds, crashing)
    assert sorted(test for part in ran for test in part) == sorted(tests)
    for key in set(group_of.values()):
        parts = [[test for test in part if group_of.get(test) == key] for part in ran]
        assert list(filter(None, parts)) == [[test for test in tests if group_of.get(test) == key]]


def test_long_tests_start_first_and_the_others_keep_their_order():
    tests = [f"test_a.py::test_{number}" for number in reversed(range(200))]
    seconds = dict.fromkeys(tests, 0.01) | {tests[-1]: 1.1, tests[-2]: 1}
    ran, _ = simulate(Dealer(tests, 2, seconds, {}), 2, seconds)
    assert [part[0] for part in ran] == [tests[-1], tests[-2]]
    assert all(part[1:30] == sorted(part[1:30], key=tests.index) for part in ran)


def test_a_worker_in_a_long_test_does_not_reserve_another():
    seconds = {"a.py::t": 10, "b.py::t": 5, "c.py::t": 5}
    assert simulate(Dealer(list(seconds), 2, seconds, {}), 2, seconds)[1] == 10


def test_idle_workers_make_up_for_unknown_durations():
    tests = [f"test_{number // 20:02}.py::test_{number}" for number in range(1000)]
    seconds = dict.fromkeys(tests, 0.001) | dict.fromkeys(tests[:20], 1)
    assert simulate(Dealer(tests, 4, {}, {}), 4, seconds)[1] < 7
