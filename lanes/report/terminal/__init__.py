"""A run as it shows in a terminal, or in any stream of plain lines."""

from lanes.report.terminal.reporter import TerminalReporter

__all__ = ["TerminalReporter"]
