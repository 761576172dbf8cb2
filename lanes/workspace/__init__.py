"""Provides the folder that a job works in: the checkout, a copy or a sandbox, with the job's patches and caches."""
