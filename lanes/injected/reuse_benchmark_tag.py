"""Keeps pytest-benchmark from running `git describe --dirty` at pytest's start, unless it needs the answer.

That command looks at every tracked file, so every test would depend on all of them, and on the commit. The plugin uses
the answer only as the name for `--benchmark-autosave`. See `pytest_addoption` in
https://github.com/ionelmc/pytest-benchmark/blob/master/src/pytest_benchmark/plugin.py
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest

_PLACEHOLDER = "<commit>_<time>"


class BenchmarkTag:
    """Gives the plugin a placeholder for that name when `plugins` registers it."""

    def __init__(self, plugins: pytest.PytestPluginManager) -> None:
        self._get_tag: Callable[[], str] | None = None
        register = plugins.register

        def register_without_git(plugin: Any, name: str | None = None) -> str | None:
            if name != "benchmark" or not hasattr(plugin, "get_tag"):
                return register(plugin, name)
            self._get_tag = plugin.get_tag
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(plugin, "get_tag", lambda: _PLACEHOLDER)
                return register(plugin, name)

        vars(plugins)["register"] = register_without_git

    def compute_if_used(self, config: pytest.Config) -> None:
        """Put the real name in place of the placeholder, once pytest has parsed its options."""
        if self._get_tag and config.getoption("benchmark_autosave", None) == _PLACEHOLDER:
            config.option.benchmark_autosave = self._get_tag()
