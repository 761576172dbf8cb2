"""The project whose pipelines both players run: a Python matrix, a handed-over build, coverage, paths and a cache."""

import sysconfig
from collections import Counter

from tests.pythons import OWN, other_python

CONFIG = """
    ci: {install: .}
    coverage: {fail_under: 100}
    lanes:
      build:
        jobs:
          wheel:
            run: echo wheel >> "TALLY"; mkdir dist; head -c 64 /dev/urandom > "dist/a:b.whl"; chmod +x dist/*
            artifacts: dist
      main:
        jobs:
          tests:
            python: [OWN, OTHER]
            needs: build/wheel
            suite: pytest
            env: {PYTHONPATH: "PACKAGES", PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1}
            run: |
              echo "tests $MATRIX_PYTHON" >> "TALLY"
              test -x dist/a:b.whl
              cmp dist/a:b.whl "$LANES_NEEDS/wheel/dist/a:b.whl"
              python -V > version.txt
              python -m coverage run --include=app.py -m pytest
            artifacts: version.txt
          report:
            after: tests
            run: echo report >> "TALLY"; cat "$LANES_NEEDS"/tests/*/version.txt > versions.txt
            artifacts: versions.txt
      lint:
        jobs:
          style: {run: [grep, -q, def, app.py], cache: true, ignore_env: ["GITHUB_*REF*", GITHUB_EVENT_NAME]}
      docs:
        ci: {paths: [docs]}
        jobs:
          pages: {run: echo pages >> "TALLY"}
"""
# Each Python covers one branch, so only the data of both machines reaches 100%.
APP = """
    import sys

    def version():
        if "%d.%d" % sys.version_info[:2] == "OWN":
            return "own"
        return "other"
"""
TESTS = """
    import os
    from app import version

    def test_version():
        assert not os.path.exists("BROKEN-" + version())
"""


class PlayedProject:
    """Commits the project and its generated pipeline. The jobs count their runs in a file outside every checkout."""

    def __init__(self, project, folder, server, config=CONFIG):
        self.other_python = other_python()[0]
        self._tally = folder / "tally"
        self._broken = folder / "broken"
        values = {"OWN": OWN, "OTHER": self.other_python, "PACKAGES": sysconfig.get_path("purelib")}
        values |= {"TALLY": str(self._tally), "BROKEN": str(self._broken)}
        for name, text in {"lanes.yaml": config, "app.py": APP, "test_app.py": TESTS}.items():
            for placeholder, value in values.items():
                text = text.replace(placeholder, value)
            project.write(name, text)
        project.write("docs/index.md", "Hello\n")
        project.write(".gitignore", "dist/\n*.txt\n.coverage*\n.lanes/\n")
        project.commit()
        project.lanes("ci", server, expect=0)
        project.commit()

    @property
    def every_job_once(self):
        return Counter(["wheel", f"tests {OWN}", f"tests {self.other_python}", "report", "pages"])

    def take_tally(self):
        """Return how often each job, apart from the cached one, has run since the last call."""
        lines = self._tally.read_text().splitlines() if self._tally.exists() else []
        self._tally.unlink(missing_ok=True)
        return Counter(lines)

    def break_other_python(self, is_broken=True):
        """Make the tests fail on the second Python for a reason outside the commit, or let them pass again."""
        path = self._broken.with_name("broken-other")
        path.touch() if is_broken else path.unlink()


def checked_wheels(result):
    """Return the SHA-256 of the wheel that was built, followed by that of each copy that a test job received."""
    files = [file for job in result["jobs"] for file in job["artifacts"] + job["received"]]
    return [file["sha256"] for file in files if file["path"].endswith(".whl")]
