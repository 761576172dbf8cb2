"""Turns assertion files into test cases."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from lanes.errors import LanesError
from lanes.outcome import worst
from lanes.results import Case, Outcome
from lanes.text import count
from lanes.trajectory.assertion_files import Assertion, AssertionFile
from lanes.trajectory.json_values import harmless
from lanes.trajectory.rules.check_rules import check
from lanes.trajectory.rules.observed_calls import sequence
from lanes.trajectory.transcripts.model import Transcript

CLASSNAME = "assertions"

_LABELS = {"passed": "PASS", "skipped": "SKIP", "failed": "FAIL", "error": "ERROR", "inconclusive": "UNDECIDED"}


class Grade(Struct, frozen=True):
    outcome: Literal["passed", "skipped", "failed", "error", "inconclusive"]
    message: str = ""
    details: str = ""
    seconds: float | None = None  # where another process took them


class Grader(Struct, frozen=True, kw_only=True):
    base: Path  # of relative `audit_log` paths
    environ: Mapping[str, str]
    fixture: str | None
    transcript: Transcript | Grade | None  # replaces each file's own calls; a grade stands for one that is unreadable
    live: Callable[[Assertion], Grade]
    mask: Callable[[str], str]

    def cases(self, files: Sequence[AssertionFile]) -> Iterator[tuple[Case, Outcome]]:
        titles = Counter(file.assertion.name for file in files if file.assertion)
        for file in files:
            started = time.monotonic()
            grade = self._grade(file)
            title = file.assertion.name if file.assertion else ""
            name = file.name if not title else title if titles[title] == 1 else f"{title} ({file.name})"
            case = Case(
                classname=CLASSNAME,
                name=self._shown(name),
                status="error" if grade.outcome == "inconclusive" else grade.outcome,
                seconds=grade.seconds or time.monotonic() - started,
                message=self._shown(grade.message),
                details="" if grade.outcome == "passed" else self._shown(grade.details),
                output=self._shown(grade.details) if grade.outcome == "passed" else "",
                file=self._shown(file.name),
            )
            yield case, grade.outcome

    def _shown(self, text: str) -> str:
        return text and harmless(self.mask(text))

    def _grade(self, file: AssertionFile) -> Grade:
        assertion = file.assertion
        if assertion is None:
            return Grade("error", file.problem)
        if reason := skip_reason(assertion, self.environ):
            return Grade("skipped", reason)
        try:
            if not assertion.trajectory:
                return self.live(assertion)
            transcript = self.transcript or self._own_transcript(assertion)
            return transcript if isinstance(transcript, Grade) else _grade_rules(assertion, transcript)
        except LanesError as error:
            return Grade("error", str(error))
        except RecursionError:
            return Grade("error", "a call's arguments are nested too deeply to compare.")

    def _own_transcript(self, assertion: Assertion) -> Transcript:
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


def skip_reason(assertion: Assertion, environ: Mapping[str, str]) -> str:
    if assertion.skip:
        return "it has 'skip: true'"
    variable = assertion.skip_unless_env
    return f"{variable} is not set" if variable and not environ.get(variable) else ""


def grades_a_transcript(files: Sequence[AssertionFile], environ: Mapping[str, str]) -> bool:
    assertions = (file.assertion for file in files)
    return any(each is None or (each.trajectory and not skip_reason(each, environ)) for each in assertions)


def conclusion(outcomes: Sequence[Outcome]) -> tuple[Outcome, str]:
    """Of all files together, with the reason where it is no pass."""
    phrases: dict[Outcome, str] = {"failed": "failed", "error": "could not be checked", "inconclusive": "undecided"}
    found = {outcome: number for outcome in phrases if (number := outcomes.count(outcome))}
    if found:
        reason = ", ".join(f"{count(number, 'assertion')} {phrases[outcome]}" for outcome, number in found.items())
        return worst(found), reason
    return ("passed", "") if "passed" in outcomes else ("error", "every assertion was skipped, so nothing was checked")


def describe(case: Case, outcome: Outcome) -> str:
    place = "" if outcome == "passed" or case.file in case.name else f"  ({case.file})"
    lines = "\n".join(filter(None, [case.message, case.details, case.output])).splitlines()
    return "\n      ".join([f"{_LABELS[outcome]:<5} {case.name}{place}", *lines])


def tally(outcomes: Sequence[Outcome]) -> str:
    words = {"error": "in error", "inconclusive": "undecided"}
    return ", ".join(f"{number:,} {words.get(outcome, outcome)}" for outcome, number in Counter(outcomes).items())


def _grade_rules(assertion: Assertion, transcript: Transcript) -> Grade:
    if transcript.server_failure:
        return Grade("error", f"{transcript.server_failure}.", sequence(transcript, set()))
    findings = [finding for rule in assertion.trajectory for finding in check(rule, transcript, assertion.servers)]
    if not findings:
        return Grade("passed")
    findings.sort(key=lambda finding: ("failed", "error", "inconclusive").index(finding.kind))
    calls = sequence(transcript, {finding.call for finding in findings if finding.call is not None})
    return Grade(findings[0].kind, findings[0].text, "\n".join([*(finding.text for finding in findings[1:]), calls]))
