"""Finds the settings with which uv would build a project differently than Lanes does."""

import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lanes.system.inherited_variables import is_on

_BUILD_SETTINGS = ("no-build", "config-settings", "extra-build-", "build-constraint")  # These are prefixes.


def uv_build_setting(source: Path, env: Mapping[str, str]) -> str | None:
    """Return the name of such a setting, or None if there is none for the source folder."""
    if is_on(env.get("UV_NO_BUILD_ISOLATION")):
        return "UV_NO_BUILD_ISOLATION"
    names = (name for file in _config_files(source, env) for name in _settings_in(file))
    return next((name for name in names if name.startswith(_BUILD_SETTINGS)), None)


def _config_files(source: Path, env: Mapping[str, str]) -> Iterator[Path]:
    if named := env.get("UV_CONFIG_FILE"):
        yield Path(named)
    elif not is_on(env.get("UV_NO_CONFIG")):
        for folder in dict.fromkeys([source, Path.cwd(), *Path.cwd().parents]):
            yield from (folder / "uv.toml", folder / "pyproject.toml")
        yield Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml")


def _settings_in(file: Path) -> list[str]:
    with suppress(OSError, ValueError):  # uv itself reports a file that it cannot read.
        table = tomllib.loads(file.read_text("utf-8-sig"))
        if file.name == "pyproject.toml":
            table = table.get("tool", {}).get("uv", {})
        return [*table, *table.get("pip", ())]
    return []
