"""Facts about pytest's settings, for the code that reads a job's commands without running pytest."""

# pytest takes `addopts` from one of these files.
CONFIG_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")

# The files in `.pytest_cache` that can make pytest run fewer tests, each with the flags that make pytest use it.
SELECTING_CACHES = {"lastfailed": ("--lf", "--last-failed"), "stepwise": ("--sw", "--stepwise")}
