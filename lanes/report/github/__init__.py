"""A run as it shows on GitHub Actions."""

from lanes.report.github.reporter import GitHubReporter

__all__ = ["GitHubReporter"]
