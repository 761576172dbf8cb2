"""The parts that all runners of test suites share: selecting a job's tests, and recording and auditing results."""
