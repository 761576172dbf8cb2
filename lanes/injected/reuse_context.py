"""Computes a record's context: all that every test depends on, and that no access to a file shows."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase

import pytest

from .build_file_states import content_of
from .python_calls import current_umask, is_in_standard_library
from .reuse_places import SCRATCH, Places
from .reuse_project_files import distributions, is_local
from .reuse_settings import ReuseSettings
from .value_digests import quick_digest, slow_digest

# Lanes, pytest-cov and tox set these anew for each run.
_VARIABLES_OF_THE_RUN = (
    *("LANES_*", "PYTEST_PLUGINS", "COVERAGE_FILE", "COVERAGE_PROCESS_CONFIG"),
    *("COV_CORE_*", "TOX_PACKAGE"),
)


def variables_set_by_command(settings: ReuseSettings, places: Places) -> dict[str, list[str] | None]:
    """Return the portable values of the variables that the job's own commands have set, changed or removed."""
    values: dict[str, list[str] | None] = {}
    for name in sorted({*os.environ, *settings.job_variables}):
        if any(fnmatchcase(name, glob) for glob in (*_VARIABLES_OF_THE_RUN, *settings.ignored_variables)):
            continue
        value = os.environ.get(name)
        if value is None:
            values[name] = None
        elif quick_digest(value) != settings.job_variables.get(name):
            entries = places.portable_text(value).split(os.pathsep)
            values[name] = [entry for entry in entries if not entry.startswith(SCRATCH)]
    return values


def command_digests(
    config: pytest.Config, settings: ReuseSettings, places: Places, variables: Mapping[str, object]
) -> dict[str, str]:
    """Return the digests of pytest's command line and of the variables that the command sets."""
    invocation = config.invocation_params
    parts = {f"${name} as the command sets it": value for name, value in variables.items()}
    parts["pytest's command line"] = [places.portable_text(str(word)) for word in (invocation.dir, *invocation.args)]
    if not settings.secret_salt:
        return {name: quick_digest(value) for name, value in parts.items()}
    digest = slow_digest(ascii(parts).encode(), settings.secret_salt.encode())
    return {"pytest's command line, or a variable that the command sets,": digest}


def process_digests(config: pytest.Config, places: Places, early_modules: Mapping[str, str]) -> dict[str, str]:
    """Return the digests of the interpreter, pytest's settings and the installed packages.

    `early_modules` has the files of the modules that were imported before the trace began.
    """
    import_path = [places.portable(os.path.abspath(entry)) for entry in sys.path]
    early_files = [places.portable(file) for file in early_modules.values() if not is_in_standard_library(file)]
    settings_file = str(config.inipath or "")
    parts = {
        "Python": (sys.version, sys.platform, platform.machine(), tuple(sys.flags), sys.warnoptions, sys._xoptions),
        "the user": os.geteuid() == 0,
        "the import path": _outside_scratch(import_path),
        "what Python loads before pytest": sorted(_outside_scratch(early_files)),
        "the umask": current_umask(),
        "pytest's root folder": places.portable(str(config.rootpath)),
        "pytest's configuration file": (places.portable(settings_file), content_of(settings_file)),
        "the terminal": config.getoption("capture", None) != "fd" and os.isatty(1),
        "the list of plugins": [name for name in os.environ.get("PYTEST_PLUGINS", "").split(",") if name],
    }
    digests = {name: quick_digest(value) for name, value in parts.items()}
    for distribution in distributions():
        name, _, version = distribution.stem.partition("-")
        # The project's version may change with each commit. A test that asks for it reads a file.
        digests.setdefault(f"the package {name}", "local" if is_local(distribution) else version)
    return digests


def _outside_scratch(paths: list[str]) -> list[str]:
    return [path for path in paths if not path.startswith(SCRATCH)]


def first_difference(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """Return a clause that names one part in which two contexts differ, or None if they are equal."""
    for name in {**new, **old}:
        if name not in old:
            return f"{name} is new"
        if name not in new:
            return f"{name} is gone"
        if old[name] != new[name]:
            return f"{name} changed"
    return None
