"""Finds secrets in a run's output and files, and masks them or removes the files that hold them."""
