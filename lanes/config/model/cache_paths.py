"""Checks the paths in a job's `caches` key, which names the folders that are kept between runs."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import PurePosixPath


def in_project(cache: str) -> bool:
    """Return whether the cache path is relative to the project, and so is neither absolute nor below `~/`."""
    return not cache.startswith(("~", "/"))


def check_caches(caches: Sequence[str], workspace: str | None, container: bool) -> None:
    """Raise `ValueError` if a path in the job's `caches` cannot be used.

    Examples are a path with `..` or `*`, an absolute path without a container, and a folder inside another cache.
    """
    for cache in caches:
        parts = PurePosixPath(cache.removeprefix("~/").lstrip("/")).parts
        if not parts or ".." in parts or ".git" in parts or parts[0].startswith("~"):
            raise ValueError(f"the cache {cache!r} must be a folder below the project or below ~/, without '..'.")
        if cache.startswith("$") or "*" in cache:
            raise ValueError(f"the cache {cache!r} is not expanded. Name one folder, with ~/ for the home folder.")
        if cache.startswith("/") and not container:
            raise ValueError(f"the cache {cache!r} is an absolute path, which needs a container. Start it with ~/.")
        if in_project(cache) and workspace == "checkout":
            raise ValueError(
                f"the cache {cache!r} is in the project, so it needs a copy. Remove 'workspace: checkout'."
            )
    for outer, inner in combinations(sorted(map(PurePosixPath, caches)), 2):
        if inner.is_relative_to(outer):
            raise ValueError(f"the cache '{outer}' already holds '{inner}'. Keep one of them.")
