"""Executors run a job's processes, on the host or in a container."""
