"""The default executor, which runs a job's processes on this machine."""
