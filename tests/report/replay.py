"""Finished runs, made without the engine, and the events that tell of them."""

from lanes import events
from lanes.junit.writer import write_cases
from lanes.report.run_junit import write_junit
from lanes.results import Counts, JobResult, RunResult
from lanes.text import checksum


def finished_job(folder, id="main/unit", cases=(), log="", **fields):
    job_dir = f"jobs/{checksum(id)}"
    (folder / job_dir).mkdir(parents=True)
    (folder / job_dir / "output.log").write_text(log)
    found = write_cases(cases, folder / job_dir / "junit.xml", job=id, label="")
    outcome = "failed" if found.failures else "passed"
    known = {"outcome": outcome, "tests": found.counts, "failures": found.failures, "explained_by_tests": bool(cases)}
    return JobResult(id=id, lane="main", name=id, dir=job_dir, started=1.0, attempts=1, **known | fields)


def finished_run(jobs, **fields):
    red = any(job.outcome == "failed" and not job.allow_failure for job in jobs) or fields.get("problems")
    verdict = {"outcome": "failed" if red else "passed", "exit_code": 1 if red else 0}
    return RunResult(id="run", started=1.0, jobs=jobs, tests=Counts.sum(job.tests for job in jobs), **verdict | fields)


def replay(reporter, result, folder, root=None, during=()):
    """All jobs run at once, and the events of `during` come before any of them ends."""
    write_junit(result, folder)
    for event in (
        events.RunStarted(result, folder, root or folder, slots=4, runnable=len(result.jobs)),
        *(events.JobStarted(job.id, folder / job.dir / "output.log") for job in result.jobs),
        events.Tick(),
        *during,
        *map(events.JobFinished, result.jobs),
        events.RunFinished(result, folder),
    ):
        reporter.handle(event)
