"""Crash recovery: finishes the teardown and the reports of a killed run or job, from the run's journal."""
