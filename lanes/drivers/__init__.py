"""Starting a job's `run` or `nox`, and judging it by its exit and its JUnit files."""
