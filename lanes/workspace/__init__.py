"""The folder that a job works in: a copy of the project or a sandbox, with its patches and caches."""
