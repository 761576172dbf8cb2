"""What must hold after a disturbed run. The truth comes from the scenario and the jobs' marks, never from Lanes."""

import base64
import signal
import zipfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from faults.project import CASES, SECRET, TESTS, artifact, evidence
from faults.reports import GREEN, Reports
from faults.scenario import SIGNALS, Job, Scenario
from faults.stage import Stage

_OUTCOMES = {
    "pass": ("passed", "cached"),
    "flaky": ("flaky",),
    "exit 1": ("failed",),
    "failed test": ("failed",),
    "truncated": ("error",),
    "stale": ("error",),
    "timeout": ("inconclusive",),
}


class Aftermath(Struct, kw_only=True):
    stage: Stage
    scenario: Scenario
    code: int
    landed: set[str]
    marks: dict[str, list[str]]
    marks_before: dict[str, list[str]]  # the first fault
    reports: Reports
    reported_late: bool  # by `lanes teardown`, which cannot know how the run exited

    def hit_by(self, *faults: str) -> bool:
        return not self.landed.isdisjoint(faults)

    def earned_green(self, job: Job) -> bool:
        if job.kind == "suite":
            return all(f"{name}.passed" in self.marks for name in TESTS)
        proven = job.kind == "container" or (job.kind == "cached" and self.scenario.warm)
        return job.passes and (proven or f"{job.kind}.end" in self.marks)


def false_greens(after: Aftermath) -> Iterator[str]:
    unearned = [job for job in after.scenario.jobs if not after.earned_green(job)]
    for job in after.scenario.jobs:
        if after.reports.jobs.get(job.id, {}).get("outcome") in GREEN:
            if job in unearned:
                yield f"{job.id} is green, and its ending was {job.ending!r}"
            yield from (f"{job.id} is green, but {loss}" for loss in lost_files(after.reports, job))
    for name, green in {"the exit code": after.code == 0, **after.reports.verdicts()}.items():
        if green and unearned:
            yield f"{name} is green, and {unearned[0].id} did not pass"
    for _, name, passed in after.reports.tests():
        if name in TESTS and passed and f"{name}.passed" not in after.marks:
            yield f"{name} is green, and did not pass"


def lost_results(after: Aftermath) -> Iterator[str]:
    reports = after.reports
    for job in after.scenario.jobs if reports.result else ():
        if f"{job.kind}.finished" in after.marks_before or after.landed <= {"killed guardian"}:
            if (outcome := reports.jobs[job.id]["outcome"]) not in _OUTCOMES[job.ending]:
                yield f"{job.id} had finished with {job.ending!r}, and is {outcome}"
            if reports.cases is not None and (lost := _cases_of(job) - _cases_in(reports, job)) > 0:
                yield f"junit.xml lacks {lost} tests of {job.id}"
        elif f"{job.kind}.start" not in after.marks_before or after.hit_by("full disk"):
            continue
        if job.ending == "timeout" and f"{job.kind}.start" not in after.marks:
            continue
        # What a job has printed dies in the pipe with its slot.
        log = f"{job.kind}.finished" in after.marks_before or not after.hit_by("killed slot", "killed tree")
        yield from (f"{job.id}: {loss}" for loss in lost_files(reports, job, log))
        if not (after.stage.published / reports.result["id"] / f"jobs/main-{job.kind}.zip").exists():
            yield f"{job.id} is not published"
    if reports.cases is not None and not after.hit_by("full disk"):
        # A worker that has begun a test has reported those before it.
        begun = (names for mark, names in after.marks_before.items() if mark.startswith("worker."))
        reported = {name for _, name, _ in reports.tests()}
        if lost_tests := [name for names in begun for name in names[:-1] if name not in reported]:
            yield f"junit.xml lacks tests that had finished: {', '.join(lost_tests)}"


def _cases_of(job: Job) -> int:
    if job.ending in ("stale", "truncated"):
        return 0
    return {"junit": CASES, "secret": CASES, "suite": len(TESTS)}.get(job.kind, 0)


def _cases_in(reports: Reports, job: Job) -> int:
    return sum(job.kind in classname for classname, _, _ in reports.tests())


def lost_files(reports: Reports, job: Job, log: bool = True) -> Iterator[str]:
    assert reports.folder
    for name in [f"artifacts/{artifact(job)}", *["output.log"] * log]:
        folder = reports.folder / reports.jobs[job.id]["dir"]
        path = folder / name
        if job.ending == "flaky" and reports.jobs[job.id]["outcome"] not in GREEN and not path.exists():
            path = folder / "attempts/1" / name  # it was stopped before its second attempt wrote anything
        if not path.exists() or evidence(job) not in path.read_text():
            yield f"its {name} is {'wrong' if path.exists() else 'missing'}"


def bad_reports(after: Aftermath) -> Iterator[str]:
    reports, result = after.reports, after.reports.result
    yield from reports.unreadable
    began = bool(after.marks or (reports.folder and (reports.folder / "jobs").exists()))
    if reports.absent and (
        after.code == 0 or (began and (not after.hit_by("full disk") or "result.json" in reports.absent))
    ):
        yield f"there is no {', '.join(reports.absent)}, with exit code {after.code}"
    if len(set(reports.verdicts().values())) > 1:
        yield f"they disagree on whether the run is green: {reports.verdicts()}"
    if result:
        if after.code not in (result["exit_code"], *_codes_of_signals(after)) and not after.reported_late:
            yield f"the exit code is {after.code}, and {result['exit_code']} in result.json"
        if reports.page and _outcomes(reports.page["jobs"]) != _outcomes(result["jobs"]):
            yield "report.html and result.json have different outcomes"
        if reports.cases is not None and len(reports.tests()) != result["tests"]["total"]:
            yield f"junit.xml has {len(reports.tests())} tests, and result.json {result['tests']['total']}"
        published = Reports(after.stage.published / result["id"])
        yield from (f"published {each}" for each in published.unreadable)
        if published.absent and not after.hit_by("full disk"):
            yield f"{', '.join(published.absent)} is not published"
        if published.verdicts().get("result.json") and not all(map(after.earned_green, after.scenario.jobs)):
            yield "the published result.json is green"
    console = after.stage.console.read_text(errors="replace")
    traceback = f'File "{after.stage.env["PYTHONPATH"]}/lanes/' in console
    # While Lanes is being loaded, a Ctrl-C is Python's to handle.
    if "a bug in Lanes" in console or (traceback and (began or "KeyboardInterrupt" not in console)):
        yield "the console shows a crash"


def _outcomes(jobs: list[dict[str, str]]) -> dict[str, str]:
    return {job["id"]: job["outcome"] for job in jobs}


def _codes_of_signals(after: Aftermath) -> Iterator[int]:
    """A signal can also end the process after its reports are final."""
    for fault in after.landed & {*SIGNALS, "killed tree"}:
        number = signal.SIGKILL if fault == "killed tree" else signal.Signals[fault.split()[0]]
        yield from (-number, 128 + number)


def leaks(stage: Stage) -> Iterator[str]:
    """Everything that Lanes has written is searched. The job's own files in the checkout are not Lanes' to change."""
    forms = (SECRET.encode(), base64.b64encode(SECRET.encode())[:40])
    folders = (stage.root / ".lanes", stage.published, stage.tmp)
    for path in [stage.console, *(path for folder in folders for path in folder.rglob("*") if path.is_file())]:
        if any(form in data for data in _contents(path) for form in forms):
            yield str(path.relative_to(stage.base))


def _contents(path: Path) -> Iterator[bytes]:
    # This command is how GitHub learns what to hide.
    yield b"\n".join(line for line in path.read_bytes().split(b"\n") if not line.startswith(b"::add-mask::"))
    if path.suffix == ".zip" and "verdicts" not in path.parts:  # the cache compresses nothing
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())


def leftovers(stage: Stage) -> Iterator[str]:
    yield from (f"process {' '.join(argv)[:60]}" for argv in stage.processes().values())
    # TeamCity uploads from its folder after Lanes has ended, and then empties the build's TMPDIR itself.
    yield from (f"temporary {path.name}" for path in stage.tmp.iterdir() if not path.match("lanes-teamcity-*"))
    for path in [*stage.root.glob(".lanes/**/.*.part"), *stage.published.rglob(".*.part")]:
        if "verdicts" not in path.parts:  # the cache prunes a draft as it does an entry
            yield f"draft {path.relative_to(stage.base)}"
