"""The runner for `suite: pytest`."""
