"""A runner, a reporter and a publisher for Lanes, written with `lanes.api` alone."""
