import itertools

import pytest

from lanes.outcome import AttemptReport, Finding, FindingKind, decide_outcome, worst
from lanes.results import GREEN, Counts

STOPPED = Finding(FindingKind.STOPPED, "stopped")
NO_PROGRAM = Finding(FindingKind.UNTRUSTWORTHY, "no program")
BAD_EXIT = Finding(FindingKind.COMMAND_FAILED, "exit code 1", retry=True)
TIMED_OUT = Finding(FindingKind.CUT_SHORT, "timed out", retry=True)
NONE_FOUND = Finding(FindingKind.NO_TESTS, "none collected")
NO_REPORT = Finding(FindingKind.MISSING_EVIDENCE, "no report", advice="Write one.")
SKIPPED = Finding(FindingKind.SKIPPED, "skipped itself")


def counts(passed=0, failed=0, errors=0, skipped=0, **others):
    total = passed + failed + errors + skipped
    return Counts(total=total, passed=passed, failed=failed, errors=errors, skipped=skipped, **others)


NO_TEST = "no test executed{}. To allow that, set min_tests to 0."

# The findings, the tests and min_tests; then the outcome, its reason, and whether a retry could clear it.
TABLE = [
    ([], counts(), None, "passed", "", False),
    ([], counts(passed=1), 1, "passed", "", False),
    ([], counts(passed=1, failed=1), 1, "failed", "1 test failed", True),
    ([], counts(errors=2), 0, "failed", "2 tests failed", True),
    ([], counts(), 1, "error", NO_TEST.format(""), False),
    ([], counts(skipped=3, deselected=2), 1, "error", NO_TEST.format(" (3 skipped, 2 deselected)"), False),
    ([], counts(skipped=3), 0, "passed", "", False),
    ([], counts(skipped=3, expected_failures=1), 1, "passed", "", False),
    ([], counts(passed=2, skipped=1), 3, "error", "2 tests executed (1 skipped), and min_tests asks for 3", False),
    ([], counts(passed=2, flaky=1), 1, "flaky", "1 test passed on a retry", False),
    ([BAD_EXIT], counts(passed=2, flaky=1), 1, "failed", "exit code 1", True),
    ([], counts(passed=3), 3, "passed", "", False),
    ([NONE_FOUND], counts(), 1, "error", "none collected", False),
    ([NONE_FOUND], counts(), 0, "passed", "", False),
    ([NONE_FOUND, BAD_EXIT], counts(), 0, "failed", "exit code 1", True),
    ([BAD_EXIT], counts(passed=1), 1, "failed", "exit code 1", True),
    ([BAD_EXIT, NO_REPORT], counts(), 1, "failed", "exit code 1; no report", True),
    ([BAD_EXIT, NO_PROGRAM], counts(), None, "error", "no program; exit code 1", False),
    ([BAD_EXIT, TIMED_OUT], counts(), None, "failed", "exit code 1; timed out", True),
    ([NO_PROGRAM], counts(failed=1), 1, "failed", "1 test failed; no program", False),
    ([NO_REPORT], counts(passed=1), 1, "error", "no report. Write one.", False),
    ([TIMED_OUT, NO_REPORT], counts(passed=1), 5, "inconclusive", "timed out; no report", True),
    ([TIMED_OUT], counts(failed=1), 1, "failed", "1 test failed; timed out", True),
    ([STOPPED, NO_PROGRAM], counts(failed=1), 1, "cancelled", "stopped", False),
    ([SKIPPED], counts(), 1, "skipped", "skipped itself", False),
    ([SKIPPED], counts(failed=1), 1, "failed", "1 test failed; skipped itself", False),
    ([SKIPPED, NO_REPORT], counts(passed=1), 1, "error", "no report. Write one; skipped itself", False),
]


@pytest.mark.parametrize(("findings", "tests", "min_tests", "outcome", "reason", "retry"), TABLE)
def test_the_findings_decide_the_outcome_in_any_order(findings, tests, min_tests, outcome, reason, retry):
    for ordered in itertools.permutations(findings):
        verdict = decide_outcome(AttemptReport(findings=list(ordered), tests=tests), min_tests)
        assert (verdict.outcome, verdict.reason, verdict.retry) == (outcome, reason, retry)


def test_no_further_finding_turns_red_into_green():
    every = [STOPPED, NO_PROGRAM, BAD_EXIT, TIMED_OUT, NONE_FOUND, NO_REPORT, SKIPPED]
    for size in range(len(every) + 1):
        for findings in itertools.combinations(every, size):
            for tests in (counts(passed=1), counts(passed=1, failed=1)):
                is_green = decide_outcome(AttemptReport(findings=list(findings), tests=tests), 1).outcome in GREEN
                assert is_green == (not tests.failed and set(findings) <= {SKIPPED})


def test_a_pass_after_a_failed_attempt_is_flaky():
    verdict = decide_outcome(AttemptReport(earlier_failures=["timed out", "exit code 1"]))
    assert (verdict.outcome, verdict.reason) == ("flaky", "passed on attempt 3; the first: timed out")
    assert decide_outcome(AttemptReport(tests=counts(skipped=1), earlier_failures=["timed out"]), 1).outcome == "error"


def test_min_tests_is_not_applied_to_a_part_of_a_job():
    assert decide_outcome(AttemptReport(tests=counts(skipped=1), partial=True), 5).outcome == "passed"
    assert decide_outcome(AttemptReport(findings=[NONE_FOUND], partial=True), 1).outcome == "error"


def test_tests_explain_an_outcome_only_if_nothing_else_went_wrong():
    assert decide_outcome(AttemptReport(tests=counts(failed=1))).explained_by_tests
    assert not decide_outcome(AttemptReport(findings=[TIMED_OUT], tests=counts(failed=1))).explained_by_tests
    assert not decide_outcome(AttemptReport(tests=counts(skipped=1)), 1).explained_by_tests


def test_a_failure_is_the_worst_outcome_and_a_stop_the_mildest_red_one():
    assert worst(["passed", "inconclusive", "failed", "error"]) == "failed"
    assert worst(["cancelled", "inconclusive", "flaky"]) == "inconclusive"
