"""Support for CI servers. Each has a reporter and a pipeline generator."""
