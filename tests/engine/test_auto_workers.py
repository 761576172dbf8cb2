"""Jobs with `workers: auto` share the run's cores, and their number of workers changes no result."""

import json
import os
import random

import pytest

from lanes.system.cores import usable_cores
from tests.engine.test_scheduler import job, simulate
from tests.runners.support import configure, counts, notes, passing, pytest_job, write_tests


def auto(id, **keys):
    return job(id, suite="pytest", workers="auto", **keys)


def granted(jobs, cores, slots=None, seconds=None, known=None):
    workers = {}
    seconds = dict.fromkeys((each.id for each in jobs), 10) | (seconds or {})
    spans, _ = simulate(jobs, slots or cores, seconds, known=known, cores=cores, workers=workers)
    return workers, spans


@pytest.mark.parametrize(
    ("jobs", "cores", "expected"),
    [
        ([auto("a")], 8, [8]),
        ([auto("a"), auto("b"), auto("c")], 8, [3, 3, 2]),
        ([auto("a"), auto("b"), auto("c")], 2, [1, 1, 1]),
        ([auto("a"), job("lint"), auto("b"), job("docs")], 8, [3, 1, 3, 1]),
        ([job("lint"), auto("a")], 8, [1, 7]),
        ([auto("a"), job("fixed", suite="pytest", workers=2)], 8, [6, 2]),
        ([auto("a"), job("greedy", suite="pytest", workers=50)], 8, [4, 50]),
        ([auto("a"), auto("later", needs=("a",))], 8, [8, 8]),
        ([auto("a", locks=("db",)), auto("b", locks=("db",))], 8, [8, 8]),
        ([auto("a"), job("b", locks=("db",)), job("c", locks=("db",))], 8, [7, 1, 1]),
        ([auto("a"), auto("alone", serial=True)], 8, [8, 8]),
    ],
)
def test_the_cores_are_shared_with_the_jobs_that_can_run_at_the_same_time(jobs, cores, expected):
    assert granted(jobs, cores)[0] == dict(zip((each.id for each in jobs), expected, strict=True))


@pytest.mark.parametrize(("slots", "cores"), [(3, 8), (8, 3)])
def test_both_the_slots_and_the_cores_limit_the_workers(slots, cores):
    assert granted([auto("a")], cores, slots)[0] == {"a": 3}


def test_jobs_that_are_known_to_be_brief_start_first_and_cost_no_worker():
    jobs = [auto("tests"), job("lint"), job("types")]
    seconds = {"tests": 300, "lint": 1, "types": 5}
    workers, spans = granted(jobs, 2, seconds=seconds)
    assert (workers["tests"], spans) == (2, {"types": (0, 5), "lint": (0, 1), "tests": (1, 301)})
    assert granted(jobs, 2, seconds=seconds, known={})[0]["tests"] == 1


@pytest.mark.parametrize("seed", range(60))
def test_a_job_gets_a_second_worker_only_if_a_core_is_free(seed):
    chance, jobs = random.Random(seed), []
    for number in range(chance.randint(1, 25)):
        needs = tuple(each.id for each in chance.sample(jobs, min(len(jobs), chance.randint(0, 2))))
        locks = tuple(chance.sample("abcdef", chance.randint(0, 1)))
        jobs.append(chance.choice([job, auto])(f"j{number}", needs=needs, locks=locks, serial=chance.random() < 0.1))
    cores = chance.randint(1, 12)
    workers, spans = granted(jobs, cores, seconds={each.id: chance.randint(1, 9) for each in jobs}, known={})

    assert workers.keys() == {each.id for each in jobs}
    assert min(workers.values()) >= 1
    for start, _ in spans.values():
        assert sum(workers[id] for id, (begin, end) in spans.items() if begin <= start < end) <= cores


def write_suite(project, runner, **keys):
    """Four tests, in a job with `workers: auto`."""
    write_tests(project, "test_it.py", passing(*"abcd"))
    if runner != "list":
        return configure(project, {"main": {"unit": pytest_job(workers="auto", worker_mode=runner, **keys)}})
    script = 'pytest -q --junitxml="$LANES_JUNIT" $(sed s/test_it./test_it.py::/ "$LANES_TESTS_FILE")'
    unit = {"run": script, "suite": "listed", **keys}
    listed = {"list": "for name in a b c d; do echo test_it.test_$name; done"}
    return configure(project, {"main": {"unit": unit | {"workers": "auto"}}}, listed=listed)


@pytest.mark.parametrize("runner", ["pytest", "command", "list"])
def test_a_pass_is_reused_with_another_number_of_workers(project, runner):
    write_suite(project, runner, cache=True)
    project.commit()
    run = project.run("-j2", expect=0)
    assert f"workers: auto gives this job {min(2, usable_cores())} worker" in run.log("main/unit")
    assert sorted(notes(run, "main/unit")) == list("abcd")
    assert project.run("-j1", expect=0).outcomes == {"main/unit": "cached"}


@pytest.mark.parametrize("runner", ["pytest", "command"])
def test_shards_with_different_numbers_of_workers_merge(project, tmp_path, runner):
    write_suite(project, runner)
    project.commit()
    for shard in (1, 2):
        project.run(f"-j{shard}", f"--shard={shard}/2", "--out", tmp_path / f"shards/{shard}", expect=0)
    merged = project.lanes("merge", tmp_path / "shards", "--out", tmp_path / "merged", expect=0)
    assert counts(merged.job("main/unit")) == {"passed": 4}


@pytest.mark.parametrize("runner", ["pytest", "command"])
def test_a_retry_runs_only_the_failed_test(project, runner):
    write_suite(project, runner, retries=1)
    write_tests(project, "test_flaky.py", "def test_e(): note('e'); assert not first_time('e')")
    assert sorted(notes(project.run(expect=0), "main/unit")) == list("abcdee")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no CPU affinity")
def test_affinity_limits_the_workers(project):
    write_suite(project, "pytest")
    one_core = {min(os.sched_getaffinity(0))}
    run = project.run("-j8", preexec_fn=lambda: os.sched_setaffinity(0, one_core), expect=0)
    assert "gives this job 1 worker\n" in run.log("main/unit")


def test_the_plan_shows_the_limit(project):
    write_suite(project, "pytest")
    assert "up to 1 worker (auto)" in project.lanes("plan", "-j1", expect=0).stdout
    [unit] = json.loads(project.lanes("plan", "--json", expect=0).stdout)["jobs"]
    assert (unit["definition"]["workers"], unit["worker_mode"]) == ("auto", "pytest")
