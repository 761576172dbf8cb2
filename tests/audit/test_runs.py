from random import Random

import pytest

from lanes.results import Audit

TESTS = ["a", "b", "c"]


def shard(inputs, index, size=3, name=None, **scope):
    job = inputs.job(tests=TESTS[index - 1 :: size], inventory=TESTS)
    return inputs.run(name or f"shard{index}", job, shard=(index, size), **scope)


def test_a_complete_set_of_shards_is_green_and_one_job(inputs):
    for index in (3, 1, 2):
        shard(inputs, index)
    merged = inputs.merge(expect=0)
    assert merged.outcomes == {"main/unit": "passed"}
    assert merged.result["tests"]["total"] == 3


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        ({"commit": "c2"}, "different commits: c1 in"),
        ({"config": "k2"}, "different configs"),
        ({"size": 4}, "different numbers of shards"),
        ({"narrowed": ["--filter=c"]}, "shard3 is a filtered run (--filter=c)"),
        ({"signal": 15}, "shard3 was stopped by signal 15"),
        ({"problems": ["the disk was full"]}, "shard3: the disk was full"),
        ({"os": "macos"}, "Missing shard of lane main on linux: 3/3"),
        ({"expected": ["main/unit", "main/lint"]}, "has a result for main/lint"),
        ({"deferred": ["main/coverage"]}, "wait for `lanes merge --finish`: main/coverage"),
    ],
)
def test_one_odd_shard_makes_the_merged_run_red(inputs, third, cause):
    shard(inputs, 1)
    shard(inputs, 2)
    shard(inputs, 3, **third)
    assert cause in inputs.merge(expect=1).problems


def test_a_missing_shard_and_its_tests_are_named(inputs):
    shard(inputs, 1)
    shard(inputs, 3)
    merged = inputs.merge(expect=1)
    assert "Missing shard of lane main on linux: 2/3" in merged.problems
    assert merged.result["audit"] == {"missing": ["b"], "duplicated": []}


def test_every_lane_is_required_unless_some_are_named(inputs):
    inputs.run("main", inputs.job(), defined=["main", "compat"])
    assert "Lane compat is missing" in inputs.merge(expect=1).problems
    inputs.merge("--lane", "main", expect=0)
    inputs.merge("--expect", "main:linux", expect=0)
    assert "Lane main on macos is missing" in inputs.merge("--expect", "main:macos", expect=1).problems
    assert "Did you mean 'compat'?" in inputs.merge("--lane", "compta", expect=2).output
    assert "Did you mean 'macos'?" in inputs.merge("--expect", "main:macOS", expect=2).output


def test_a_run_of_one_job_is_not_its_lane(inputs):
    inputs.run("job", inputs.job(), lanes=[])
    assert "Lane main is missing" in inputs.merge(expect=1).problems


def test_a_job_must_run_on_some_system(inputs):
    inputs.run("linux", inputs.job(), inputs.job("main/mac", "skipped", skipped_for="os"))
    assert "main/mac ran on no machine" in inputs.merge(expect=1).problems
    inputs.run("macos", inputs.job(), inputs.job("main/mac"), os="macos")
    merged = inputs.merge(expect=0)
    assert merged.outcomes == {"main/unit@linux": "passed", "main/unit@macos": "passed", "main/mac": "passed"}
    assert merged.log("main/unit@macos") == "log of macos\n"


@pytest.mark.parametrize("causes", [("os", "need"), ("need", "os")])
def test_a_job_that_its_own_system_skipped_for_another_reason_is_no_fault(inputs, causes):
    for system, cause in zip(("linux", "macos"), causes, strict=True):
        inputs.run(system, inputs.job(outcome="skipped", skipped_for=cause), os=system)
    assert inputs.merge(expect=0).outcomes == {"main/unit": "skipped"}


def test_a_later_try_replaces_the_earlier_one(inputs):
    inputs.run("z-first", inputs.job(outcome="failed", tests=["bad"]), signal=15)
    inputs.run("second", inputs.job(tests=["a"]))
    merged = inputs.merge(expect=0)
    assert (merged.result["tests"]["total"], merged.result["merged"]) == (1, ["second"])
    assert "replaces the earlier try" in merged.output
    inputs.run("a-third", inputs.job(outcome="failed", tests=["bad"]))
    inputs.merge(expect=1)


def test_a_later_try_of_one_lane_leaves_the_others(inputs):
    both = {"defined": ["main", "compat"]}
    failed = inputs.job(outcome="failed", audit=Audit(missing=["a"]))
    inputs.run("all", failed, inputs.job("compat/old"), lanes=["main", "compat"], **both)
    inputs.run("again", inputs.job(), **both)
    merged = inputs.merge(expect=0)
    assert merged.outcomes == {"main/unit": "passed", "compat/old": "passed"}
    assert merged.result["audit"]["missing"] == []


def test_only_the_latest_try_of_every_shard_makes_green(inputs, tmp_path):
    codes = set()
    for seed in range(25):
        random, latest = Random(seed), {}
        inputs.root, size = tmp_path / str(seed), random.randint(1, 3)
        for number in range(random.randint(1, 6)):
            index = random.randint(1, size)
            latest[index] = random.choice([None, None, None, 15])
            shard(inputs, index, size, name=f"{random.random()}-{number}", signal=latest[index])
        code = int(len(latest) < size or any(latest.values()))
        merged = inputs.merge(expect=code)
        assert merged.result["tests"]["total"] + len(merged.result["audit"]["missing"]) == 3
        codes.add(code)
    assert codes == {0, 1}
