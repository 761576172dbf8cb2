"""Checks the guarantees of Lanes after a disturbed run. Each check yields the violations that it finds.

The expected results come from the scenario and from the marker files that the jobs write, never from Lanes.
"""

import base64
import signal
import zipfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from faults.run_reports import GREEN, Reports
from faults.sample_project import CASES, SECRET, artifact, broken_tests, evidence
from faults.sample_suite import TESTS
from faults.scenario import SIGNALS, Job, Scenario
from faults.testbed import Testbed

_OUTCOMES = {
    "pass": ("passed", "cached"),
    "flaky": ("flaky",),
    "exit 1": ("failed",),
    "failed test": ("failed",),
    "truncated": ("error",),
    "stale": ("error",),
    "timeout": ("inconclusive",),
}


class Observations(Struct, kw_only=True):
    """What a round saw of one disturbed run."""

    testbed: Testbed
    scenario: Scenario
    code: int
    effective: set[str]  # The faults that took effect.
    markers: dict[str, list[str]]
    markers_before_fault: dict[str, list[str]]
    reports: Reports
    reported_late: bool  # `lanes teardown` wrote the reports, and it cannot know the run's exit code.

    def affected_by(self, *faults: str) -> bool:
        """Return whether one of these faults took effect."""
        return not self.effective.isdisjoint(faults)

    def earned_green(self, job: Job) -> bool:
        """Return whether the job really passed, according to its marker files."""
        if job.kind == "suite":
            return all(map(self.earned_pass, TESTS))
        proven = job.kind == "container" or (job.kind == "cached" and self.scenario.warm_cache)
        return job.passes and (proven or f"{job.kind}.end" in self.markers)

    def earned_pass(self, test: str) -> bool:
        """Return whether a test of the suite has passed in this run, or has passed before and is not broken since."""
        is_proven = self.scenario.warm_record and test not in broken_tests(self.scenario)
        return is_proven or f"{test}.passed" in self.markers


def false_greens(observed: Observations) -> Iterator[str]:
    """Yield each job, test, report or exit code that shows a pass which did not happen."""
    unearned = [job for job in observed.scenario.jobs if not observed.earned_green(job)]
    for job in observed.scenario.jobs:
        if observed.reports.jobs.get(job.id, {}).get("outcome") in GREEN:
            if job in unearned:
                yield f"{job.id} is green, and its ending was {job.ending!r}"
            yield from (f"{job.id} is green, but {loss}" for loss in lost_files(observed.reports, job))
    for name, green in {"the exit code": observed.code == 0, **observed.reports.verdicts()}.items():
        if green and unearned:
            yield f"{name} is green, and {unearned[0].id} did not pass"
    for _, name, passed in observed.reports.tests():
        if name in TESTS and passed:
            if not observed.earned_pass(name):
                yield f"{name} is green, and did not pass"
            elif f"{name}.passed" not in observed.markers and name not in observed.reports.reused_tests:
                yield f"{name} did not run, and is not marked as reused"


def lost_results(observed: Observations) -> Iterator[str]:
    """Yield each outcome, test or file that existed before the fault and is missing from the reports."""
    reports = observed.reports
    for job in observed.scenario.jobs if reports.result else ():
        # A cached job that loses its observer runs again without one. A suite's tests may fail with it.
        harmless = {"killed guardian"} if job.kind == "suite" else {"killed guardian", "killed observer"}
        if f"{job.kind}.finished" in observed.markers_before_fault or observed.effective <= harmless:
            if (outcome := reports.jobs[job.id]["outcome"]) not in _OUTCOMES[job.ending]:
                yield f"{job.id} had finished with {job.ending!r}, and is {outcome}"
            if reports.cases is not None and (lost := _cases_of(job) - _cases_in(reports, job)) > 0:
                yield f"junit.xml lacks {lost} tests of {job.id}"
        elif f"{job.kind}.start" not in observed.markers_before_fault or observed.affected_by("full disk"):
            continue
        if job.ending == "timeout" and f"{job.kind}.start" not in observed.markers:
            continue
        # When a slot is killed, the job's output that is still in the pipe is lost.
        log = f"{job.kind}.finished" in observed.markers_before_fault or not observed.affected_by(
            "killed slot", "killed tree"
        )
        yield from (f"{job.id}: {loss}" for loss in lost_files(reports, job, log))
        if not (observed.testbed.published / reports.result["id"] / f"jobs/main-{job.kind}.zip").exists():
            yield f"{job.id} is not published"
    if reports.cases is not None and not observed.affected_by("full disk"):
        # A worker that has begun a test has reported those before it.
        begun = (names for marker, names in observed.markers_before_fault.items() if marker.startswith("worker."))
        reported = {name for _, name, _ in reports.tests()}
        if lost_tests := [name for names in begun for name in names[:-1] if name not in reported]:
            yield f"junit.xml lacks tests that had finished: {', '.join(lost_tests)}"


def _cases_of(job: Job) -> int:
    """Return how many test cases the job writes."""
    if job.ending in ("stale", "truncated"):
        return 0
    return {"junit": CASES, "secret": CASES, "suite": len(TESTS)}.get(job.kind, 0)


def _cases_in(reports: Reports, job: Job) -> int:
    """Return how many of the job's test cases are in junit.xml."""
    return sum(job.kind in classname for classname, _, _ in reports.tests())


def lost_files(reports: Reports, job: Job, log: bool = True) -> Iterator[str]:
    """Yield a complaint if the job's artifact, or with `log` its log, is missing or lacks the expected line."""
    assert reports.folder
    for name in [f"artifacts/{artifact(job)}", *["output.log"] * log]:
        folder = reports.folder / reports.jobs[job.id]["dir"]
        path = folder / name
        if job.ending == "flaky" and reports.jobs[job.id]["outcome"] not in GREEN and not path.exists():
            path = folder / "attempts/1" / name  # it was stopped before its second attempt wrote anything
        if not path.exists() or evidence(job) not in path.read_text():
            yield f"its {name} is {'wrong' if path.exists() else 'missing'}"


def bad_reports(observed: Observations) -> Iterator[str]:
    """Yield each report that is missing, unreadable or at odds with another report or with the exit code."""
    reports, result = observed.reports, observed.reports.result
    yield from reports.unreadable
    began = bool(observed.markers or (reports.folder and (reports.folder / "jobs").exists()))
    if reports.absent and (
        observed.code == 0 or (began and (not observed.affected_by("full disk") or "result.json" in reports.absent))
    ):
        yield f"there is no {', '.join(reports.absent)}, with exit code {observed.code}"
    if len(set(reports.verdicts().values())) > 1:
        yield f"they disagree on whether the run is green: {reports.verdicts()}"
    if result:
        if observed.code not in (result["exit_code"], *_codes_of_signals(observed)) and not observed.reported_late:
            yield f"the exit code is {observed.code}, and {result['exit_code']} in result.json"
        if reports.page and _outcomes(reports.page["jobs"]) != _outcomes(result["jobs"]):
            yield "report.html and result.json have different outcomes"
        if reports.cases is not None and len(reports.tests()) != result["tests"]["total"]:
            yield f"junit.xml has {len(reports.tests())} tests, and result.json {result['tests']['total']}"
        published = Reports(observed.testbed.published / result["id"])
        yield from (f"published {each}" for each in published.unreadable)
        if published.absent and not observed.affected_by("full disk"):
            yield f"{', '.join(published.absent)} is not published"
        if published.verdicts().get("result.json") and not all(map(observed.earned_green, observed.scenario.jobs)):
            yield "the published result.json is green"
    console = observed.testbed.console.read_text(errors="replace")
    traceback = f'File "{observed.testbed.env["PYTHONPATH"]}/lanes/' in console
    # While Lanes is being loaded, a Ctrl-C is Python's to handle.
    if "a bug in Lanes" in console or (traceback and (began or "KeyboardInterrupt" not in console)):
        yield "the console shows a crash"


def _outcomes(jobs: list[dict[str, str]]) -> dict[str, str]:
    return {job["id"]: job["outcome"] for job in jobs}


def _codes_of_signals(observed: Observations) -> Iterator[int]:
    """Yield the exit codes that the injected signals can cause.

    They may differ from the code in result.json, because a signal can arrive after the reports are final.
    """
    for fault in observed.effective & {*SIGNALS, "killed tree"}:
        number = signal.SIGKILL if fault == "killed tree" else signal.Signals[fault.split()[0]]
        yield from (-number, 128 + number)


def leaks(testbed: Testbed) -> Iterator[str]:
    """Yield each file written by Lanes that holds the secret.

    The files that jobs write into the checkout are not searched, because Lanes does not change them.
    """
    forms = (SECRET.encode(), base64.b64encode(SECRET.encode())[:40])
    folders = (testbed.root / ".lanes", testbed.published, testbed.tmp)
    for path in [testbed.console, *(path for folder in folders for path in folder.rglob("*") if path.is_file())]:
        if any(form in data for data in _contents(path) for form in forms):
            yield str(path.relative_to(testbed.base))


def _contents(path: Path) -> Iterator[bytes]:
    """Yield the bytes of the file and, if it is a zip archive, of each of its members."""
    # An add-mask line must hold the secret, because it tells GitHub what to hide.
    yield b"\n".join(line for line in path.read_bytes().split(b"\n") if not line.startswith(b"::add-mask::"))
    if path.suffix == ".zip" and "verdicts" not in path.parts:  # Cache entries are not compressed.
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())


def leftovers(testbed: Testbed) -> Iterator[str]:
    """Yield each process, temporary folder and half-written file that the run has left behind."""
    yield from (f"process {' '.join(argv)[:60]}" for argv in testbed.processes().values())
    # TeamCity uploads from its folder after Lanes has ended, and then empties the build's TMPDIR itself.
    yield from (f"temporary {path.name}" for path in testbed.tmp.iterdir() if not path.match("lanes-teamcity-*"))
    for path in [*testbed.root.glob(".lanes/**/.*.part"), *testbed.published.rglob(".*.part")]:
        if "verdicts" not in path.parts:  # The cache prunes its own half-written entries.
            yield f"draft {path.relative_to(testbed.base)}"
