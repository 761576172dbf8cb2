"""Start coverage.py in a Python process at the moment when it first imports `lanes`.

ci/coverage has every interpreter of the test environment run this file as it starts. coverage.py's own "subprocess"
patch would measure the sample projects' jobs too. Many of those run coverage.py themselves, to test how Lanes handles
users' coverage data, and the two measurements would disturb each other.
"""

import sys


class StartCoverageOnImport:
    """An import finder that finds nothing, and only watches for the name `lanes`."""

    started = False

    def find_spec(self, name, path=None, target=None):
        if name != "lanes" or self.started:
            return
        self.started = True

        import atexit
        import os

        import coverage

        measurement = coverage.Coverage(config_file=os.path.join(os.environ["MEASURED_CHECKOUT"], "ci/coverage.toml"))
        measurement.start()
        atexit.register(measurement.save)


sys.meta_path.insert(0, StartCoverageOnImport())
