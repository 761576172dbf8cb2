"""Combines the coverage.py data of a run or a merge, and applies the threshold of the `coverage` key."""
