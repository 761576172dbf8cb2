import pytest


def shares(inputs, *jobs):
    for index, job in enumerate(jobs, 1):
        inputs.run(f"shard{index}", job, shard=(index, len(jobs)))


def test_shares_add_up_and_the_worst_one_speaks(inputs):
    inventory = ["a", "b", "bad"]
    shares(
        inputs,
        inputs.job(outcome="failed", reason="1 test failed", tests=["bad"], inventory=inventory, seconds=2),
        inputs.job(tests=["a", "b"], inventory=inventory, seconds=3),
    )
    merged = inputs.merge(expect=1)
    job = merged.job("main/unit")
    assert (job["outcome"], job["reason"], job["seconds"]) == ("failed", "shard 1/2: 1 test failed", 5)
    assert (job["tests"]["total"], [case["name"] for case in job["failures"]]) == (3, ["bad"])
    assert merged.log("main/unit").splitlines()[1::2] == ["log of shard2", "log of shard1"]
    assert merged.problems == ""


@pytest.mark.parametrize(("outcome", "folded", "code"), [("inconclusive", "inconclusive", 3), ("skipped", "error", 1)])
def test_a_share_that_did_not_run_its_tests_is_not_hidden(inputs, outcome, folded, code):
    shares(inputs, inputs.job(tests=["a"], inventory=["a", "b"]), inputs.job(outcome=outcome))
    assert inputs.merge(expect=code).outcomes == {"main/unit": folded}


@pytest.mark.parametrize("first", ["skipped", "passed"])
def test_a_suite_that_every_shard_skipped_or_had_nothing_of_is_skipped(inputs, first):
    for index, outcome in enumerate([first, "skipped"], 1):
        job = inputs.job(outcome=outcome, reason=outcome, inventory=["a"])
        inputs.run(f"shard{index}", job, shard=(index, 2), divided=["main/unit"])
    merged = inputs.merge(expect=0)
    assert (merged.job("main/unit")["outcome"], merged.job("main/unit")["reason"]) == ("skipped", "skipped")
    assert merged.result["audit"]["missing"] == []


@pytest.mark.parametrize(("second", "code"), [("passed", 0), ("failed", 1)])
def test_an_undivided_job_that_ran_on_several_shards_counts_once_at_its_worst(inputs, second, code):
    shares(inputs, inputs.job(tests=["a"]), inputs.job(outcome=second, tests=["bad" if code else "a"]))
    merged = inputs.merge(expect=code)
    assert (merged.outcomes, merged.result["tests"]["total"]) == ({"main/unit": second}, 1)


def test_the_first_line_of_a_reason_speaks_for_every_shard(inputs):
    tests = ["bad1", "bad2"]
    shares(
        inputs, *(inputs.job(outcome="failed", reason="1 test failed", tests=[test], inventory=tests) for test in tests)
    )
    assert inputs.merge(expect=1).job("main/unit")["reason"].splitlines() == [
        "failed on 2 shards",
        "shard 1/2: 1 test failed",
        "shard 2/2: 1 test failed",
    ]


def test_jobs_keep_the_order_of_the_plan(inputs):
    ids = ["main/c", "main/a", "main/b"]
    for index in (1, 2):
        inputs.run(f"shard{index}", *map(inputs.job, ids[index - 1 :: 2]), shard=(index, 2), expected=ids)
    assert list(inputs.merge(expect=0).outcomes) == ids


def test_a_suite_that_another_lane_needed_counts_once(inputs):
    both, inventory = {"defined": ["main", "compat"]}, ["a", "b"]
    for index, test in enumerate(inventory, 1):
        share = inputs.job(tests=[test], inventory=inventory)
        inputs.run(f"main{index}", share, shard=(index, 2), **both)
        inputs.run(f"compat{index}", share, inputs.job("compat/old"), shard=(index, 2), lanes=["compat"], **both)
    assert inputs.merge(expect=0).result["tests"]["total"] == 2


def test_artifacts_are_pooled_and_none_overwrites_another(inputs):
    tests = ["a", "b"]
    shares(
        inputs, *(inputs.job(tests=[test], inventory=tests, artifacts=[test, ".coverage", "r.txt"]) for test in tests)
    )
    merged = inputs.merge(expect=0)
    kept = {path.name: path.read_text() for path in (merged.job_folder("main/unit") / "artifacts").iterdir()}
    assert kept == {
        "a": "shard1",
        ".coverage.shard-1-of-2": "shard1",
        "r.shard-1-of-2.txt": "shard1",
        "b": "shard2",
        ".coverage.shard-2-of-2": "shard2",
        "r.shard-2-of-2.txt": "shard2",
    }
    assert {artifact["path"] for artifact in merged.job("main/unit")["artifacts"]} == set(kept)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("junit.xml", None, "No such file"),
        ("junit.xml", "<testsuites>", "cut short"),
        ("junit.xml", "<testsuite><testcase/></testsuite>", "not those that result.json counts"),
        ("artifacts/.coverage", None, "has lost artifacts: .coverage"),
    ],
)
def test_evidence_that_did_not_arrive_is_red(inputs, name, content, cause):
    path = inputs.run("run", inputs.job(tests=["a", "b"], artifacts=[".coverage"])) / "jobs/main-unit" / name
    path.write_text(content) if content else path.unlink()
    assert cause in inputs.merge(expect=1).problems


def test_shares_that_all_lost_their_inventory_do_not_pass_for_one_undivided_job(inputs):
    for index, test in enumerate("ab", 1):
        inputs.run(test, inputs.job(tests=[test]), shard=(index, 2), divided=["main/unit"])
    merged = inputs.merge(expect=1)
    assert merged.result["tests"]["total"] == 2
    assert "has lost its suite.json" in merged.problems
