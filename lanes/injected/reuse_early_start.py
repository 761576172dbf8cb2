"""Makes pytest load the plugin for `--changed` before all others. This file is installed as `sitecustomize`.

pytest loads the plugins of `-p` and of installed packages before those of `$PYTEST_PLUGINS`. A project that is itself
such a plugin would be imported untraced, and then all its tests would depend on the whole repository.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Every Python process of the job loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from typing import Any

EARLY_START = "lanes-early-start"  # This is the name of the folder that the file is installed in.

_PLUGIN = "lanes_injected.pytest_reuse"


class _PytestImportWatch:
    """An import finder that finds nothing itself, and adds the plugin to pytest's own once those are defined."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        config: Any = sys.modules.get("_pytest.config") if name.startswith("_pytest.") else None
        if hasattr(config, "default_plugins") and _PLUGIN not in config.default_plugins:
            config.default_plugins = (*config.default_plugins, _PLUGIN)


if __name__ == "sitecustomize" and _PLUGIN in os.environ.get("PYTEST_PLUGINS", ""):
    sys.meta_path.insert(0, _PytestImportWatch())
