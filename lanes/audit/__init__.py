"""Checks that nothing is missing or duplicated: the tests of a suite across jobs, and the input runs of a merge.

The audit of a single job's tests is in `lanes.runners.suites`. docs/design/audit.md describes all of the audits.
"""
