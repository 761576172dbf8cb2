"""The audit over shards and lanes, from records alone."""

import json

import pytest
from msgspec.structs import replace

from lanes.audit.suites import audit, save_timings
from lanes.results import JobResult
from lanes.runners.suites.suite_record import RECORD, CallRecord, Record, write_record

LANES = {"main": ["a", "b", "c"], "compat": ["old.py::x"], "local_only": ["play"]}


@pytest.fixture
def part(tmp_path_factory):
    def make(ran, shard=None, lane="main", outcome="passed", timings="", **call):
        folder = tmp_path_factory.mktemp("job")
        calls = [replace(CallRecord(lanes=LANES, ran=[(test, 2.0) for test in ran]), **call)]
        write_record(folder, Record(suite="s", shard=shard, timings=timings, calls=calls))
        return JobResult(id=f"{lane}/unit", lane=lane, name="unit", outcome=outcome), folder

    return make


def findings(*parts, every_lane=False):
    found, problems = audit(parts, every_lane=every_lane)
    return found.missing, found.duplicated, " ".join(problems)


def test_shards_and_lanes_that_make_a_whole(part):
    parts = part("ab", (1, 2)), part("c", (2, 2)), part(["old.py::x"], lane="compat")
    assert findings(*parts, every_lane=True) == ([], [], "")


@pytest.mark.parametrize(
    ("ran", "second", "missing", "duplicated", "cause"),
    [
        ("", {"shard": (2, 3)}, ["c"], [], "disagree on the number of shards: 2 and 3"),
        ("b", {"timings": "other"}, ["c"], ["b"], "different versions of lanes-timings.json"),
        ("c", {"hash_seed": "7"}, [], [], "PYTHONHASHSEED"),
        ("c", {"lanes": LANES | {"main": ["a", "b", "c", "d"]}}, ["d"], [], "collected different tests: d"),
    ],
)
def test_shards_that_disagree(part, ran, second, missing, duplicated, cause):
    found = findings(part("ab", (1, 2)), part(ran, **{"shard": (2, 2)} | second))
    assert found[:2] == (missing, duplicated)
    assert cause in found[2]


def test_a_missing_shard_names_its_tests(part):
    missing, _, problem = findings(part("ab", (1, 2)))
    assert missing == ["c"]
    assert "shard 2/2" in problem


def test_a_shard_that_timed_out_explains_its_own_missing_tests(part):
    assert findings(part("ab", (1, 2)), part("", (2, 2), outcome="inconclusive")) == (["c"], [], "")


def test_a_missing_lane_counts_only_where_every_lane_is_wanted(part):
    assert findings(part("abc")) == ([], [], "")
    assert findings(part("abc"), every_lane=True)[0] == ["old.py::x"]


def test_a_lane_may_skip_the_module_of_a_test_that_another_lane_saw(part):
    skipped = part(["old.py"], lane="compat", lanes=LANES | {"compat": ["old.py"]}, skipped_modules=["old.py"])
    assert findings(part("abc"), skipped, every_lane=True) == ([], [], "")


def test_the_shards_in_an_earlier_merge_are_audited_and_timed_like_any(part, tmp_path):
    for index, ran in enumerate(["ab", "c"], 1):
        result, folder = part(ran, (index, 2))
        folder.rename(tmp_path / f"shard-{index}-of-2")
    joined = result, tmp_path
    assert findings(joined) == ([], [], "")
    assert findings(joined, part([], lane="compat", lanes={"compat": []}))[0] == ["old.py::x"]
    saved = json.loads(save_timings([joined], tmp_path).read_text())
    assert saved == {"jobs": {}, "tests": {"s": {"a": 2.0, "b": 2.0, "c": 2.0}}}


def test_a_damaged_record_is_no_pass(part):
    result, folder = part("abc")
    (folder / RECORD).write_text("{")
    assert "damaged" in findings((result, folder))[2]


def test_saving_times_drops_tests_that_are_gone_and_keeps_what_was_not_measured(part, tmp_path):
    old = {"jobs": {"other/job": 5.0}, "tests": {"s": {"a": 9.0, "gone": 9.0, "old.py::x": 9.0}}}
    (tmp_path / "lanes-timings.json").write_text(json.dumps(old))
    lint = JobResult(id="main/lint", lane="main", name="lint", outcome="passed", seconds=3), tmp_path
    assert json.loads(save_timings([part("ab"), lint], tmp_path).read_text()) == {
        "jobs": {"main/lint": 3.0, "other/job": 5.0},
        "tests": {"s": {"a": 2.0, "b": 2.0, "old.py::x": 9.0}},
    }
