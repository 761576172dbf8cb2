"""Gathers the accesses of an observed job by their real paths, and tells who has changed each file meanwhile."""

import os
from collections.abc import Mapping

from msgspec import Struct

from lanes.cache.job_memory import is_folder
from lanes.cache.path_resolver import PathResolver, Place
from lanes.injected.file_accesses import Access, Stamp, is_pseudo_file, stamp


class Use(Struct):
    """All that a job has done to one real path, under whatever spellings."""

    place: Place
    first_state: Stamp | None
    state: Stamp | None  # This is the state after the job.
    is_overwritten_first: bool = False
    is_read: bool = False  # The job has read or executed the file.
    is_listed: bool = False
    first_entries: set[str] | None = None  # A folder held these names when the job first listed it.
    is_written: bool = False  # The job has tried to change the file, which may have left it as it was.
    is_only_appended: bool = False  # The job has done nothing but add to the file's end, as for a log.
    has_changed: bool = False  # The file is no longer what the job first found.


def is_same(first: Stamp | None, second: Stamp | None) -> bool:
    """Return whether two stamps show the same file, unchanged. A folder's entries may differ."""
    if first and second and is_folder(first) and is_folder(second):
        return first.inode == second.inode
    return first == second


def _has_same_content(first: Stamp | None, last: Stamp | None) -> bool:
    if first is None or last is None:
        return False
    return (first.inode, first.size, first.mtime_ns) == (last.inode, last.size, last.mtime_ns)


class FileUses:
    """The uses of a job that has ended. `started` is a time, by the file system's clock, before its first command."""

    def __init__(self, accesses: Mapping[str, Access], top: str, started: int) -> None:
        self.by_path: dict[str, Use] = {}
        self._started = started
        self._made_links: set[str] = set()
        resolver = PathResolver(top)
        for spelled, access in accesses.items():
            entry = resolver.entry(spelled)
            if access.written and self._is_new_link(entry.path):
                # The observer has recorded each use of such a link under the path of its target too.
                self._made_links.add(entry.path)
                self._add_waypoint(entry)
            else:
                self._add(spelled, access, resolver.follow(entry))
        for place in resolver.waypoints:
            self._add_waypoint(place)
        self._replaced = set(self._made_links)
        for path, use in self.by_path.items():
            if use.is_written and (use.has_changed or use.state is None):
                self._replaced.add(path)

    def is_made_by_job(self, use: Use) -> bool:
        """Return whether the job has created, changed or removed the file, or the folder that it came with."""
        if use.place.path in self._made_links:
            return True
        if self.was_there_before(use):
            return False
        if use.is_written and use.has_changed:
            return True
        return bool((use.state or use.has_changed) and self.replaced_folder_above(use.place.path))

    def was_there_before(self, use: Use) -> bool:
        """Return whether the file exists, and has not changed since before the job."""
        return use.state is not None and use.state.ctime_ns < self._started

    def is_updated_in_place(self, use: Use) -> bool:
        """Return whether the job has found a file and relied on it, and has also changed its content or its mode."""
        first, last = use.first_state, use.state
        if not (first and last and use.is_written and use.has_changed) or use.is_overwritten_first:
            return False
        if is_folder(first) or first.ctime_ns >= self._started or use.place.path in self._made_links:
            return False
        return use.is_read or _has_same_content(first, last)

    def is_rewritten_in_place(self, use: Use) -> bool:
        """Return whether the job has read a file and opened it for writing, and the content has changed since."""
        return self.is_updated_in_place(use) and not _has_same_content(use.first_state, use.state)

    def replaced_folder_above(self, path: str) -> str:
        """Return the outermost folder above `path` that the job has created, renamed or removed, or an empty text."""
        outermost = ""
        while path := path.rpartition("/")[0]:
            if path in self._replaced:
                outermost = path
        return outermost

    def changed_since_first_use(self, use: Use) -> bool:
        """Return whether the file differs from what the job has seen or left. Call this after reading its digest."""
        is_changed_by_other = use.has_changed and not self.is_updated_in_place(use)
        return is_changed_by_other or not is_same(use.state, stamp(use.place.path or "/"))

    def _add(self, spelled: str, access: Access, place: Place) -> None:
        if is_pseudo_file(place.path):
            return
        state = stamp(spelled)
        has_changed = not is_same(access.first_state, state)
        if state is None and spelled != place.path:  # A path such as "missing/../file" leads nowhere.
            state = stamp(place.path or "/")
            has_changed = has_changed and not is_same(access.first_state, state)
        use = self.by_path.get(place.path)
        if use is None:
            use = self.by_path[place.path] = Use(place, access.first_state, state, access.overwritten_first)
            use.is_only_appended = True
        elif place.is_relative:
            use.place = place
        use.is_read |= (access.read or access.executed) and not is_folder(state)
        use.is_only_appended &= access.only_appended
        use.is_listed |= access.listed
        use.is_written |= access.written or access.appended
        if use.first_entries is None and access.first_listing is not None:
            use.first_entries = {name.removesuffix("/") for name in access.first_listing}
        use.has_changed |= has_changed

    def _add_waypoint(self, place: Place) -> None:
        if place.path not in self.by_path and not is_pseudo_file(place.path):
            state = stamp(place.path or "/")
            self.by_path[place.path] = Use(place, state, state)

    def _is_new_link(self, path: str) -> bool:
        try:
            return os.path.islink(path) and os.lstat(path).st_ctime_ns >= self._started
        except OSError:
            return False
