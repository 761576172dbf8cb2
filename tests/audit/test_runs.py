from random import Random

import pytest

from lanes.results import Audit

TESTS = ["a", "b", "c"]


def shard(parts, index, size=3, name=None, **scope):
    job = parts.job(tests=TESTS[index - 1 :: size], inventory=TESTS)
    return parts.run(name or f"shard{index}", job, shard=(index, size), **scope)


def test_whole_shards_are_green_and_one_job(parts):
    for index in (3, 1, 2):
        shard(parts, index)
    merged = parts.merge(expect=0)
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
def test_one_odd_shard_makes_the_whole_red(parts, third, cause):
    shard(parts, 1)
    shard(parts, 2)
    shard(parts, 3, **third)
    assert cause in parts.merge(expect=1).problems


def test_a_missing_shard_and_its_tests_are_named(parts):
    shard(parts, 1)
    shard(parts, 3)
    merged = parts.merge(expect=1)
    assert "Missing shard of lane main on linux: 2/3" in merged.problems
    assert merged.result["audit"] == {"missing": ["b"], "duplicated": []}


def test_every_lane_is_required_unless_some_are_named(parts):
    parts.run("main", parts.job(), defined=["main", "compat"])
    assert "Lane compat is missing" in parts.merge(expect=1).problems
    parts.merge("--lane", "main", expect=0)
    parts.merge("--expect", "main:linux", expect=0)
    assert "Lane main on macos is missing" in parts.merge("--expect", "main:macos", expect=1).problems
    assert "Did you mean 'compat'?" in parts.merge("--lane", "compta", expect=2).output
    assert "Did you mean 'macos'?" in parts.merge("--expect", "main:macOS", expect=2).output


def test_a_run_of_one_job_is_not_its_lane(parts):
    parts.run("job", parts.job(), lanes=[])
    assert "Lane main is missing" in parts.merge(expect=1).problems


def test_a_job_must_run_on_some_system(parts):
    parts.run("linux", parts.job(), parts.job("main/mac", "skipped", skipped_for="os"))
    assert "main/mac ran on no machine" in parts.merge(expect=1).problems
    parts.run("macos", parts.job(), parts.job("main/mac"), os="macos")
    merged = parts.merge(expect=0)
    assert merged.outcomes == {"main/unit@linux": "passed", "main/unit@macos": "passed", "main/mac": "passed"}
    assert merged.log("main/unit@macos") == "log of macos\n"


@pytest.mark.parametrize("causes", [("os", "need"), ("need", "os")])
def test_a_job_that_its_own_system_skipped_for_another_reason_is_no_fault(parts, causes):
    for system, cause in zip(("linux", "macos"), causes, strict=True):
        parts.run(system, parts.job(outcome="skipped", skipped_for=cause), os=system)
    assert parts.merge(expect=0).outcomes == {"main/unit": "skipped"}


def test_a_later_try_replaces_the_earlier_one(parts):
    parts.run("z-first", parts.job(outcome="failed", tests=["bad"]), signal=15)
    parts.run("second", parts.job(tests=["a"]))
    merged = parts.merge(expect=0)
    assert (merged.result["tests"]["total"], merged.result["merged"]) == (1, ["second"])
    assert "replaces the earlier try" in merged.output
    parts.run("a-third", parts.job(outcome="failed", tests=["bad"]))
    parts.merge(expect=1)


def test_a_later_try_of_one_lane_leaves_the_others(parts):
    both = {"defined": ["main", "compat"]}
    failed = parts.job(outcome="failed", audit=Audit(missing=["a"]))
    parts.run("all", failed, parts.job("compat/old"), lanes=["main", "compat"], **both)
    parts.run("again", parts.job(), **both)
    merged = parts.merge(expect=0)
    assert merged.outcomes == {"main/unit": "passed", "compat/old": "passed"}
    assert merged.result["audit"]["missing"] == []


def test_only_the_latest_try_of_every_shard_makes_green(parts, tmp_path):
    codes = set()
    for seed in range(25):
        random, latest = Random(seed), {}
        parts.root, size = tmp_path / str(seed), random.randint(1, 3)
        for number in range(random.randint(1, 6)):
            index = random.randint(1, size)
            latest[index] = random.choice([None, None, None, 15])
            shard(parts, index, size, name=f"{random.random()}-{number}", signal=latest[index])
        code = int(len(latest) < size or any(latest.values()))
        merged = parts.merge(expect=code)
        assert merged.result["tests"]["total"] + len(merged.result["audit"]["missing"]) == 3
        codes.add(code)
    assert codes == {0, 1}
