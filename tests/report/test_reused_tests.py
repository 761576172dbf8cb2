"""How results that `--changed` has reused are counted, marked and read back."""

import io
import os
import random

import junitparser
import pytest

from lanes import events
from lanes.ci.github.step_summary import render_summary
from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter
from lanes.engine.channel import EVENT_DECODER, EventSender, Receiver
from lanes.junit.gather import gather
from lanes.junit.reader import read_cases
from lanes.junit.writer import write_cases
from lanes.report.summary import describe_tests
from lanes.results import Case, Counts, JobResult
from lanes.secrets.masker import Masker
from lanes.teardown.recovery.recover_tests import count_tests
from tests.ci.teamcity.server import Build
from tests.report.replay import finished_job, finished_run, replay

CASES = [
    Case(name="test_new", status="passed"),
    Case(name="test_old", status="passed", reused=True),
    Case(name="test_skip", status="skipped", reused=True),
]


@pytest.mark.parametrize(
    ("counts", "text"),
    [
        (Counts(passed=6212, reused=6190), "6,212 passed (6,190 reused)"),
        (Counts(passed=2, skipped=3, reused=3, reused_skips=3), "2 passed, 3 skipped (3 reused)"),
        (Counts(passed=9, flaky=1, failed=2, reused=7), "9 passed (1 flaky, 7 reused), 2 failed"),
    ],
)
def test_the_counts_say_how_many_of_each_status_were_reused(counts, text):
    assert describe_tests(counts) == text


@pytest.mark.parametrize("seed", range(5))
def test_the_marks_survive_writing_merging_and_recovery(tmp_path, seed):
    chance = random.Random(seed)
    cases = []
    for number in range(200):
        status = chance.choice(["passed", "passed", "skipped", "failed"])
        name = f"test_{number}{chance.choice(['', '[<é>]'])}"
        place = {"classname": "a", "file": "a.py", "line": 1, "id": f"a.py::{name}", "seconds": 0.5}
        reused = status != "failed" and chance.random() < 0.5
        cases.append(Case(name=name, status=status, reused=reused, **chance.choice([place, {}])))
    recovered = JobResult(id="main/unit", lane="main", name="unit", outcome="error")

    written = write_cases(cases, tmp_path / "job.xml", job="main/unit", label="").counts
    merged = gather({"job": tmp_path / "job.xml"}, tmp_path / "merged.xml", job="", label="", mask=None).counts
    count_tests(recovered, tmp_path / "merged.xml")

    assert written == merged == recovered.tests
    assert written.reused == sum(case.reused for case in cases)
    assert written.reused_skips == sum(case.reused and case.status == "skipped" for case in cases)
    assert [case.reused for case in read_cases(tmp_path / "merged.xml")] == [case.reused for case in cases]
    assert junitparser.JUnitXml.fromfile(str(tmp_path / "merged.xml")).tests == len(cases)


def test_teamcity_marks_each_reused_test_and_gets_their_number(tmp_path):
    log = io.StringIO()
    run = finished_run([finished_job(tmp_path, cases=CASES)])

    replay(TeamCityReporter(log), run, tmp_path, during=[events.TestsReused("main/unit", 2)])

    build = Build(log.getvalue())
    marked = [name for name, messages in build.tests.items() if "testMetadata" in messages]
    assert marked == ["main/unit: test_old", "main/unit: test_skip"]
    assert ("buildStatisticValue", {"key": "lanes.tests.reused", "value": "2"}) in build.messages


def test_githubs_summary_has_the_numbers_for_the_run_and_the_job(tmp_path):
    summary = render_summary(finished_run([finished_job(tmp_path, cases=CASES)]), tmp_path, 10_000)

    assert summary.count("2 passed (1 reused), 1 skipped (1 reused)") == 2


def test_a_slot_sends_the_number_of_reused_results_before_its_next_event():
    reader, writer = os.pipe()
    sender = EventSender(writer, Masker.for_environment({}, ()))
    for case in CASES:
        sender.queue(events.TestFinished("main/unit", case))
    sender.send(events.JobProgress("main/unit", "done"), wait=True)

    assert Receiver(reader, EVENT_DECODER).receive() == [
        events.TestFinished("main/unit", CASES[0]),
        events.TestsReused("main/unit", 2),
        events.JobProgress("main/unit", "done"),
    ]
    os.close(reader)
    os.close(writer)
