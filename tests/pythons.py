"""Two real Python versions, for the tests of the `python` key."""

import sys
from functools import cache
from pathlib import Path

from lanes.plan.interpreters import InterpreterFinder
from tests.support import unavailable, user_environment

OWN = "{}.{}".format(*sys.version_info)
MISSING = "3.99"
SHOW_VERSION = "import sys; print('version %d.%d' % sys.version_info[:2])"


@cache
def other_python():
    """Return the version and the interpreter of a Python that is not the tests' own, and that can import its pytest."""
    finder = InterpreterFinder(Path.home(), user_environment())
    for version in ("3.12", "3.11", "3.13", "3.14"):
        if version != OWN and (interpreter := finder.find_all([version])[version]):
            return version, interpreter
    return unavailable("no second Python version is installed")
