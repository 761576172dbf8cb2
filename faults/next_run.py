"""Checks that a disturbed run has kept nothing wrong for later runs: no cached result, record or environment."""

import shutil
from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from faults import guarantees, sample_suite
from faults.run_reports import GREEN, Reports
from faults.sample_project import broken_tests
from faults.scenario import Job, Scenario
from faults.testbed import Testbed


def wrong_results(testbed: Testbed, scenario: Scenario) -> Iterator[str]:
    """Run the jobs that keep something again, and yield each wrong result."""
    if testbed.out and testbed.out.exists():
        shutil.copytree(testbed.out, testbed.out.with_name("replaced-out"))  # still to be searched for the secret
    kinds = ("cached", "session", *["suite"] * scenario.changed)
    jobs = {job.kind: job for job in scenario.jobs if job.kind in kinds}
    broken = broken_tests(scenario)
    # An edit exposes a record that has lost some dependencies. Without an edit, a wrongly stored pass shows.
    random = Random(f"next run {scenario.seed}")
    if scenario.observed and (scenario.fault == "killed observer" or random.random() < 0.5):
        (testbed.root / "input").write_text("1")
        jobs["cached"] = replace(jobs["cached"], ending="exit 1")
    if scenario.changed and random.random() < 0.6:
        broken.setdefault(random.choice(sample_suite.TESTS), random.choice(sample_suite.BREAKS))
        sample_suite.write_library(testbed.root, broken, revision=2)
        jobs["suite"] = replace(jobs["suite"], ending="failed test")
    code = testbed.finish(testbed.start_run(*(job.id for job in jobs.values()), *scenario.options))
    reports = Reports(testbed.run_folder())
    passes = all(job.passes for job in jobs.values())
    if code != int(not passes) or set(reports.verdicts().values()) != {passes} or reports.absent:
        endings = ", ".join(f"{job.kind}: {job.ending}" for job in jobs.values())
        yield f"exit code {code} and {reports.verdicts()}, for the endings {endings}"
        return
    for job in jobs.values():
        yield from _wrong_job(reports, job)
    expected = sorted((name, name not in broken) for name in sample_suite.TESTS if scenario.changed)
    if (tests := sorted((name, passed) for _, name, passed in reports.tests())) != expected:
        yield f"the tests are {tests}, and these are broken: {broken}"


def _wrong_job(reports: Reports, job: Job) -> Iterator[str]:
    if (outcome := reports.jobs[job.id]["outcome"]) not in (GREEN if job.passes else ("failed",)):
        yield f"{job.id} is {outcome}, for the ending {job.ending!r}"
    yield from (f"{job.id}: {loss}" for loss in guarantees.lost_files(reports, job))
