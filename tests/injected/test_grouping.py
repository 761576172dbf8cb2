import random

import pytest

from lanes.injected.grouping import DeclaredGroups, class_of, file_of
from lanes.injected.partition import SelectionRules, divide


@pytest.mark.parametrize(
    ("test", "its_class", "its_file"),
    [
        ("a/t.py::Outer::Inner::test[x::y]", "a/t.py::Outer", "a/t.py"),
        ("a/t.py::test[x::y]", "a/t.py", "a/t.py"),
        ("spec/a_spec.rb[1:2]", "spec/a_spec.rb", "spec/a_spec.rb"),
        ("com.acme.CartTest#adds(int)[1.5]", "com.acme.CartTest", "com.acme."),
        ("com.acme.CartTest", "com.acme.CartTest", "com.acme."),
        ("tests.test_cart.Cart.test_adds", "tests.test_cart.Cart", "tests.test_cart."),
        ("CartTest.adds", "CartTest", "CartTest"),
        ("cart.adds", "cart", "cart."),
    ],
)
def test_the_class_and_the_file_of_an_id(test, its_class, its_file):
    assert (class_of(test), file_of(test)) == (its_class, its_file)


@pytest.mark.parametrize("seed", range(40))
def test_no_split_separates_a_group_or_loses_a_test(seed):
    rng = random.Random(seed)
    tests = [f"t{rng.randrange(8)}.py::{rng.choice(['', 'A::', 'B::'])}test_{number}" for number in range(40)]
    groups = [rng.sample(tests, 3) for _ in range(rng.randrange(4))]
    prerequisites = {rng.choice(tests): rng.sample(tests, 2) for _ in range(rng.randrange(4))}
    group_by, shards, workers = rng.choice(["test", "class", "file"]), rng.randint(1, 3), rng.randint(1, 3)
    seconds = {test: rng.expovariate(1) for test in tests}
    process_of = {}
    for shard in range(1, shards + 1):
        rules = SelectionRules("main", {}, "main", shard=(shard, shards), shard_seconds=seconds, workers=workers)
        for worker in range(workers):
            # Each process has its own order.
            declared = DeclaredGroups(rng.sample(groups, len(groups)), prerequisites)
            division = divide(rules._replace(group_by=group_by), rng.sample(tests, len(tests)), declared=declared)
            for test in division.parts[worker]:
                assert process_of.setdefault(test, (shard, worker)) == (shard, worker)
    assert sorted(process_of) == sorted(tests)

    bound = [*groups, *([test, *needed] for test, needed in prerequisites.items())]
    if key_of := {"class": class_of, "file": file_of}.get(group_by):
        bound += [[other for other in tests if key_of(other) == key_of(test)] for test in tests]
    assert all(len({process_of[test] for test in group}) == 1 for group in bound)


def test_a_filter_brings_prerequisites_along_but_neither_dependents_nor_groups():
    declared = DeclaredGroups([["c", "e"]], {"d": ["c"], "c": ["several"], "several": ["a", "b"]})
    assert divide(SelectionRules("main", {}, "main", filters=["c"]), "abcde", declared=declared).parts == [
        ["a", "b", "c"]
    ]


def test_failed_runs_the_group_of_a_failed_test():
    rules = SelectionRules("main", {}, "main", failed_before={"1": ["a::x"]}, group_by="file")
    assert divide(rules, ["a::x", "a::y", "b::x"]).parts == [["a::x", "a::y"]]
