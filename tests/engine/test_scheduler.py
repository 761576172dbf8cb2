import heapq
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from lanes.config.model.job import Artifacts, Job
from lanes.config.model.project import ProjectSettings
from lanes.engine.scheduler import Scheduler
from lanes.plan.request import Plan, PlannedJob, Request
from lanes.plan.sharing.footprints import Footprints
from lanes.results import Scope


def job(id, needs=(), after=(), **keys):
    names = dict.fromkeys(("id", "lane", "name", "family", "folder"), id)
    return PlannedJob(**names, matrix={}, label="", definition=Job(**{"run": "x"} | keys), needs=needs, after=after)


def plan_of(jobs, root=Path("/nonexistent")):
    return Plan(
        root=root,
        request=Request(),
        settings=ProjectSettings(),
        lanes={},
        jobs={job.id: job for job in jobs},
        secret_names=frozenset(),
        scope=Scope(),
        on_ci=False,
    )


def simulate(jobs, slots, seconds, failing=(), known=None, cores=64, workers=None):
    """Each job's start and end, on a clock of its own. The dict `workers` gets each job's number of workers."""
    scheduler = Scheduler({job.id: job for job in jobs}, slots, seconds if known is None else known, cores=cores)
    list(scheduler.begin(Footprints(plan_of(jobs)).by_job))
    now, ending, spans = 0, [], {}
    while True:
        while started := scheduler.take():
            spans[started.id] = (now, now + seconds[started.id])
            if workers is not None:
                workers[started.id] = started.worker_count
            heapq.heappush(ending, (spans[started.id][1], started.id, started))
        if not ending:
            return spans, scheduler.results
        now, id, ended = heapq.heappop(ending)
        list(scheduler.finish(replace(ended.result(), outcome="failed" if id in failing else "passed")))


def test_the_longest_path_starts_first():
    jobs = [*(job(f"short{n}") for n in range(4)), job("head"), job("tail", needs=("head",))]
    seconds = {each.id: 2 for each in jobs} | {"head": 1, "tail": 7}
    assert max(end for _, end in simulate(jobs, 2, seconds)[0].values()) == 8
    assert (
        max(end for _, end in simulate([*jobs[:4], job("head")], 2, seconds | {"head": 8}, known={})[0].values()) == 12
    )


def test_a_serial_job_waits_for_the_whole_pool():
    jobs = [job("alone", serial=True), job("a"), job("b", needs=("a",))]
    assert simulate(jobs, 4, {"alone": 100, "a": 1, "b": 1})[0]["alone"] == (2, 102)


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        ("r.xml", "r.xml", False),
        ("**/*.xml", "out/r.xml", False),
        ("out", "out/r.xml", False),
        ("a-*.xml", "b-*.xml", True),
    ],
)
def test_jobs_that_could_write_the_same_file_never_overlap(first, second, together):
    jobs = [job(name, artifacts=Artifacts(paths=(glob,))) for name, glob in (("a", first), ("b", second))]
    spans, _ = simulate(jobs, 2, {"a": 1, "b": 1})
    assert (spans["a"] == spans["b"]) == together


@pytest.mark.parametrize("seed", range(60))
def test_any_graph_keeps_every_rule(seed):
    chance, jobs = random.Random(seed), []
    for number in range(chance.randint(1, 40)):
        awaited = [each.id for each in chance.sample(jobs, min(len(jobs), chance.randint(0, 3)))]
        locks = tuple(chance.sample("abcdef", chance.randint(0, 2)))
        jobs.append(
            job(f"j{number}", tuple(awaited[1:]), tuple(awaited[:1]), locks=locks, serial=chance.random() < 0.1)
        )
    slots, failing = chance.randint(1, 5), {each.id for each in jobs if chance.random() < 0.15}
    spans, results = simulate(jobs, slots, {each.id: chance.randint(1, 9) for each in jobs}, failing)

    assert results.keys() == {each.id for each in jobs}
    for each in jobs:
        assert (each.id in spans) == all(results[id].outcome == "passed" for id in each.needs)
        if each.id in spans:
            start = spans[each.id][0]
            beside = [
                other
                for other in jobs
                if other is not each and other.id in spans and spans[other.id][0] <= start < spans[other.id][1]
            ]
            assert len(beside) < slots
            assert all(spans[id][1] <= start for id in (*each.needs, *each.after) if id in spans)
            assert not any(set(each.definition.locks) & set(other.definition.locks) for other in beside)
            assert not any(each.definition.serial or other.definition.serial for other in beside)


@pytest.mark.parametrize("seed", range(40))
def test_each_trial_starts_once_within_the_slots_and_the_claims(seed):
    chance = random.Random(seed)
    jobs = []
    for number in range(6):
        keys = chance.choice([{}, {"workspace": "copy"}, {"workspace": "copy", "locks": ("db",)}, {"serial": True}])
        needs = tuple(other.id for other in jobs if chance.random() < 0.15)
        jobs.append(replace(job(f"job{number}", needs, **keys), trial_count=chance.choice([0, 1, 3, 7])))
    given_up = chance.choice(jobs).id  # This job wants no more trials once one has ended.
    slots = chance.randint(1, 4)
    scheduler = Scheduler({each.id: each for each in jobs}, slots, {})
    list(scheduler.begin(Footprints(plan_of(jobs)).by_job))
    running, started, closed = [], {each.id: [] for each in jobs}, set()
    while True:
        while taken := scheduler.take():
            assert taken.id not in closed
            assert set(taken.needs) <= scheduler.results.keys()
            for other in running:
                assert not any(each.definition.serial for each in (taken, other))
                assert not (taken.definition.locks and other.definition.locks)
                assert taken.id != other.id or taken.definition.workspace == "copy"
            running.append(taken)
            started[taken.id].append(taken.trial)
        assert len(running) <= slots
        if not running:
            break
        ended = running.pop(chance.randrange(len(running)))
        wants_more = ended.id != given_up and len(started[ended.id]) < ended.trial_count
        if ended.trial:
            scheduler.finish_trial(ended, wants_more)
        if not wants_more:
            closed.add(ended.id)
            if all(other.id != ended.id for other in running):
                list(scheduler.finish(replace(ended.result(), id=ended.id, outcome="passed")))
    assert len(scheduler.results) == len(jobs)
    for each in jobs:
        expected = list(range(1, each.trial_count + 1)) or [0]
        assert started[each.id] == (expected[: len(started[each.id])] if each.id == given_up else expected)
