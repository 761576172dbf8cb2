"""Grades assertion files, turns the grades into test cases, and describes them for the terminal."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

from msgspec import Struct

from lanes.errors import LanesError
from lanes.outcome import WORST_FIRST, worst
from lanes.results import Case, Outcome, RuleResult
from lanes.text import count
from lanes.trajectory.assertion_files import Assertion, AssertionFile
from lanes.trajectory.display_text import escape_controls, shorten
from lanes.trajectory.rules.check_rules import check_rule
from lanes.trajectory.rules.describe_rule import describe_rules
from lanes.trajectory.rules.observed_calls import RuleFinding, format_calls
from lanes.trajectory.transcripts.model import Transcript

CLASSNAME = "assertions"  # The `classname` of every assertion's test case in JUnit XML.

_MAX_RULE_MESSAGE_LENGTH = 1_000
_LABELS = {"passed": "PASS", "skipped": "SKIP", "failed": "FAIL", "error": "ERROR", "inconclusive": "UNDECIDED"}


class Grade(Struct, frozen=True):
    """The result of checking one assertion file."""

    outcome: Literal["passed", "skipped", "failed", "error", "inconclusive"]
    message: str = ""
    details: str = ""
    seconds: float | None = None  # This is set if another process ran the check and timed it.
    findings_by_rule: list[list[RuleFinding]] = []  # This is set if trajectory rules were checked.


class GradedFile(Struct, frozen=True):
    """What reports show of one assertion file, or of a judge. Its text is masked."""

    case: Case
    outcome: Outcome  # A test case cannot be inconclusive, so such a case has the status `error`.
    rules: list[RuleResult] = []


class Grader(Struct, frozen=True, kw_only=True):
    """Grades assertion files. It checks trajectory rules itself, and calls `live` for a check of an MCP server."""

    base: Path  # Relative `audit_log` paths start here.
    environ: Mapping[str, str]
    fixture: str | None
    transcript: Transcript | None  # Rules are checked against this or, if None, each file's `trace` or `audit_log`.
    # This is set if the job's transcript is unusable. Each file with trajectory rules then gets this grade unchecked.
    unusable_transcript_grade: Grade | None = None
    live: Callable[[Assertion], Grade]  # This returns the grade of a live check.
    mask: Callable[[str], str]
    lists_rules: bool = False  # Each `GradedFile` also has the result of each rule.
    turn: int | None = None  # This is set if `transcript` is one turn of a conversation.

    def cases(self, files: Sequence[AssertionFile]) -> Iterator[GradedFile]:
        """Grade each file."""
        name_counts = Counter(file.assertion.name for file in files if file.assertion)
        for file in files:
            started = time.monotonic()
            grade = self._grade(file)
            name = _case_name(file, name_counts)
            if self.turn:
                name = f"turn {self.turn}: {name}"
            case = self.case_for(grade, name, file.name, grade.seconds or time.monotonic() - started)
            rules = []
            if self.lists_rules and file.assertion:
                rules = list(self._rule_results(case.name, file.assertion, grade))
            yield GradedFile(case, grade.outcome, rules)

    def case_for(self, grade: Grade, name: str, file_name: str, seconds: float) -> Case:
        """Return the test case that shows a grade."""
        details = self._sanitize(grade.details)
        passed = grade.outcome == "passed"
        return Case(
            classname=CLASSNAME,
            name=self._sanitize(name),
            status="error" if grade.outcome == "inconclusive" else grade.outcome,
            seconds=seconds,
            message=self._sanitize(grade.message),
            details="" if passed else details,
            output=details if passed else "",
            file=self._sanitize(file_name),
        )

    def _rule_results(self, case_name: str, assertion: Assertion, grade: Grade) -> Iterator[RuleResult]:
        """Yield the result of each trajectory rule. If the rules were not checked, each has the file's grade."""
        if grade.outcome == "skipped":
            return
        first_number = self.transcript.calls.first_number if self.transcript else 1
        for index, description in enumerate(describe_rules(assertion.trajectory)):
            outcome, message, findings = grade.outcome, grade.message, []
            if grade.findings_by_rule:
                findings = _worst_first(grade.findings_by_rule[index])
                outcome = findings[0].kind if findings else "passed"
                message = "\n".join(finding.text for finding in findings)
            yield RuleResult(
                assertion=case_name,
                rule=self._sanitize(description),
                outcome=outcome,
                message=shorten(self._sanitize(message), _MAX_RULE_MESSAGE_LENGTH),
                turn=self.turn,
                calls=sorted({finding.call + first_number for finding in findings if finding.call is not None}),
            )

    def _sanitize(self, text: str) -> str:
        """Mask secrets, then escape control characters. In the other order, masking would miss an escaped secret."""
        if not text:
            return ""
        return escape_controls(self.mask(text))

    def _grade(self, file: AssertionFile) -> Grade:
        assertion = file.assertion
        if assertion is None:
            return Grade("error", file.problem)
        if reason := assertion.skip_reason(self.environ):
            return Grade("skipped", reason)
        try:
            if not assertion.trajectory:
                return self.live(assertion)
            if self.unusable_transcript_grade is not None:
                return self.unusable_transcript_grade
            return _grade_rules(assertion, self.transcript or self._transcript_from(assertion))
        except LanesError as error:
            return Grade("error", str(error))
        except RecursionError:
            return Grade("error", "a call's arguments are nested too deeply to compare.")

    def _transcript_from(self, assertion: Assertion) -> Transcript:
        """Return the calls that the assertion file itself supplies, in its `audit_log` or its `trace`."""
        if log := assertion.audit_log:
            from lanes.trajectory.transcripts.read_transcript import read_transcript

            if "{{fixture}}" in log and self.fixture is None:
                raise LanesError("its 'audit_log' uses {{fixture}}, but no fixture folder was given.")
            return read_transcript(self.base / log.replace("{{fixture}}", self.fixture or ""), name=log)
        if not assertion.trace:
            raise LanesError(
                "there are no calls to check. Give a transcript, or give the file a 'trace' or an 'audit_log'."
            )
        transcript = Transcript(format="trace", outcome="success")
        for entry in assertion.trace:
            transcript.calls.add(entry.tool, entry.args, entry.status)
        return transcript


def combine_outcomes(outcomes: Sequence[Outcome]) -> tuple[Outcome, str]:
    """Return the worst outcome of the assertion files, with a reason such as "2 assertions failed".

    If some passed and the rest were skipped, the result is `("passed", "")`. If all were skipped, it is an error.
    """
    phrases: dict[Outcome, str] = {"failed": "failed", "error": "could not be checked", "inconclusive": "undecided"}
    reasons: dict[Outcome, str] = {}
    for outcome, phrase in phrases.items():
        if outcome in outcomes:
            reasons[outcome] = f"{count(outcomes.count(outcome), 'assertion')} {phrase}"
    if reasons:
        return worst(reasons), ", ".join(reasons.values())
    if "passed" in outcomes:
        return "passed", ""
    return "error", "every assertion was skipped, so nothing was checked"


def format_case(case: Case, outcome: Outcome) -> str:
    """Return one assertion's result for the terminal: a heading line, then its message and details, indented."""
    heading = f"{_LABELS[outcome]:<5} {case.name}"
    if outcome != "passed" and case.file not in case.name:
        heading += f"  ({case.file})"
    body = "\n".join(text for text in (case.message, case.details, case.output) if text)
    return "\n      ".join([heading, *body.splitlines()])


def format_totals(outcomes: Sequence[Outcome]) -> str:
    """Return how many assertions had each outcome, as in "3 passed, 1 failed"."""
    words = {"error": "in error", "inconclusive": "undecided"}
    return ", ".join(f"{number:,} {words.get(outcome, outcome)}" for outcome, number in Counter(outcomes).items())


def _case_name(file: AssertionFile, name_counts: Counter[str]) -> str:
    """Return the assertion's name, or the file's path if it has none. A name that is not unique gets the path added."""
    if file.assertion is None or not file.assertion.name:
        return file.name
    if name_counts[file.assertion.name] > 1:
        return f"{file.assertion.name} ({file.name})"
    return file.assertion.name


def _grade_rules(assertion: Assertion, transcript: Transcript) -> Grade:
    """Check the assertion's trajectory rules. The most severe finding gives the grade its outcome and message."""
    if transcript.server_failure:
        return Grade("error", f"{transcript.server_failure}.", format_calls(transcript, set()))
    findings_by_rule = [
        check_rule(rule, transcript, assertion.servers, assertion.tool_kinds) for rule in assertion.trajectory
    ]
    findings = _worst_first(chain.from_iterable(findings_by_rule))
    if not findings:
        return Grade("passed")
    marked_calls = {finding.call for finding in findings if finding.call is not None}
    details = [finding.text for finding in findings[1:]]
    details.append(format_calls(transcript, marked_calls))
    return Grade(findings[0].kind, findings[0].text, "\n".join(details), findings_by_rule=findings_by_rule)


def _worst_first(findings: Iterable[RuleFinding]) -> list[RuleFinding]:
    return sorted(findings, key=lambda finding: WORST_FIRST.index(finding.kind))
