"""Runs a graded job: gets its transcript, runs its live checks, and reports each file and the judge as a test."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from lanes.engine.executor_protocol import ProcessSpec
from lanes.engine.exit_status import judge_exit
from lanes.engine.protocols import Launcher
from lanes.engine.supervisor import Supervisor
from lanes.errors import JobError, UsageError
from lanes.junit.gather import gather
from lanes.junit.writer import Summary, write_cases
from lanes.outcome import AttemptReport, Finding, FindingKind, tests_failed
from lanes.results import Case
from lanes.runners.junit_files import JUnitFiles
from lanes.trajectory.agents.transcript_files import (
    TEXT_FILE,
    archive_previous_transcript,
    import_transcript,
    keep_marked_calls,
)
from lanes.trajectory.agents.usage import add_usage
from lanes.trajectory.assertion_files import Assertion, live_assertions
from lanes.trajectory.display_text import mask_shortened, shorten
from lanes.trajectory.grade import Grade, GradedFile, Grader, combine_outcomes, format_case
from lanes.trajectory.job_assertions import JobAssertions
from lanes.trajectory.live_options import LiveCheckBatch, LiveOptions
from lanes.trajectory.transcripts.model import Transcript
from lanes.trajectory.transcripts.render_text import format_summary

# The kind of finding for each combined outcome of a job's assertions.
_FINDING_KINDS = {
    "failed": FindingKind.TEST_FAILED,
    "inconclusive": FindingKind.CUT_SHORT,
    "error": FindingKind.MISSING_EVIDENCE,
}


class AssertionsRunner:
    """The runner of a job that has `assertions` or a `judge`. `launcher` starts the job's `run`, if it has one."""

    def __init__(self, launcher: Launcher | None) -> None:
        self._launcher = launcher
        self._assertions: JobAssertions | None = None

    def attempt(self, supervisor: Supervisor) -> AttemptReport:
        """Run the job's agent or command, if any, then grade every assertion file and ask the judge."""
        job = supervisor.job.definition
        settings = job.assertions
        # The assertion files stay outside a sandbox, so that the agent cannot read the rules that grade it.
        base = supervisor.paths.project if job.workspace == "sandbox" else supervisor.workspace.root
        try:
            if settings:
                options = LiveOptions.parse(base, settings.server, settings.fixture, settings.timeout)
            else:
                options = LiveOptions.parse(base, None, None, None)
            # The files are loaded once, before the first attempt, because the agent could change them.
            self._assertions = self._assertions or JobAssertions(job, base)
            live = live_assertions(self._assertions.whole, supervisor.env)
            if live:
                _require_live_check_support(supervisor)
        except UsageError as error:
            raise JobError(str(error)) from None

        archive_previous_transcript(supervisor)
        junit_files = JUnitFiles(supervisor)
        judge = None
        if job.judge:
            from lanes.trajectory.judge.model_judge import ModelJudge

            judge = ModelJudge(supervisor)
        transcript, run_finding = self._get_transcript(supervisor, base, self._assertions)
        if isinstance(transcript, Transcript):
            supervisor.output.log.say(f"the transcript is in {TEXT_FILE}: {format_summary(transcript)}")
            add_usage(supervisor.output.result, transcript)
        if run_finding and run_finding.kind == FindingKind.STOPPED:
            return AttemptReport(findings=[run_finding])
        # An agent's JUnit files do not count, because it is normal for tests to fail while an agent works.
        command_reports = junit_files.files() if self._launcher else {}
        live_grades, live_finding = _run_live_checks(supervisor, live, options)
        grader = Grader(
            base=base,
            environ=supervisor.env,
            fixture=options.fixture,
            transcript=None if isinstance(transcript, str) else transcript,
            unusable_transcript_grade=_grade_if_unusable(transcript, run_finding),
            live=lambda assertion: live_grades[id(assertion)],
            mask=partial(mask_shortened, supervisor.output.masker),
            lists_rules=transcript is not None,
        )
        graded = list(self._assertions.grade(grader))
        if judge:
            graded.append(judge.grade(grader, run_finding))
        if isinstance(transcript, Transcript):
            keep_marked_calls(supervisor, transcript, [rule for file in graded for rule in file.rules])
        return _report(supervisor, graded, command_reports, run_finding or live_finding)

    def _get_transcript(
        self, supervisor: Supervisor, base: Path, assertions: JobAssertions
    ) -> tuple[Transcript | str | None, Finding | None]:
        """Record or load the job's transcript. Return it, and what went wrong with the command that produced it.

        The transcript is None if the job has none by design. It is a string, the reason, if it could not be read.
        """
        job = supervisor.job.definition
        path = job.assertions.transcript if job.assertions else None
        has_command = bool(self._launcher or job.agent)
        if not has_command and path is None:
            return None, None
        assertions.require_a_check_of_the_transcript(supervisor.env)
        if not has_command:
            assert path is not None
            with supervisor.cancellation.interruptible(job.timeout):
                return import_transcript(supervisor, path, base / path), None
        assertions.require_valid_files()
        from lanes.trajectory.agents.recording import Recorder

        if self._launcher:
            return Recorder(supervisor).record_command(self._launcher, path)
        return Recorder(supervisor).record_agent(base)


def _require_live_check_support(supervisor: Supervisor) -> None:
    """Raise an error if the job runs in a container or the `mcp` extra is missing. Live checks cannot run then."""
    from lanes.extras import require_extra

    if not supervisor.executor.sees_host_files:
        raise JobError(
            "live checks cannot run in a job's container, which has no Lanes in it. "
            "Give their 'server' a 'docker' image, or make the server one of the job's 'services'."
        )
    require_extra("mcp", "live checks")


def _grade_if_unusable(transcript: Transcript | str | None, run_finding: Finding | None) -> Grade | None:
    """Return the grade for all trajectory rules if the transcript is unreadable or untrustworthy, or else None.

    A `transcript` that is a string says why no transcript could be read.
    """
    if run_finding and run_finding.kind == FindingKind.UNTRUSTWORTHY:
        return Grade("error", run_finding.reason)
    if not isinstance(transcript, str):
        return None
    if run_finding and run_finding.kind == FindingKind.CUT_SHORT:
        return Grade("inconclusive", transcript)
    return Grade("error", transcript)


def _run_live_checks(
    supervisor: Supervisor, assertions: list[Assertion], options: LiveOptions
) -> tuple[dict[int, Grade], Finding | None]:
    """Run the checks of live MCP servers in a subprocess.

    Return each check's grade, keyed by `id(assertion)`, and a finding if the subprocess itself failed or was stopped.
    """
    if not assertions:
        return {}, None
    batch_file = supervisor.paths.scratch / f"live-{supervisor.attempt}.json"
    grades_file = batch_file.with_suffix(".ndjson")
    batch_file.write_bytes(msgspec.json.encode(LiveCheckBatch(assertions, options)))
    command = [sys.executable, "-P", "-m", "lanes.trajectory.mcp.check_process", str(batch_file)]
    [exit_status] = supervisor.execute(ProcessSpec(command=command, stdout=grades_file))
    finding = judge_exit(exit_status, supervisor.job.definition.timeout)
    if finding and finding.kind == FindingKind.COMMAND_FAILED:
        finding = Finding(FindingKind.UNTRUSTWORTHY, f"the live checks broke off: {finding.reason}")
    grades = dict.fromkeys(map(id, assertions), _grade_without_result(finding))
    for assertion, line in zip(assertions, grades_file.read_bytes().splitlines(), strict=False):
        with suppress(ValueError):
            grades[id(assertion)] = msgspec.json.decode(line, type=Grade)
    return grades, finding


def _grade_without_result(finding: Finding | None) -> Grade:
    """Return the grade of a live check for which the subprocess printed none. `finding` says how it ended."""
    if finding is None:
        return Grade("error", "it has no result: unreadable")
    message = f"it has no result: {finding.reason}"
    if finding.kind in (FindingKind.CUT_SHORT, FindingKind.STOPPED):
        return Grade("inconclusive", message)
    return Grade("error", message)


def _report(
    supervisor: Supervisor,
    graded: Sequence[GradedFile],
    command_reports: dict[str, Path],
    process_finding: Finding | None,
) -> AttemptReport:
    """Write the grades to the job's log and its JUnit file, and return the attempt's report.

    `command_reports` are the JUnit files that the job's command wrote. Their tests count too.
    """
    output = supervisor.output
    output.log.write("".join(f"{format_case(file.case, file.outcome)}\n" for file in graded).encode())
    output.result.rules = [rule for file in graded for rule in file.rules]
    cases = [file.case for file in graded]
    outcomes = [file.outcome for file in graded]
    summary = _write_junit(supervisor, cases, command_reports)
    findings = summary.findings()
    if process_finding:
        findings.append(process_finding)
    failed_assertions = sum(case.status in ("failed", "error") for case in cases)
    failed_command_tests = summary.counts.failed + summary.counts.errors - failed_assertions
    if failed_command_tests:
        findings.append(tests_failed(failed_command_tests))
    outcome, reason = combine_outcomes(outcomes)
    if outcome != "passed":
        if graded[-1].outcome == outcome and supervisor.job.definition.judge:
            reason += f". The judge: {shorten(graded[-1].case.message, 200)}"
        findings.append(Finding(_FINDING_KINDS[outcome], reason, retry=True, shown_by_tests=outcome in outcomes))
    return AttemptReport(
        findings=findings, tests=summary.counts, failures=summary.failures, flaky_tests=summary.flaky_tests
    )


def _write_junit(supervisor: Supervisor, cases: list[Case], command_reports: dict[str, Path]) -> Summary:
    """Combine the assertions' test cases and the command's reports into the job's `junit.xml`."""
    paths = supervisor.paths
    assertions_report = paths.scratch / "assertions.xml"
    write_cases(cases, assertions_report, job="", label="")
    return gather(
        {"its assertions": assertions_report} | command_reports,
        paths.folder / "junit.xml",
        job=supervisor.job.id,
        label=supervisor.job.label,
        mask=supervisor.output.masker.mask_text if command_reports else None,  # The grader has masked `cases`.
        failed_before=sorted(paths.folder.glob("attempts/*/junit.xml")),
    )
