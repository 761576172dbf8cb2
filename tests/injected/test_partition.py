import random

import pytest

from lanes.injected.partition import LOCAL_ONLY, SelectionRules, divide, matcher, may_match_inside, partition

ODD_TEXT = ["", " ", "[a, b]", "\n", "é漢", "::", "*", "[", "?"]


def random_inventory(rng):
    return [
        f"tests/{rng.choice('abc')}/test_{rng.randrange(4)}.py::test_{number}{rng.choice(ODD_TEXT)}"
        for number in range(rng.choice([0, 1, 2, 7, 40, 150]))
    ]


def random_seconds(rng, tests):
    return {test: rng.choice([0, 0.001, rng.expovariate(1), 500]) for test in [*tests, "gone"] if rng.random() < 0.7}


@pytest.mark.parametrize("seed", range(60))
def test_shares_are_disjoint_and_complete_in_any_order(seed):
    rng = random.Random(seed)
    tests = random_inventory(rng)
    modules = rng.sample(["tests/a/test_gone.py", "tests/b", "tests/z.py"], rng.randrange(3))
    split = {f"lane-{folder}": [f"tests/{folder}/*"] for folder in rng.sample("abc", rng.randrange(4))}
    shards, committed = rng.randint(1, 9), random_seconds(rng, tests)
    ran = []
    for lane in [*split, "main"]:
        for index in range(1, shards + 1):
            # Each machine has its own worker count and history, and each process its own order.
            workers, history = rng.randint(1, 4), random_seconds(rng, tests)
            rules = SelectionRules(lane, split, "main", shard=(index, shards), shard_seconds=committed)
            rules = rules._replace(workers=workers, worker_seconds=history)
            for worker in range(workers):
                ran += divide(rules, rng.sample(tests, len(tests)), modules).parts[worker]
    assert sorted(ran) == sorted(tests + modules)


@pytest.mark.parametrize("seed", range(20))
def test_parts_differ_by_no_more_than_one_piece(seed):
    rng = random.Random(seed)
    seconds = {f"t{rng.randrange(9)}.py::test_{number}": rng.expovariate(1) for number in range(300)}
    count = rng.randint(2, 8)
    loads = [sum(seconds[test] for test in part) for part in partition(seconds, count, seconds)]
    assert max(loads) - min(loads) <= max(*seconds.values(), sum(loads) / count / 16) + 0.3


def test_a_slow_test_gets_a_part_of_its_own():
    seconds = {f"t.py::test_{number}": 1 for number in range(9)} | {"t.py::test_4": 8}
    assert partition(seconds, 2, seconds)[0] == ["t.py::test_4"]


def test_small_modules_stay_in_one_part():
    tests = [f"t{module}.py::test_{number}" for module in range(100) for number in range(3)]
    first, second = ({test.partition("::")[0] for test in part} for part in partition(tests, 2, {}))
    assert (len(first), len(second)) == (50, 50)


@pytest.mark.parametrize(
    ("pattern", "test", "expected"),
    [
        ("tests/*", "tests/a/b.py::C::d", True),
        ("*::test[a]", "t.py::test[a]", True),
        ("*::test[a]", "t.py::testa", False),
        ("*[a*", "t.py::test[a\nb]", True),
        ("t.py::test_?", "t.py::test_1", True),
        ("t.py", "t.py::test", False),
        ("T.py*", "t.py::test", False),
    ],
)
def test_patterns_match_whole_ids_and_brackets_are_text(pattern, test, expected):
    assert bool(matcher([pattern])(test)) is expected


def test_a_pattern_reaches_into_a_skipped_module_or_folder():
    assert may_match_inside("tests/old.py::TestA::*", "tests/old.py")
    assert may_match_inside("tests/old/*", "tests/old")
    assert may_match_inside("tests/old/a.py::*", "tests/old")
    assert not may_match_inside("tests/new.py::*", "tests/old.py")


def test_a_test_claimed_by_two_lanes_or_by_none_is_disputed():
    division = divide(SelectionRules("a", {"a": ["x*"], "b": ["*y"]}, None), ["x", "xy", "y", "z"])
    assert division.disputed == {"xy": ["a", "b"], "z": []}
    assert division.lanes == {"a": ["x"], "b": ["y"]}


@pytest.mark.parametrize(
    ("filters", "on_ci", "expected"), [((), False, ["a"]), (["play"], False, ["play"]), (["*"], True, ["a"])]
)
def test_local_only_tests_need_a_filter_and_no_ci(filters, on_ci, expected):
    division = divide(
        SelectionRules("main", {}, "main", local_only=["play"], filters=filters, on_ci=on_ci), ["a", "play"]
    )
    assert division.parts == [expected]
    assert division.lanes[LOCAL_ONLY] == ["play"]


@pytest.mark.parametrize(("failed", "expected"), [(["b"], ["b"]), (["b", "renamed"], ["a", "b"]), ([], [])])
def test_failed_tests_run_alone_unless_one_has_gone(failed, expected):
    assert divide(SelectionRules("main", {}, "main", failed_before={"1": failed}), ["a", "b"]).parts == [expected]


@pytest.mark.parametrize("rules", [{"shard": (1, 2)}, {"shard": (2, 2)}, {"local_only": ["b"]}])
def test_a_failed_test_runs_again_whatever_would_now_leave_it_out(rules):
    assert divide(SelectionRules("main", {}, "main", failed_before={"1": ["b"]}, **rules), ["a", "b"]).parts == [["b"]]


@pytest.mark.parametrize("seed", range(30))
def test_stable_shards_are_complete_and_a_new_test_moves_no_test_of_another_file(seed):
    rng = random.Random(seed)
    tests = random_inventory(rng)[:100]
    count = rng.choice([2, 3, 5])
    rules = SelectionRules("main", {}, "main", shard_seconds=random_seconds(rng, tests), has_stable_shards=True)
    for added in ("tests/a/test_0.py::test_new", "tests/a/new.py::test"):
        file = added.partition("::")[0]
        shares = []
        for shard in range(1, count + 1):
            [before] = divide(rules._replace(shard=(shard, count)), tests).parts
            [after] = divide(rules._replace(shard=(shard, count)), [added, *reversed(tests)]).parts
            assert all(test.startswith(file) for test in set(before) ^ set(after))
            shares += after
        assert sorted(shares) == sorted([added, *tests])


@pytest.mark.parametrize(("files", "tests_per_file"), [(1, 400), (12, 8), (2000, 1), (500, 20)])
def test_stable_shards_are_balanced_and_keep_groups_together(files, tests_per_file):
    tests = [f"tests/test_{file}.py::test_{number}" for file in range(files) for number in range(tests_per_file)]
    rules = [SelectionRules("main", {}, "main", shard=(shard, 4), has_stable_shards=True) for shard in range(1, 5)]
    assert max(len(divide(each, tests).parts[0]) for each in rules) <= 1.2 * len(tests) / 4
    for each in rules:
        assert len(divide(each._replace(group_by="file"), tests).parts[0]) % tests_per_file == 0
