"""Runs pytest suites through a plugin that Lanes injects into pytest."""
