"""Lists the files whose changes start a run, and the folders in which such files can appear.

The files are those of the result cache's key: all that git does not ignore, and ignored inputs such as `.env`.
"""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from lanes.cache.cache_key import Uncacheable
from lanes.cache.file_kinds import holds_users_files, is_script, is_source, is_tool_cache_file
from lanes.cache.source_tree import SourceTree

# Emacs, Vim, JetBrains IDEs and Kate write these beside the file that is being edited.
_EDITOR_FILE = re.compile(r"(.*/)?(#[^/]*#|4913)|.*(~|___jb_(tmp|old)___|\.kate-swp)", re.DOTALL)


class WatchedPaths(NamedTuple):
    """Files and folders, by their paths from the top of the repository. A folder's path is empty or ends in "/"."""

    tracked: Collection[str] = ()
    untracked: Collection[str] = ()
    ignored: Collection[str] = ()
    folders: Collection[str] = ()

    def is_written_by_hand(self, name: str) -> bool:
        """Return whether a file is probably the user's own: it is tracked, or is a script that git does not ignore."""
        return name in self.tracked or (is_script(name) and name not in self.ignored)


def list_repository(top: Path, excluded_folders: Collection[str]) -> WatchedPaths:
    """Return the files and folders to watch. `excluded_folders` are the real paths of folders to stay out of."""
    try:
        tree = SourceTree(top, excluded_folders)
    except (Uncacheable, OSError):
        # Git cannot list the files, perhaps only while its index is damaged. Watching too many is better than none.
        folders, files = _search(top, [""], set(), excluded_folders, to_any_depth=True)
        return WatchedPaths(untracked=_without_scratch_files(files), folders=folders)
    # Git names no empty folder, and none that holds only ignored files. A new file there must be noticed too.
    folders, files = _search(top, tree.folders, tree.folders, excluded_folders, to_any_depth=False)
    return WatchedPaths(
        tracked=set(tree.tracked),
        untracked=_without_scratch_files(tree.untracked),
        ignored=_without_scratch_files([*tree.ignored_sources, *filter(is_source, files)]),
        folders=folders,
    )


def _search(
    top: Path, start: Iterable[str], listed_folders: set[str], excluded_folders: Collection[str], to_any_depth: bool
) -> tuple[set[str], list[str]]:
    """Return the readable folders at and below `start`, and the files of those that are not in `listed_folders`.

    Without `to_any_depth`, the search does not go below an unlisted folder that holds a file, such as `build`.
    """
    folders = set()
    files = []
    pending = list(start)
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(f"{top}/{folder}") as listing:
                entries = list(listing)
        except OSError:
            continue
        folders.add(folder)
        if folder not in listed_folders:
            own_files = [folder + entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)]
            files += own_files
            if own_files and not to_any_depth:
                continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                subfolder = f"{folder}{entry.name}/"
                is_new = subfolder not in listed_folders and entry.path not in excluded_folders
                if is_new and holds_users_files(entry.path):
                    pending.append(subfolder)
    return folders, files


def _without_scratch_files(names: Iterable[str]) -> set[str]:
    return {name for name in names if not (_EDITOR_FILE.fullmatch(name) or is_tool_cache_file(name))}
