"""Jobs with `assertions`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes.config.model.agent import Assertions
from lanes.engine.exit_status import judge_exit
from lanes.engine.job_context import JobContext
from lanes.engine.protocols import Launcher, ProcessSpec, Runner
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError, UsageError
from lanes.junit.gather import gather
from lanes.junit.writer import Summary, write_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, tests_failed
from lanes.results import Case, Outcome
from lanes.runners.junit_files import JUnitFiles
from lanes.trajectory.agents import recording
from lanes.trajectory.assertion_files import Assertion, AssertionFile, load_files
from lanes.trajectory.grade import Grade, Grader, conclusion, describe, grades_a_transcript, skip_reason
from lanes.trajectory.json_values import masked
from lanes.trajectory.live_options import LiveOptions, Order
from lanes.trajectory.transcripts.model import Transcript

# The kind of finding for assertions that have this outcome together.
_KINDS = {
    "failed": FindingKind.TEST_FAILED,
    "inconclusive": FindingKind.CUT_SHORT,
    "error": FindingKind.MISSING_EVIDENCE,
}


def runner_for(ctx: JobContext, launcher: Launcher | None) -> Runner:
    assert ctx.job.definition.assertions
    return AssertionsRunner(ctx.job.definition.assertions, launcher)


class AssertionsRunner:
    def __init__(self, settings: Assertions, launcher: Launcher | None) -> None:
        self._settings = settings
        self._launcher = launcher
        self._files: list[AssertionFile] = []

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        ctx, settings, job = supervisor.ctx, self._settings, supervisor.job.definition
        # A sandbox is not to hold the rules that grade it.
        base = ctx.paths.project if job.workspace == "sandbox" else supervisor.workspace.root
        try:
            options = LiveOptions.checked(base, settings.server, settings.fixture, settings.timeout)
            # Once, and before the agent runs: it could change them.
            self._files = self._files or load_files(settings.path, base)
        except UsageError as error:
            raise JobError(str(error)) from None
        live = self._live_assertions(supervisor)
        recording.set_aside(supervisor)
        evidence = JUnitFiles(supervisor)
        transcript, run = self._transcript(supervisor, base)
        if run and run.kind == FindingKind.STOPPED:
            return AttemptReport(findings=[run])
        reports = evidence.files() if self._launcher else {}  # an agent may well see tests fail on its way
        grades, checks = _check_live(supervisor, live, options) if live else ({}, None)
        grader = Grader(
            base=base,
            environ=supervisor.env,
            fixture=options.fixture,
            transcript=_usable(transcript, run),
            live=lambda assertion: grades[id(assertion)],
            mask=lambda text: masked(ctx.output.masker, text),
        )
        return _report(ctx, list(grader.cases(self._files)), reports, run or checks)

    def _live_assertions(self, supervisor: Supervisor) -> list[Assertion]:
        assertions = (file.assertion for file in self._files if file.assertion)
        live = [each for each in assertions if each.block and not skip_reason(each, supervisor.env)]
        if live and supervisor.job.definition.container:
            raise JobError(
                "live checks cannot run in a job's container, which has no Lanes in it. "
                "Give their 'server' a 'docker' image, or make the server one of the job's 'services'."
            )
        return live

    def _transcript(self, supervisor: Supervisor, base: Path) -> tuple[Transcript | str | None, Finding | None]:
        path, runs = self._settings.transcript, bool(self._launcher or supervisor.job.definition.agent)
        if not runs and path is None:
            return None, None
        if not grades_a_transcript(self._files, supervisor.env):
            raise JobError("nothing would check its transcript: no assertion file that runs has 'trajectory' rules.")
        if not runs:
            assert path is not None
            with supervisor.cancellation.interruptible(supervisor.job.definition.timeout):
                return recording.keep(supervisor, path, base / path), None
        if broken := [file.problem for file in self._files if file.problem]:
            raise JobError(broken[0])  # before the agent, which costs money
        return recording.record(supervisor, self._launcher, path)


def _usable(transcript: Transcript | str | None, run: Finding | None) -> Transcript | Grade | None:
    """Or the grade that all rules get in its place."""
    if run and run.kind == FindingKind.UNTRUSTWORTHY:
        return Grade("error", run.reason)
    if isinstance(transcript, str):
        return Grade("inconclusive" if run and run.kind == FindingKind.CUT_SHORT else "error", transcript)
    return transcript


def _check_live(
    supervisor: Supervisor, live: list[Assertion], options: LiveOptions
) -> tuple[dict[int, Grade], Finding | None]:
    """Each one's grade, by its identity; and how the process that checks them ended."""
    ctx = supervisor.ctx
    order, answers = (ctx.paths.scratch / f"live-{supervisor.attempt}.{ending}" for ending in ("json", "ndjson"))
    order.write_bytes(msgspec.json.encode(Order(live, options)))
    worker = [sys.executable, "-P", "-m", "lanes.trajectory.mcp.check_process", str(order)]
    [exit] = supervisor.execute(ProcessSpec(command=worker, stdout=answers))
    ending = judge_exit(exit, ctx.job.definition.timeout)
    if ending and ending.kind == FindingKind.COMMAND_FAILED:
        ending = Finding(FindingKind.UNTRUSTWORTHY, f"the live checks broke off: {ending.reason}")
    cut_short = ending and ending.kind in (FindingKind.CUT_SHORT, FindingKind.STOPPED)
    cause = ending.reason if ending else "unreadable"
    missing = Grade("inconclusive" if cut_short else "error", f"it has no result: {cause}")
    grades = {id(assertion): missing for assertion in live}
    for assertion, line in zip(live, answers.read_bytes().splitlines(), strict=False):
        with suppress(ValueError):
            grades[id(assertion)] = msgspec.json.decode(line, type=Grade)
    return grades, ending


def _report(
    ctx: JobContext, graded: Sequence[tuple[Case, Outcome]], reports: dict[str, Path], run: Finding | None
) -> AttemptReport:
    """`reports` are the JUnit files that the job's command wrote."""
    ctx.output.log.write("".join(f"{describe(case, outcome)}\n" for case, outcome in graded).encode())
    cases, outcomes = [case for case, _ in graded], [outcome for _, outcome in graded]
    summary = _write_junit(ctx, cases, reports)
    findings = summary.findings()
    if run:
        findings.append(msgspec.structs.replace(run, reason=ctx.output.masker.clean(run.reason)))
    red_assertions = sum(case.status in ("failed", "error") for case in cases)
    if red_tests := summary.counts.failed + summary.counts.errors - red_assertions:
        findings.append(tests_failed(red_tests))
    outcome, reason = conclusion(outcomes)
    if outcome != "passed":
        findings.append(Finding(_KINDS[outcome], reason, retry=True, shown_by_tests=outcome in outcomes))
    return AttemptReport(findings=findings, tests=summary.counts, failures=summary.failures)


def _write_junit(ctx: JobContext, cases: list[Case], reports: dict[str, Path]) -> Summary:
    graded = ctx.paths.scratch / "assertions.xml"
    write_cases(cases, graded, job="", label="")
    return gather(
        {"its assertions": graded} | reports,
        ctx.paths.folder / "junit.xml",
        job=ctx.job.id,
        label=ctx.job.label,
        mask=ctx.output.masker.mask_text if reports else None,  # the cases are masked already
        failed_before=sorted(ctx.paths.folder.glob("attempts/*/junit.xml")),
    )
