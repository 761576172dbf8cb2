"""Gives the row of a failed or flaky test in `report.html` its texts, its location and its cause."""

from collections.abc import Sequence

from lanes.junit.failure_causes import find_cause
from lanes.junit.failure_groups import pattern_of
from lanes.junit.tracebacks import failing_line
from lanes.junit.writer import shortened
from lanes.report.causes import run_causes
from lanes.report.html.size_budget import SizeBudget
from lanes.report.sanitize import one_line
from lanes.results import Case, JobResult

MAX_TOTAL_TEXT_LENGTH = 8_000_000  # The messages, details and output of all failed tests share this budget.
# This part of the budget is only for the first test of each cause in each job, so that one cause cannot use it up.
RESERVED_TEXT_LENGTH = 2_000_000
MAX_MESSAGE_LENGTH = 2000
MAX_DETAILS_LENGTH = 20_000
MAX_LOCATION_LENGTH = 1000
SHORT_MESSAGE_LENGTH = 160  # This much of a message is kept even once the budget is used up.


class FailureFields:
    """Builds the fields for all failed tests of one page, within one budget."""

    def __init__(self, jobs: Sequence[JobResult]) -> None:
        self._budget = SizeBudget(MAX_TOTAL_TEXT_LENGTH)
        self._run_causes = {shared.cause.id for shared in run_causes(jobs)}
        self._listed_tests: set[tuple[str, str]] = set()
        for job in jobs:
            self._listed_tests.update((case.classname, case.name) for case in job.failures if case.cause)

    def of(self, case: Case) -> list[str]:
        """Return the test's message, details, output and location, and then its cause's id and origin if it failed."""
        may_use_reserve = (case.classname, case.name) in self._listed_tests
        budget = self._budget if may_use_reserve or self._budget.remaining > RESERVED_TEXT_LENGTH else SizeBudget(0)
        short_case = shortened(case)  # The causes in the jobs' results were found from the shortened texts too.
        fields = [
            budget.fit_text(case.message, MAX_MESSAGE_LENGTH, min_length=SHORT_MESSAGE_LENGTH),
            budget.fit_text(case.details, MAX_DETAILS_LENGTH),
            budget.fit_text(case.output, MAX_DETAILS_LENGTH),
            one_line(failing_line(short_case), MAX_LOCATION_LENGTH),
        ]
        if not case.flaky:
            cause = case.cause or find_cause(short_case)
            pattern = pattern_of(cause.id)
            fields.append(pattern if pattern in self._run_causes else cause.id)
            fields.append(one_line(cause.origin, MAX_LOCATION_LENGTH))
        return fields
