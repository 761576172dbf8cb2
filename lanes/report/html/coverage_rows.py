"""Converts a run's coverage into what `report.html` shows: the totals, and a row for each file that fits."""

from lanes.report.coverage_text import coverage_failures, describe_coverage, worst_first
from lanes.report.html.size_budget import SizeBudget
from lanes.report.sanitize import one_line
from lanes.results import Coverage, RunResult

MAX_TOTAL_TEXT_LENGTH = 2_000_000
MAX_TEXT_LENGTH = 1000
_ROW_OVERHEAD = 30  # The numbers and the punctuation of one row take about this many characters.


def coverage_data(result: RunResult, coverage: Coverage) -> dict[str, object]:
    """Return the coverage as the page's script reads it. If not all files fit, the best covered ones are left out."""
    budget = SizeBudget(MAX_TOTAL_TEXT_LENGTH)
    rows = []
    for file in worst_first(coverage):
        path = one_line(file.path, MAX_TEXT_LENGTH)
        missing = one_line(file.missing, MAX_TEXT_LENGTH)
        budget.remaining -= len(path) + len(missing) + _ROW_OVERHEAD
        if budget.remaining < 0:
            break
        rows.append(
            {"path": path, "percent": round(file.percent, 4), "statements": file.statements, "missing": missing}
        )
    return {
        "display": coverage.display,
        "percent": coverage.percent,
        "verdict": coverage.verdict,
        "description": describe_coverage(coverage),
        "failures": coverage_failures(result),
        "files": rows,
        "file_count": len(coverage.files),
    }
