"""Finds the unchanged test files that one pytest could not import together with a changed one."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pytest


def without_namesakes(unchanged: Sequence[pytest.File], changed: Sequence[pytest.File]) -> Sequence[pytest.File]:
    """Return the unchanged files, less those whose top-level module has the name of a changed file's in another folder.

    One pytest cannot import both. The controller collects both, so that it fails as a whole run does.
    """
    changed_tops: dict[str, set[Path]] = {}
    for file in changed:
        top = _top_level_module(file.path)
        changed_tops.setdefault(top.stem, set()).add(top)
    if not changed_tops:
        return unchanged
    kept = []
    for file in unchanged:
        top = _top_level_module(file.path)
        if changed_tops.get(top.stem, {top}) == {top}:
            kept.append(file)
    return kept


def _top_level_module(path: Path) -> Path:
    while (path.parent / "__init__.py").is_file() and path.parent != path:
        path = path.parent
    return path
