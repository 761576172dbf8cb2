"""The audit over shards and lanes, from records alone."""

import json

import pytest
from msgspec.structs import replace

from lanes.audit.suites import audit_suites
from lanes.merge.save_timings import save_timings
from lanes.results import JobResult
from lanes.runners.suites.suite_record import RECORD, CallRecord, Record, write_record

LANES = {"main": ["a", "b", "c"], "compat": ["old.py::x"], "local_only": ["play"]}


@pytest.fixture
def shard_result(tmp_path_factory):
    def make(ran, shard=None, lane="main", outcome="passed", timings="", **call):
        folder = tmp_path_factory.mktemp("job")
        calls = [replace(CallRecord(lanes=LANES, ran=[(test, 2.0) for test in ran]), **call)]
        write_record(folder, Record(suite="s", shard=shard, timings=timings, calls=calls))
        return JobResult(id=f"{lane}/unit", lane=lane, name="unit", outcome=outcome), folder

    return make


def findings(*results, every_lane=False):
    found, problems = audit_suites(results, every_lane=every_lane)
    return found.missing, found.duplicated, " ".join(problems)


def test_shards_and_lanes_that_cover_every_test_pass_the_audit(shard_result):
    results = shard_result("ab", (1, 2)), shard_result("c", (2, 2)), shard_result(["old.py::x"], lane="compat")
    assert findings(*results, every_lane=True) == ([], [], "")


@pytest.mark.parametrize(
    ("ran", "second", "missing", "duplicated", "cause"),
    [
        ("", {"shard": (2, 3)}, ["c"], [], "disagree on the number of shards: 2 and 3"),
        ("b", {"timings": "other"}, ["c"], ["b"], "different versions of lanes-timings.json"),
        ("c", {"hash_seed": "7"}, [], [], "PYTHONHASHSEED"),
        ("c", {"lanes": LANES | {"main": ["a", "b", "c", "d"]}}, ["d"], [], "collected different tests: d"),
    ],
)
def test_shards_that_disagree(shard_result, ran, second, missing, duplicated, cause):
    found = findings(shard_result("ab", (1, 2)), shard_result(ran, **{"shard": (2, 2)} | second))
    assert found[:2] == (missing, duplicated)
    assert cause in found[2]


def test_a_missing_shard_names_its_tests(shard_result):
    missing, _, problem = findings(shard_result("ab", (1, 2)))
    assert missing == ["c"]
    assert "shard 2/2" in problem


def test_a_shard_that_timed_out_explains_its_own_missing_tests(shard_result):
    assert findings(shard_result("ab", (1, 2)), shard_result("", (2, 2), outcome="inconclusive")) == (["c"], [], "")


def test_a_missing_lane_counts_only_where_every_lane_is_wanted(shard_result):
    assert findings(shard_result("abc")) == ([], [], "")
    assert findings(shard_result("abc"), every_lane=True)[0] == ["old.py::x"]


def test_a_lane_may_skip_the_module_of_a_test_that_another_lane_saw(shard_result):
    skipped = shard_result(["old.py"], lane="compat", lanes=LANES | {"compat": ["old.py"]}, skipped_modules=["old.py"])
    assert findings(shard_result("abc"), skipped, every_lane=True) == ([], [], "")


def test_the_shards_in_an_earlier_merge_are_audited_and_timed_like_any(shard_result, tmp_path):
    for index, ran in enumerate(["ab", "c"], 1):
        result, folder = shard_result(ran, (index, 2))
        folder.rename(tmp_path / f"shard-{index}-of-2")
    joined = result, tmp_path
    assert findings(joined) == ([], [], "")
    assert findings(joined, shard_result([], lane="compat", lanes={"compat": []}))[0] == ["old.py::x"]
    saved = json.loads(save_timings([joined], tmp_path).read_text())
    assert saved == {"jobs": {}, "tests": {"s": {"a": 2.0, "b": 2.0, "c": 2.0}}}


def test_a_damaged_record_is_no_pass(shard_result):
    result, folder = shard_result("abc")
    (folder / RECORD).write_text("{")
    assert "damaged" in findings((result, folder))[2]


def test_saving_times_drops_tests_that_are_gone_and_keeps_what_was_not_measured(shard_result, tmp_path):
    old = {"jobs": {"other/job": 5.0}, "tests": {"s": {"a": 9.0, "gone": 9.0, "old.py::x": 9.0}}}
    (tmp_path / "lanes-timings.json").write_text(json.dumps(old))
    lint = JobResult(id="main/lint", lane="main", name="lint", outcome="passed", seconds=3), tmp_path
    assert json.loads(save_timings([shard_result("ab"), lint], tmp_path).read_text()) == {
        "jobs": {"main/lint": 3.0, "other/job": 5.0},
        "tests": {"s": {"a": 2.0, "b": 2.0, "old.py::x": 9.0}},
    }
