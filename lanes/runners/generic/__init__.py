"""Runs the suites that are not pytest's: those with `list` or `files`, and those of runner plugins."""
