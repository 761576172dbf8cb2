"""Checks that nothing is missing or duplicated: the tests of a suite across jobs, and the input runs of a merge."""
