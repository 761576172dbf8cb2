"""A run as it shows on TeamCity."""

from lanes.report.teamcity.reporter import TeamCityReporter

__all__ = ["TeamCityReporter"]
