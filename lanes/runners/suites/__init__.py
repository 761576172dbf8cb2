"""What the runners of test suites share: selecting a job's tests, and recording their results."""
