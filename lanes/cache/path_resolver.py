"""Resolves the paths that a job has used as the kernel did, and notes the links and folders on the way."""

import os
from typing import NamedTuple

from lanes.injected.file_accesses import MAX_LINKS, is_pseudo_file


class Place(NamedTuple):
    """A path without links or "..". The root folder's is empty."""

    path: str
    is_relative: bool = False  # The way here has left the repository by "..", so it starts anew in each checkout.


_ROOT = Place("")


def is_within(path: str, folder: str) -> bool:
    """Return whether `path` is `folder` or lies below it. Both must be normalized."""
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/")


class PathResolver:
    """Resolves absolute paths. `top` is the top of the repository."""

    def __init__(self, top: str) -> None:
        self.waypoints: set[Place] = set()  # Each link that was followed, and each folder that was left by "..".
        self._top = top
        self._folders: dict[str, Place] = {}
        self._links_left = MAX_LINKS

    def entry(self, path: str) -> Place:
        """Return the place that `path` names. If that is a link, it is not followed."""
        folder, _, name = path.rstrip("/").rpartition("/")
        self._links_left = MAX_LINKS
        if folder not in self._folders:
            self._folders[folder] = self._walk(_ROOT, folder)
        return self._step(self._folders[folder], name)

    def follow(self, place: Place) -> Place:
        """Return the place to which the link at `place` leads, or `place` itself if there is no link."""
        if is_pseudo_file(place.path):  # A link in /proc means something else to each process.
            return place
        try:
            target = os.readlink(place.path)
        except OSError:
            return place
        if not self._links_left:
            return place
        self._links_left -= 1
        self.waypoints.add(place)
        folder = Place(place.path.rpartition("/")[0], place.is_relative)
        return self._walk(_ROOT if target.startswith("/") else folder, target)

    def _walk(self, place: Place, path: str) -> Place:
        for name in path.split("/"):
            if name not in ("", "."):
                place = self.follow(self._step(place, name))
        return place

    def _step(self, folder: Place, name: str) -> Place:
        if name in ("", "."):
            return folder
        if name != "..":
            return Place(f"{folder.path}/{name}", folder.is_relative)
        self.waypoints.add(folder)
        return Place(folder.path.rpartition("/")[0], folder.is_relative or folder.path == self._top)
