"""Detects the inputs that no cache key can cover: a package index, and pytest's record of earlier results."""

import re

from lanes.cache.checkout_state import CheckoutState
from lanes.cache.job_scope import JobScope
from lanes.plan.pytest_settings import CONFIG_FILES, SELECTING_CACHES
from lanes.results import JobResult

_INSTALLERS = ("pip", "pip3", "pipx", "uvx", "npx", "tox", "nox", "hatch")
_EARLIER_RESULT_FLAGS = (*SELECTING_CACHES["lastfailed"], *SELECTING_CACHES["stepwise"], "--testmon")
_FILES_WITH_PYTEST_OPTIONS = (*CONFIG_FILES, "noxfile.py")


def installs_packages(scope: JobScope, checkout: CheckoutState) -> bool:
    """Return whether the job seems to install packages, so that a new release could change its result."""
    commands = scope.commands
    if commands.has_any(*_INSTALLERS):
        return True
    if commands.has_any("uv") and commands.has_option("--with"):
        return True
    return bool(scope.definition.nox and checkout.session_site_folders())


def selects_by_earlier_results(scope: JobScope, result: JobResult, has_pytest_plugin: bool) -> bool:
    """Return whether pytest may have chosen the job's tests by the results of an earlier run, as `--lf` does.

    Lanes' pytest plugin reports that in the job's result. Without the plugin, the flags are looked for in the job's
    commands and in pytest's settings.
    """
    if has_pytest_plugin:
        causes = "\n".join(result.narrowed)
        return any(flag in causes for flag in _EARLIER_RESULT_FLAGS)
    if scope.commands.has_option(*_EARLIER_RESULT_FLAGS):
        return True
    if not (scope.definition.nox or scope.commands.has_any("pytest", "nox", "tox")):
        return False
    flags = set()
    for folder in {scope.root, scope.cwd}:
        for name in _FILES_WITH_PYTEST_OPTIONS:
            if (folder / name).is_file():
                flags.update(re.findall(r"--[\w-]+", (folder / name).read_text(errors="replace")))
    return not flags.isdisjoint(_EARLIER_RESULT_FLAGS)
