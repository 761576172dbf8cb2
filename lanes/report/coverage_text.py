"""Describes a run's coverage in words, for the terminal, the page and the CI servers."""

from lanes.results import Coverage, FileCoverage, RunResult


def describe_coverage(coverage: Coverage) -> str:
    """Return what the percentage was made from, and how it compares with the threshold."""
    measured = f"{coverage.covered_statements:,} of {coverage.statements:,} statements"
    if coverage.branches:
        measured += f", {coverage.covered_branches:,} of {coverage.branches:,} branches"
    cause = f", because {coverage.partial}" if coverage.partial else ""
    if coverage.fail_under is not None:
        return f"{measured}; fail_under {coverage.fail_under:g} is {coverage.verdict}{cause}"
    return f"{measured}; partial{cause}" if cause else measured


def coverage_failures(result: RunResult) -> list[str]:
    """Return a sentence that says that the run's coverage misses its threshold, or an empty list if it does not."""
    coverage = result.coverage
    if coverage is None or coverage.verdict != "missed":
        return []
    return [f"Coverage is {coverage.display}%, and fail_under asks for {coverage.fail_under:g}%."]


def file_percent(file: FileCoverage) -> str:
    """Return a file's coverage as a whole percentage. It is rounded down, so only a fully covered file has 100%."""
    return f"{int(file.percent)}%"


def worst_first(coverage: Coverage) -> list[FileCoverage]:
    """Return the files with the least covered first. Among equals, the largest comes first."""
    return sorted(coverage.files, key=lambda file: (file.percent, -file.statements, file.path))


def incomplete_files(coverage: Coverage) -> list[FileCoverage]:
    """Return the files that are not fully covered, the least covered first."""
    return [file for file in worst_first(coverage) if file.percent < 100]
