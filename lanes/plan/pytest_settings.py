"""Facts about pytest's settings, for the code that reads a job's commands without running pytest."""

# pytest takes `addopts` from one of these files.
CONFIG_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")

# Each file of pytest's cache that can select tests, with the spellings of the option that reads it.
SELECTING_CACHES = {"lastfailed": ("--lf", "--last-failed"), "stepwise": ("--sw", "--stepwise")}
