"""Reads how a source folder is built: the `build-system` table of its `pyproject.toml`, or the defaults for it."""

import tomllib
from pathlib import Path

import msgspec

from lanes.errors import LanesError


class BuildFailed(LanesError):
    """A wheel could not be built. The message holds the output of the backend or of uv."""


class BuildSystem(msgspec.Struct, frozen=True, rename="kebab"):
    """The `build-system` table. The defaults are those of pip and uv: https://peps.python.org/pep-0517/#source-trees"""

    requires: tuple[str, ...] = ("setuptools>=40.8.0",)
    build_backend: str = "setuptools.build_meta:__legacy__"
    backend_path: tuple[str, ...] = ()


def read_build_system(source: Path) -> BuildSystem:
    """Return the build system of a source folder. Raise `BuildFailed` if it has none, or an invalid one."""
    pyproject = source / "pyproject.toml"
    if not pyproject.exists():
        if (source / "setup.py").exists():
            return BuildSystem()
        raise BuildFailed(f"{source} cannot be installed, because it has neither a pyproject.toml nor a setup.py.")
    try:
        table = tomllib.loads(pyproject.read_text(encoding="utf-8-sig")).get("build-system", {})
        return msgspec.convert(table, BuildSystem)
    except msgspec.ValidationError as error:
        raise BuildFailed(f"The build-system table of {pyproject} is invalid: {error}") from None
    except (OSError, ValueError) as error:
        raise BuildFailed(f"{pyproject} cannot be read: {error}") from None
