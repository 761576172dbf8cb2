"""Decides which entries count in the folders that an observed job has listed.

Many tools list folders only to find their own files. Other jobs' outputs and logs must not count for those, or no
second run would be a hit. They do count wherever there is a sign that the job is after them.
"""

import os
from collections import defaultdict
from functools import cached_property

from lanes.cache.file_roles import ANY_ENDING, FileRoles
from lanes.cache.file_uses import FileUses, Use
from lanes.cache.job_memory import is_folder
from lanes.cache.path_resolver import Place
from lanes.cache.used_files import Listing, read_entries


class ListedFolders:
    """The folders of one run of a job. Use this only after the job's outputs have been remembered."""

    def __init__(self, uses: FileUses, roles: FileRoles) -> None:
        self._uses = uses
        self._roles = roles
        self._endings: dict[str, list[str]] = {}
        self._visited: dict[str, bool] = {}

    def is_listed(self, folder: str) -> bool:
        """Return whether the job has listed the folder with this real path."""
        use = self._uses.by_path.get(folder)
        return use is not None and use.is_listed

    def has_visited_every_file(self, folder: str) -> bool:
        """Return whether the job has listed a folder and then looked at its files one after the other, as pytest does.

        The sign is that it has used every file of the repository in that folder, except hidden ones. A listing alone is
        not enough: Python lists a folder to import from it, and the job may then ask for one file by name.
        """
        if folder not in self._visited:
            self._visited[folder] = self.is_listed(folder) and self._has_used_all_files(folder)
        return self._visited[folder]

    def _has_used_all_files(self, folder: str) -> bool:
        entries = self._uses.by_path[folder].first_entries or ()
        paths = [f"{folder}/{name}" for name in entries if not name.startswith(".")]
        return all(path in self._uses.by_path for path in paths if self._is_in_repository(path))

    def counts(self, folder: str, entry: str) -> bool:
        """Return whether it can affect the job that `folder` has this entry."""
        return self._roles.counts_in_listing(folder or "/", entry, self._wanted_endings(folder))

    def read_listing(self, use: Use) -> Listing:
        """Return a folder's entries as the job found them, without those that it has made or removed itself."""
        folder = use.place.path
        entries = read_entries(folder or "/")
        found = entries.keys() if use.first_entries is None else use.first_entries
        listing = Listing({}, [], self._wanted_endings(folder))
        # The files of a folder that the job has moved into place were written under other paths.
        is_new = self._uses.is_made_by_job(use) and not self._is_in_repository(folder)
        for entry in sorted(entries.keys() | found):
            path = f"{folder}/{entry}"
            own_use = self._uses.by_path.get(path)
            if entry not in entries and own_use and own_use.is_written:
                continue
            if (is_new and entry in found) or not self.counts(folder, entry):
                listing.left_out.append(entry)
            elif entry in found or self._is_in_repository(path):
                listing.counted[entry] = entries.get(entry, "gone")
        return listing

    def _wanted_endings(self, folder: str) -> list[str]:
        if folder not in self._endings:
            self._endings[folder] = sorted(self._find_wanted_endings(folder)) if self.is_listed(folder) else []
        return self._endings[folder]

    def _find_wanted_endings(self, folder: str) -> set[str]:
        """Return the endings of the files that the job would probably use if it found them in a listed folder."""
        roles = self._roles
        inside = self._uses_by_folder[folder]
        foreign = [use for use in inside if not roles.is_own_output(roles.name_of(use.place))]
        read = [use.place.path for use in foreign if use.is_read and use.state and not is_folder(use.state)]
        by_products = list(filter(roles.is_by_product, read))
        if roles.is_starting_folder(folder):  # Nearly every job lists this one, and reads settings in it.
            return {os.path.splitext(path)[1] for path in by_products}
        # A tool that walks a tree, as pytest does, looks for its settings in each folder.
        is_walked = self.is_listed(folder.rpartition("/")[0]) and any(use.state is None for use in inside)
        has_other_reason = is_walked or len(foreign) < len(inside) or self._is_in_repository(folder)
        if by_products or not has_other_reason:
            return {ANY_ENDING}
        return {os.path.splitext(path)[1] for path in read}

    def _is_in_repository(self, path: str) -> bool:
        return self._roles.is_in_repository(self._roles.name_of(Place(path)))

    @cached_property
    def _uses_by_folder(self) -> defaultdict[str, list[Use]]:
        by_folder = defaultdict(list)
        for path, use in self._uses.by_path.items():
            by_folder[path.rpartition("/")[0]].append(use)
        return by_folder
