"""Patches coverage.py when a process of the job imports it. This file is installed as `sitecustomize`.

coverage.py's own plugins can neither see the measured data nor lift a threshold, so `coverage_measurements` and
`coverage_thresholds` wrap some of its functions. Both are beside this file, and are loaded only with coverage.py.
They report to Lanes through the files in `reports/`, which `lanes.combined_coverage.hook_reports` reads.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Every Python process of the job loads this file, so it avoids importing `typing`.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HOOK_FOLDER = "coverage/hook"  # This is below the job's scratch folder.
PATCHES = ("coverage_measurements", "coverage_thresholds")
SETTINGS = "settings.json"
REPORTS = "reports"


class Channel:
    """What the patches know of the job, and where they report to it."""

    def __init__(self, folder: str) -> None:
        import json

        with open(os.path.join(folder, SETTINGS), encoding="utf-8") as file:
            self.settings: dict[str, Any] = json.load(file)
        self.reports = os.path.join(folder, REPORTS)
        self.attempt = int(os.environ.get("LANES_ATTEMPT", "1"))
        self.worker = int(os.environ.get("LANES_WORKER", "0"))  # It is 0 in `setup` and `check`, and without a suite.
        if not self.settings["has_workers"]:  # The command runs once, whatever workers its pytest has.
            self.worker = min(self.worker, 1)

    @property
    def is_in_test(self) -> bool:
        """Whether a test is using coverage.py. Its data and thresholds are then its own, and not the job's."""
        return "PYTEST_CURRENT_TEST" in os.environ

    def path(self, kind: str, number: int, ending: str = "") -> str:
        """Return the path of a report of this worker and attempt."""
        return os.path.join(self.reports, f"{kind}-{self.attempt}-{self.worker}-{number}{ending}")

    def next_number(self, kind: str) -> int:
        """Create the first report of this kind that does not exist yet, and return its number, from 1."""
        number = 1
        while True:
            try:
                with open(self.path(kind, number), "x"):
                    return number
            except FileExistsError:
                number += 1


def _patch_coverage(folder: str) -> None:
    if not os.path.isdir(folder):  # The process has outlived its job, through `keep_processes`.
        return
    channel = Channel(folder)
    for name in PATCHES:
        # coverage.py does not measure code whose file name starts with "<".
        with open(os.path.join(folder, f"{name}.py"), "rb") as file:
            code = compile(file.read(), f"<lanes>/{name}.py", "exec")
        namespace: dict[str, Any] = {"__name__": f"lanes_{name}"}
        exec(code, namespace)
        namespace["install"](channel)


class _CoverageImportWatch:
    """An import finder that finds nothing itself, and patches the package `coverage` once that has been loaded."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "coverage":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            if hasattr(module, "CoverageData"):  # A project may have a module of its own with this name.
                _patch_coverage(self._folder)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


if __name__ == "sitecustomize":
    if "coverage" in sys.modules:  # A .pth file has started coverage.py, to measure a subprocess.
        _patch_coverage(os.path.dirname(__file__))
    else:
        sys.meta_path.insert(0, _CoverageImportWatch(os.path.dirname(__file__)))
