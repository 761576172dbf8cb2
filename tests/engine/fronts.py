"""Starts the main lane through either front."""

import pytest

from tests.support import NOX

both_fronts = pytest.mark.parametrize("front", ["lanes", "nox"])


def start(project, front, *args, **options):
    if front == "lanes":
        return project.start("run", "main", *args, **options)
    if not (project / "noxfile.py").exists():
        project.write("noxfile.py", "import lanes\nlanes.register()\n")
    return project.start("-s", "main", "--", *args, program=NOX, **options)
