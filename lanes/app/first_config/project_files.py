"""Reads the files of a Python project that tell how its tests run: pyproject.toml, and the test modules."""

import os
import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from lanes.app.first_config.proposal import is_named_for_tests
from lanes.errors import UsageError

Table = dict[str, Any]


def read_toml(path: Path) -> Table:
    """Return the content of a TOML file, which is empty if there is no such file."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}") from None


def subtable(table: Table, *keys: str) -> Table:
    """Return the table below these keys, which is empty if there is none."""
    for key in keys:
        value = table.get(key)
        table = value if isinstance(value, dict) else {}
    return table


def brings_pytest(requirements: Iterable[object]) -> bool:
    """Return whether one of the requirements is pytest, or a plugin that installs it such as pytest-cov."""
    return any(str(requirement).lower().startswith("pytest") for requirement in requirements)


def groups_for_tests(groups: dict[str, Any], has_pytest: bool) -> list[str]:
    """Return the groups or extras that tests need: those named for tests, and else the first that brings pytest.

    `has_pytest` says that pytest is installed without any of them.
    """
    chosen = list(filter(is_named_for_tests, groups))
    if has_pytest or any(brings_pytest(groups[name]) for name in chosen):
        return chosen
    return chosen + [name for name, requirements in groups.items() if brings_pytest(requirements)][:1]


def has_python_tests(folder: Path, excluded: Collection[Path] = ()) -> bool:
    """Return whether a file is named like a pytest module, outside of hidden folders and installed packages."""
    for parent, folders, files in os.walk(folder):
        if "pyvenv.cfg" in files or Path(parent) in excluded:
            folders.clear()
        elif any(re.fullmatch(r"test_.*\.py|.*_test\.py", name) for name in files):
            return True
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
    return False
