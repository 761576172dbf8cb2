"""The runner for a suite that lists its tests with `list` or `files`."""
