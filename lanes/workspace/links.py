"""Makes the links of a copy lead to what they lead to in the original, and never back into the original."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from lanes.errors import JobError
from lanes.globs import HOST
from lanes.system.filesystem import make_folders
from lanes.workspace.copy_files import copy_names
from lanes.workspace.ignored_tests import is_test_file

MAX_LINKED_BYTES = 2 << 30
MAX_LINKED_FILES = 200_000

# A link into one of these names a part of the machine, and in a container a part of the image.
_SYSTEM_FOLDERS = frozenset(
    {"bin", "dev", "etc", "lib", "lib32", "lib64", "nix", "proc", "run", "sbin", "snap", "sys", "usr"}
    | {"Applications", "Library", "System"}
)


class LinkRepair:
    """Repairs the links in `target`, a copy of the folder `source`, by copying what they lead to.

    `source` is a real path. `is_left_out` says of a real path whether it must stay out of the copy.
    """

    def __init__(self, source: Path, target: Path, is_left_out: Callable[[Path], bool]) -> None:
        self.copied: list[str] = []  # the originals of the files that it added
        self.changed: list[Path] = []  # the links that it rewrote, replaced or removed
        self._source = source
        self._target = target.resolve()
        self._is_left_out = is_left_out
        self._copies = {source: self._target}  # where each original folder or file is in the copy
        self._complete: set[Path] = set()  # original folders from which nothing more is wanted
        self._pending: deque[tuple[Path, Path]] = deque()
        self._bytes = 0
        self._files = 0

    def repair(self, links: Iterable[str], folders: Iterable[str]) -> None:
        """Repair the links of a copy that has these folders already. Both are paths from its top."""
        self._complete = {self._source, *(self._source / name for name in folders)}
        # Links that leave come first, so that the links that lead to them can stay as they are.
        for name in sorted(links, key=lambda name: self._stays_inside(self._target / name)):
            self._pending.append((self._source / name, self._target / name))
        self._repair_pending()

    def copy_everything(self) -> None:
        """Fill an empty copy with all of the original."""
        self._copy_folder(self._source, self._target, None)
        self._repair_pending()

    def _repair_pending(self) -> None:
        while self._pending:
            self._repair(*self._pending.popleft())

    def _repair(self, original: Path, link: Path) -> None:
        destination = Path(os.path.realpath(original))
        if os.path.islink(destination):  # a loop of links, which leads nowhere in either place
            return
        if place := self._place_of(destination):
            if not self._lies_in_left_out(destination):
                self._copy(destination, place, original)
            if not self._stays_inside(link) or Path(os.path.realpath(link)) != place:
                self._relink(link, os.path.relpath(place, link.parent))
        elif not destination.exists():
            return
        elif self._belongs_to_machine(destination) and not _leads_to_tests(link, destination):
            names_original = Path(os.readlink(link)).is_relative_to(self._source)
            if names_original or Path(os.path.realpath(link)) != destination:
                self._relink(link, str(destination))
        else:
            link.unlink()
            self.changed.append(link)
            if not self._is_left_out(destination):
                self._copies[destination] = link
                self._copy(destination, link, original)

    def _place_of(self, original: Path) -> Path | None:
        for folder in (original, *original.parents):
            if folder in self._copies:
                return self._copies[folder] / original.relative_to(folder)
        return None

    def _lies_in_left_out(self, original: Path) -> bool:
        for path in (original, *original.parents):
            if path in self._copies:
                break
            if self._is_left_out(path):
                return True
        return False

    def _stays_inside(self, link: Path) -> bool:
        """Return whether the link's text would hold wherever the copy is put, as in a container."""
        way = os.path.normpath(link.parent.relative_to(self._target) / os.readlink(link))
        return not f"{way}/".startswith(("/", "../"))

    def _belongs_to_machine(self, destination: Path) -> bool:
        if not (destination.is_dir() or destination.is_file()):  # a device or a socket
            return True
        if len(destination.parts) == 1 or destination == Path("/tmp").resolve():
            return True
        first = destination.parts[1]
        return first in _SYSTEM_FOLDERS and not self._source.is_relative_to(f"/{first}")

    def _relink(self, link: Path, text: str) -> None:
        link.unlink()
        link.symlink_to(text)
        self.changed.append(link)

    def _copy(self, original: Path, place: Path, link: Path) -> None:
        if original.is_dir():
            self._copy_folder(original, place, link)
        elif original.is_file() and not os.path.lexists(place):
            self._count(original, link)
            make_folders(place.parent)
            shutil.copy2(original, place)

    def _copy_folder(self, top: Path, place: Path, link: Path | None) -> None:
        """Copy what the copy lacks of a folder. The links in it are queued."""
        pending = [(top, place)]
        names = []
        while pending:
            folder, copy = pending.pop()
            if folder in self._complete:
                continue
            self._complete.add(folder)
            make_folders(copy)
            for name, entry in (HOST.entries(str(folder)) or {}).items():
                path = folder / name
                if path == self._target or self._is_left_out(path):
                    continue
                exists = os.path.lexists(copy / name)
                if path in self._copies:
                    if not exists:
                        (copy / name).symlink_to(os.path.relpath(self._copies[path], copy))
                elif entry.is_dir(follow_symlinks=False):
                    pending.append((path, copy / name))
                elif not exists:
                    self._count(path, link)
                    names.append(str(path.relative_to(top)))
        self._pending += [(top / name, place / name) for name in copy_names(top, place, names).links]

    def _count(self, original: Path, link: Path | None) -> None:
        """Record a file that is about to be copied for the sake of `link`, unless that takes the copy too far."""
        self.copied.append(str(original))
        if link is None:
            return
        self._bytes += original.lstat().st_size
        self._files += 1
        if self._bytes > MAX_LINKED_BYTES or self._files > MAX_LINKED_FILES:
            raise JobError(
                f"its copy cannot take what the link {link} leads to: links may add {MAX_LINKED_BYTES >> 30} GiB "
                f"in {MAX_LINKED_FILES:,} files. Link to less, or keep the link out of git and make it in 'setup'."
            )


def _leads_to_tests(link: Path, destination: Path) -> bool:
    """Tell whether the link brings in tests. A container's image may lack them, and runners pass over a broken link."""
    if destination.is_file():
        return is_test_file(link.name)
    if not destination.is_dir() or len(destination.parts) <= 2:  # a device, or all of /usr or /tmp
        return False
    if not {"test", "tests"}.isdisjoint(destination.parts):
        return True
    with suppress(PermissionError):
        return any(map(is_test_file, os.listdir(destination)))
    return False
