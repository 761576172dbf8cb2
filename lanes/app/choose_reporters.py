"""Picks the reporters for a run. Only the chosen ones are imported."""

from collections.abc import Iterable, Mapping
from typing import TextIO

from lanes.errors import UsageError
from lanes.events import Reporter
from lanes.plan.request import Request


def reporters(
    request: Request, environ: Mapping[str, str], stream: TextIO, secret_values: Iterable[str]
) -> list[Reporter]:
    vendor = _detect(request, environ) if request.ci == "auto" else request.ci
    if request.github_check and vendor != "github":
        raise UsageError(f"--github-check is part of the GitHub report. Leave it out, or --ci {vendor}.")
    if vendor == "github":
        from lanes.ci.github.github_reporter import GitHubReporter

        return [GitHubReporter(stream, request, environ, secret_values)]
    if vendor == "teamcity":
        from lanes.ci.teamcity.teamcity_reporter import TeamCityReporter

        return [TeamCityReporter(stream, request.for_merge)]
    from lanes.report.terminal.terminal_reporter import TerminalReporter

    return [TerminalReporter(stream)]


def _detect(request: Request, environ: Mapping[str, str]) -> str:
    if request.github_check or environ.get("GITHUB_ACTIONS") == "true":
        return "github"
    return "teamcity" if environ.get("TEAMCITY_VERSION") else "none"
