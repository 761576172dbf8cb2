"""Decides the outcome of an attempt from what its runner found, and ranks outcomes.

Runners and the engine only report findings. `run_outcome.py` combines the jobs' outcomes into the run's.
"""

from collections.abc import Iterable, Sequence
from enum import IntEnum, auto

from msgspec import Struct, field
from msgspec.structs import replace

from lanes.results import Audit, Case, Counts, HungTest, JobResult, Outcome
from lanes.text import count, without_full_stop

WORST_FIRST: tuple[Outcome, ...] = (
    "failed",
    "error",
    "inconclusive",
    "blocked",
    "cancelled",
    "flaky",
    "passed",
    "cached",
    "skipped",
)

_MAX_REASONS = 4


class FindingKind(IntEnum):
    """The kinds of finding. Where an attempt has several, the one that is listed first decides."""

    STOPPED = auto()  # The run was stopped.
    TEST_FAILED = auto()  # A test or an assertion failed.
    UNTRUSTWORTHY = auto()  # A fault, such as a missing program or a failed audit, leaves no verdict to trust.
    COMMAND_FAILED = auto()  # The command failed or crashed.
    CUT_SHORT = auto()  # The command timed out, or was killed from outside.
    NO_TESTS = auto()  # The runner found no test at all.
    MISSING_EVIDENCE = auto()  # A report or a result is missing, which any of the kinds above would explain.
    SKIPPED = auto()  # The job skipped itself.

    @property
    def outcome(self) -> Outcome:
        """The outcome of a job when a finding of this kind decides it."""
        return _OUTCOMES[self]


_OUTCOMES: dict[FindingKind, Outcome] = {
    FindingKind.STOPPED: "cancelled",
    FindingKind.TEST_FAILED: "failed",
    FindingKind.UNTRUSTWORTHY: "error",
    FindingKind.COMMAND_FAILED: "failed",
    FindingKind.CUT_SHORT: "inconclusive",
    FindingKind.NO_TESTS: "error",
    FindingKind.MISSING_EVIDENCE: "error",
    FindingKind.SKIPPED: "skipped",
}


class Finding(Struct, frozen=True):
    """One reason why an attempt is not a plain pass."""

    kind: FindingKind
    reason: str
    advice: str = ""  # It is shown only when findings of this kind decide the outcome.
    retry: bool = False  # Another attempt could clear it.
    shown_by_tests: bool = False  # A failed test case already records this finding, so reports need no extra case.


class AttemptReport(Struct, kw_only=True):
    """What a runner found in one attempt."""

    findings: list[Finding] = []
    tests: Counts = field(default_factory=Counts)
    failures: list[Case] = []
    flaky_tests: list[Case] = []
    hung_tests: list[HungTest] = []
    audit: Audit = field(default_factory=Audit)
    remark: str = ""  # The text to show as the reason if the attempt is `passed` or `flaky`.
    partial: bool = False  # Only some of the job's tests were asked for, as with a filter or a shard.
    earlier_failures: list[str] = []  # Why each earlier attempt did not pass.


class Verdict(Struct, frozen=True, kw_only=True):
    """The outcome of one attempt, with its reason."""

    outcome: Outcome
    reason: str = ""
    retry: bool = False  # Another attempt could turn it into a pass.
    explained_by_tests: bool = False  # The test cases account for the outcome, so `junit.xml` needs no extra case.


def decide_outcome(report: AttemptReport, min_tests: int | None = None) -> Verdict:
    """Return the verdict on one attempt.

    `min_tests` is None for a job that is not expected to have tests. With 0, the job is allowed to find none.
    """
    findings = list(report.findings)
    if min_tests == 0:
        findings = [finding for finding in findings if finding.kind != FindingKind.NO_TESTS]
    failed = report.tests.failed + report.tests.errors
    if failed and not any(finding.shown_by_tests for finding in findings):
        findings.append(tests_failed(failed))
    if not findings and min_tests and not report.partial and report.tests.executed < min_tests:
        findings.append(_too_few_tests(report.tests, min_tests))
    explained_by_tests = bool(report.tests.total) and all(finding.shown_by_tests for finding in findings)
    if not findings and (report.earlier_failures or report.tests.flaky):
        return Verdict(outcome="flaky", reason=_why_flaky(report), explained_by_tests=explained_by_tests)
    if not findings:
        return Verdict(outcome="passed", reason=report.remark, explained_by_tests=explained_by_tests)

    findings.sort(key=lambda finding: finding.kind)
    if findings[0].kind == FindingKind.STOPPED:
        return Verdict(outcome=findings[0].kind.outcome, reason=findings[0].reason)
    # A retry that cures the cause of missing evidence also brings that evidence.
    causes = [finding for finding in findings if finding.kind != FindingKind.MISSING_EVIDENCE] or findings
    return Verdict(
        outcome=findings[0].kind.outcome,
        reason=_join_reasons(findings),
        retry=all(finding.retry for finding in causes),
        explained_by_tests=explained_by_tests,
    )


def with_outcome(result: JobResult, kind: FindingKind, reason: str) -> JobResult:
    """Return a copy of the result with `reason`, and with the outcome that this kind of finding gives.

    This is for a job whose outcome does not come from an attempt, for example because its slot died.
    """
    return replace(result, outcome=kind.outcome, reason=reason)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    """Return the outcome that comes first in `WORST_FIRST`."""
    return min(outcomes, key=WORST_FIRST.index)


def tests_failed(number: int) -> Finding:
    """Return the finding that this many tests have failed."""
    return Finding(FindingKind.TEST_FAILED, f"{count(number, 'test')} failed", retry=True, shown_by_tests=True)


def findings_of(kind: FindingKind, reasons: Iterable[str]) -> list[Finding]:
    """Return one finding of this kind for each reason."""
    return [Finding(kind, reason) for reason in reasons]


def _why_flaky(report: AttemptReport) -> str:
    if report.remark:
        return report.remark
    if earlier := report.earlier_failures:
        return f"passed on attempt {len(earlier) + 1}; the first: {earlier[0]}"
    return f"{count(report.tests.flaky, 'test')} passed on a retry"


def _too_few_tests(tests: Counts, min_tests: int) -> Finding:
    left_out = []
    if skipped := tests.skipped - tests.expected_failures:
        left_out.append(f"{skipped:,} skipped")
    if tests.deselected:
        left_out.append(f"{tests.deselected:,} deselected")
    aside = f" ({', '.join(left_out)})" if left_out else ""
    if min_tests == 1:
        return Finding(
            FindingKind.MISSING_EVIDENCE, f"no test executed{aside}", advice="To allow that, set min_tests to 0."
        )
    reason = f"{count(tests.executed, 'test')} executed{aside}, and min_tests asks for {min_tests:,}"
    return Finding(FindingKind.MISSING_EVIDENCE, reason)


def _join_reasons(findings: Sequence[Finding]) -> str:
    """Return the first few distinct reasons as one text. The findings must be sorted by kind."""
    reasons = []
    for finding in findings:
        if finding.advice and finding.kind == findings[0].kind:
            reasons.append(f"{finding.reason}. {finding.advice}")
        else:
            reasons.append(finding.reason)
    shown = list(dict.fromkeys(reasons))[:_MAX_REASONS]
    leading = [without_full_stop(reason) for reason in shown[:-1]]
    return "; ".join([*leading, shown[-1]])
