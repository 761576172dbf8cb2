import json
import random
from collections import Counter

import pytest

from lanes.config.load import load
from lanes.plan.build import build
from lanes.plan.request import Request
from lanes.plan.shard import shard


def shards(project, jobs, count):
    project.write(
        "lanes.yaml",
        json.dumps({"lanes": {"main": {"jobs": {name: {"run": "true"} | keys for name, keys in jobs.items()}}}}),
    )
    config = load(project.root)
    return [shard(build(config, Request(shard=(index, count)), {})) for index in range(1, count + 1)]


def names(ids):
    return sorted(id.removeprefix("main/") for id in ids)


def test_a_suite_runs_everywhere_with_what_it_needs_and_other_jobs_once(project):
    jobs = {"wheel": {}, "unit": {"suite": "pytest", "needs": "wheel"}, "lint": {}, "docs": {}}
    assert [names(plan.jobs) for plan in shards(project, jobs, 3)] == [
        ["docs", "unit", "wheel"],
        ["lint", "unit", "wheel"],
        ["unit", "wheel"],
    ]


def test_what_has_to_see_every_shard_is_deferred(project):
    jobs = {
        "unit": {"suite": "pytest"},
        "coverage": {"after": "unit"},
        "release": {"needs": "unit"},
        "announce": {"needs": "release"},
        "slow": {"suite": "pytest", "after": "unit"},
    }
    [plan] = shards(project, jobs, 1)
    assert names(plan.jobs) == ["slow", "unit"]
    assert names(plan.scope.deferred) == ["announce", "coverage", "release"]
    assert names(plan.scope.expected) == sorted(jobs)


def test_a_job_that_failed_on_a_shard_runs_there_again(project):
    project.jobs("a: {run: date}\nb: {run: exit 1}")
    for again in ((), ("--failed",)):
        assert project.run("--shard", "2/2", *again, expect=1).outcomes == {"main/b": "failed"}


def test_jobs_are_dealt_by_their_committed_times(project):
    project.write("lanes-timings.json", json.dumps({"jobs": {"main/a": 1, "main/b": 60, "main/c": 1}}))
    assert [names(plan.jobs) for plan in shards(project, {"a": {}, "b": {}, "c": {}}, 2)] == [["b"], ["a", "c"]]


@pytest.mark.parametrize(
    "text",
    [
        b"",
        b"{",
        b"\xff\x00",
        b'{"jobs": {"main/a": -1}}',
        b'{"jobs": {"main/a": 1e999}}',
        b'{"test_it.py::test_a": 0.5}',  # as pytest-split keeps them
        b"[" * 100_000,
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_damaged_times_are_ignored_with_a_warning(project, text, capsys):
    project.write("lanes-timings.json", text)
    assert [names(plan.jobs) for plan in shards(project, {"a": {}, "b": {}}, 2)] == [["a"], ["b"]]
    assert "lanes-timings.json is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(15))
def test_every_job_runs_somewhere_with_all_that_it_waits_for(project, seed):
    rng = random.Random(seed)
    jobs = {}
    for number in range(rng.randint(1, 12)):
        keys = {key: rng.choice(list(jobs)) for key in ("needs", "after") if jobs and rng.random() < 0.25}
        jobs[f"j{number}"] = keys | ({"suite": "pytest"} if rng.random() < 0.2 else {})
    plans = shards(project, jobs, rng.randint(1, 5))
    runs = Counter(id for plan in plans for id in plan.jobs)
    assert names([*runs, *plans[0].scope.deferred]) == sorted(jobs)
    awaited = {id for plan in plans for job in plan.jobs.values() for id in (*job.needs, *job.after)}
    for plan in plans:
        for job in plan.jobs.values():
            assert {*job.needs, *job.after} <= plan.jobs.keys()
            assert job.id in awaited or runs[job.id] == (len(plans) if job.definition.suite else 1)
