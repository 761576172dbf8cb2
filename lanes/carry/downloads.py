"""Reduces pip's and uv's caches, in the cache folder's `downloads`, to what is worth carrying."""

import os
from pathlib import Path

from uv import find_uv_bin

from lanes.carry.cache_folder import PIP, UV
from lanes.carry.state_archive import Members, list_members
from lanes.system.filesystem import remove_tree
from lanes.system.subprocesses import capture
from lanes.workspace.cache_dirs import size_of

# Neither tool records when it has last used a file. So the downloads start afresh once they are too old or too large.
MAX_AGE_SECONDS = 7 * 24 * 60 * 60
MAX_BYTES = 500_000_000

# uv reuses the wheel of a local project without looking at its sources. The other folders describe this machine.
_NOT_PORTABLE_IN_UV = ("sdists-v*/path", "sdists-v*/editable", "environments-v*", "interpreter-v*", "builds-v*")


def built_packages(downloads: Path) -> Members:
    """Prune uv's cache, and return it if it still holds a wheel that uv has built from a source package.

    uv downloads a prebuilt wheel faster than a CI server restores it, and the environments hold its files already:
    https://docs.astral.sh/uv/concepts/cache/#caching-in-continuous-integration
    """
    cache = downloads / UV
    if cache.is_symlink():
        return {}
    for pattern in _NOT_PORTABLE_IN_UV:
        for path in list(cache.glob(pattern)):
            remove_tree(path)
    if not any(cache.glob("sdists-v*/**/*.whl")):
        return {}
    capture([find_uv_bin(), "cache", "prune", "--ci", "--no-config", f"--cache-dir={cache}"], downloads, os.environ)
    return list_members(downloads, [cache])


def keep_only_pip(downloads: Path) -> None:
    """Remove everything but pip's cache, and that too if it is too large.

    pip's cache stays outside the archives, because it may also serve to install Lanes. It has only plain files.
    """
    for entry in list(downloads.glob("*")):
        if entry.name != PIP or entry.is_symlink() or size_of(entry) > MAX_BYTES:
            remove_tree(entry)
