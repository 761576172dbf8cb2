"""The entry points of the built-in reporters. Each imports its reporter only when it is called."""

from collections.abc import Iterable

from lanes.events import Reporter
from lanes.plan.request import Request
from lanes.report.reporter_options import ReporterOptions


class BuiltinReporterOptions(ReporterOptions, frozen=True, kw_only=True):
    """`ReporterOptions` with two more fields, which the GitHub reporter needs and which plugins do not get."""

    request: Request
    secret_lines: Iterable[str]  # GitHub is told to mask these in the output of later steps.


def create_terminal_reporter(options: ReporterOptions) -> Reporter:
    """Return the reporter that shows progress and a summary to a person."""
    from lanes.report.terminal.terminal_reporter import TerminalReporter

    return TerminalReporter(options.stream)


def create_github_reporter(options: BuiltinReporterOptions) -> Reporter:
    """Return the reporter that writes GitHub Actions' log groups, annotations and step summary."""
    from lanes.ci.github.github_reporter import GitHubReporter

    return GitHubReporter(options.stream, options.request, options.environ, options.secret_lines)


def create_teamcity_reporter(options: ReporterOptions) -> Reporter:
    """Return the reporter that writes TeamCity's service messages."""
    from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter

    return TeamCityReporter(options.stream, options.for_merge)
