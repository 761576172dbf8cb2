"""Proves that nothing is missing or duplicated: tests within a suite, and runs within a merge."""
