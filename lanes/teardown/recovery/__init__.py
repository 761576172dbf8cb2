"""Crash recovery: finishes the teardown of a run whose processes were killed."""
