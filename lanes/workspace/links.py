"""Repairs the symbolic links in a project's copy, so that they give the same content without leaving the copy.

Only a broken link, or a link to a system path such as `/usr/lib`, may still point outside.
"""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from lanes.errors import JobError
from lanes.glob_walk import HOST
from lanes.system.filesystem import make_folders
from lanes.workspace.copy_files import copy_names
from lanes.workspace.ignored_tests import is_test_file

MAX_LINKED_BYTES = 2 << 30
MAX_LINKED_FILES = 200_000

# A link into one of these folders stays a link: it means the machine's files, or in a container the image's.
_SYSTEM_FOLDERS = frozenset(
    {"bin", "dev", "etc", "lib", "lib32", "lib64", "nix", "proc", "run", "sbin", "snap", "sys", "usr"}
    | {"Applications", "Library", "System"}
)


class LinkRepair:
    """Repairs the links in `target`, a copy of the folder `source`, by copying what they lead to.

    `source` is a real path. `is_left_out` says of a real path whether it must stay out of the copy.
    """

    def __init__(self, source: Path, target: Path, is_left_out: Callable[[Path], bool]) -> None:
        self.copied: list[str] = []  # The original paths of the files that were added to the copy.
        self.changed: list[Path] = []  # The links that were rewritten, replaced or removed.
        self._source = source
        self._target = target.resolve()
        self._is_left_out = is_left_out
        self._copies = {source: self._target}  # Where each original folder or file is in the copy.
        self._complete: set[Path] = set()  # The original folders that need no further copying.
        self._pending: deque[tuple[Path, Path]] = deque()  # Each link to repair, in the source and in the copy.
        self._bytes = 0
        self._files = 0

    def repair(self, links: Iterable[str], folders: Iterable[str]) -> None:
        """Repair the `links` of a copy that already has these `folders`. Both are relative to the top of the copy."""
        self._complete = {self._source, *(self._source / name for name in folders)}
        # The links that leave the copy are repaired first, so that the links that point to them can stay as they are.
        for name in sorted(links, key=lambda name: self._stays_inside(self._target / name)):
            self._pending.append((self._source / name, self._target / name))
        self._repair_pending()

    def copy_everything(self) -> None:
        """Copy all of the source into the empty target, and repair the links."""
        self._copy_folder(self._source, self._target, None)
        self._repair_pending()

    def _repair_pending(self) -> None:
        while self._pending:
            self._repair_link(*self._pending.popleft())

    def _repair_link(self, original: Path, link: Path) -> None:
        """Repair one `link` in the copy. `original` is the same link in the source.

        If the link's destination has a place in the copy, the link points there. A link to a system path keeps pointing
        to it, unless it leads to tests. Any other link is replaced by a copy of its destination, or removed if that
        destination is excluded. A broken link stays broken.
        """
        destination = Path(os.path.realpath(original))
        if os.path.islink(destination):  # The links form a loop, which is broken in the original too.
            return
        if in_copy := self._path_in_copy(destination):
            if not self._is_inside_excluded(destination):
                self._copy(destination, in_copy, original)
            if not self._stays_inside(link) or Path(os.path.realpath(link)) != in_copy:
                self._relink(link, os.path.relpath(in_copy, link.parent))
        elif not destination.exists():
            return
        elif self._is_system_path(destination) and not _leads_to_tests(link, destination):
            names_original = Path(os.readlink(link)).is_relative_to(self._source)
            if names_original or Path(os.path.realpath(link)) != destination:
                self._relink(link, str(destination))
        else:
            link.unlink()
            self.changed.append(link)
            if not self._is_left_out(destination):
                self._copies[destination] = link
                self._copy(destination, link, original)

    def _path_in_copy(self, original: Path) -> Path | None:
        """Return where a real path is, or would be, in the copy. Return None if it is outside everything copied."""
        for folder in (original, *original.parents):
            if folder in self._copies:
                return self._copies[folder] / original.relative_to(folder)
        return None

    def _is_inside_excluded(self, original: Path) -> bool:
        """Return whether the path, or a folder between it and the nearest copied folder, must stay out of the copy."""
        for path in (original, *original.parents):
            if path in self._copies:
                break
            if self._is_left_out(path):
                return True
        return False

    def _stays_inside(self, link: Path) -> bool:
        """Return whether the link is relative and stays in the copy, so that it still works if the copy is moved."""
        relative_target = os.path.normpath(link.parent.relative_to(self._target) / os.readlink(link))
        return not f"{relative_target}/".startswith(("/", "../"))

    def _is_system_path(self, destination: Path) -> bool:
        """Return whether the path is a device, a socket, `/`, `/tmp`, or below a system folder such as `/usr`.

        A system folder that holds the source itself does not count.
        """
        if not (destination.is_dir() or destination.is_file()):  # It is a device or a socket.
            return True
        if len(destination.parts) == 1 or destination == Path("/tmp").resolve():
            return True
        top_folder = destination.parts[1]
        return top_folder in _SYSTEM_FOLDERS and not self._source.is_relative_to(f"/{top_folder}")

    def _relink(self, link: Path, text: str) -> None:
        link.unlink()
        link.symlink_to(text)
        self.changed.append(link)

    def _copy(self, original: Path, in_copy: Path, link: Path) -> None:
        """Copy the file or folder `original`, which `link` leads to, unless the copy already has it."""
        if original.is_dir():
            self._copy_folder(original, in_copy, link)
        elif original.is_file() and not os.path.lexists(in_copy):
            self._record_copy(original, link)
            make_folders(in_copy.parent)
            shutil.copy2(original, in_copy)

    def _copy_folder(self, top: Path, in_copy: Path, link: Path | None) -> None:
        """Copy the files of a folder that the copy still lacks, and queue the links among them for repair."""
        pending = [(top, in_copy)]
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
                    self._record_copy(path, link)
                    names.append(str(path.relative_to(top)))
        self._pending += [(top / name, in_copy / name) for name in copy_names(top, in_copy, names).links]

    def _record_copy(self, original: Path, link: Path | None) -> None:
        """Record a file that is about to be copied for `link`. Raises `JobError` once links have added too much."""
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
    """Return whether a link points at a test file, a folder with test files, or a folder at or below `test(s)/`.

    Such tests must be copied, because a container's image may lack them, and test runners silently skip a broken link.
    """
    if destination.is_file():
        return is_test_file(link.name)
    if not destination.is_dir() or len(destination.parts) <= 2:  # It is a device, or all of /usr or /tmp.
        return False
    if not {"test", "tests"}.isdisjoint(destination.parts):
        return True
    with suppress(PermissionError):
        return any(map(is_test_file, os.listdir(destination)))
    return False
