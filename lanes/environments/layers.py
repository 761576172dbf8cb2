"""Keeps what one installation did to a virtual environment, so that it can be taken out and put back by renaming.

A session may install, run a command, and install more. With a layer for each installation, every command sees only the
packages that it would see in a fresh environment.

A layer's folder has a manifest and two trees that mirror the environment. While the layer is out, `installed/` holds
the files that it brings. While it is in, `replaced/` holds the files that it displaces, as an upgrade does.
"""

import csv
import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from lanes.environments.contents import FOLDER, Snapshot, below, describe_file, differences, display_name, snapshot
from lanes.environments.store import read_record, write_record
from lanes.system.bytecode import delete_bytecode
from lanes.system.filesystem import remove_tree

FORMAT = 1


class Manifest(msgspec.Struct, kw_only=True):
    """What a layer holds, and what it was made from."""

    format: int = FORMAT
    key: dict[str, str]  # Everything that decided the layer's contents, by a name that a message can show.
    request: str = ""  # A digest of what the session asked for, which is known even without the package index.
    source_folders: dict[str, bool] = {}  # The folders that a requirements file names, and whether each is editable.
    files: Snapshot = {}
    brings: list[bytes] = []  # The paths that move into the environment. A folder moves as a whole.
    displaces: list[bytes] = []  # The paths that have to move out first.
    shares: Snapshot = {}  # The files of its packages that an earlier layer had already brought.


def read_manifest(path: Path) -> Manifest | None:
    """Return the manifest in the file, or None if it is missing, damaged or of another format."""
    manifest = read_record(path, Manifest)
    return manifest if manifest and manifest.format == FORMAT else None


def restore(tree: Path, manifest: Manifest, manifest_path: Path) -> tuple[str | None, list[bytes]]:
    """Delete from `tree` what the manifest does not list, unless a listed file was changed or removed.

    Return a phrase for such damage or None, and the paths that were deleted.
    """
    try:
        current = snapshot(tree, manifest.files)
        found = differences(manifest.files, current)
        if damage := found.describe_damage():
            return damage, []
        for path in found.added:
            remove_tree(tree / os.fsdecode(path))
    except OSError as error:
        return f"its files cannot be checked ({error.strerror})", []
    if not found.added and current != manifest.files:  # With the new signatures, the next check reads fewer files.
        manifest.files = current
        write_record(manifest_path, manifest)
    return None, found.added


class Layer:
    """One installation into the environment `venv`. `manifest` is None if there is none to reuse."""

    def __init__(self, folder: Path, venv: Path) -> None:
        self.folder = folder
        self._venv = venv
        self._manifest_path = folder / "manifest"
        self._installed = folder / "installed"
        self._replaced = folder / "replaced"
        self._marker = folder / "applied"
        self.manifest = read_manifest(self._manifest_path)

    @property
    def is_in(self) -> bool:
        """Whether the layer's files are in the environment."""
        return self.manifest is not None and self._marker.exists()

    def take_out(self) -> None:
        """Move the layer's files out of the environment, and those that it displaced back in."""
        if self.manifest and self.is_in:
            _refuse_links_above([*self.manifest.brings, *self.manifest.displaces], self._venv)
            _move(self.manifest.brings, self._venv, self._installed)
            _move(self.manifest.displaces, self._replaced, self._venv)
            self._delete_ambiguous_bytecode(self._installed)
            self._marker.unlink()

    def check(self) -> tuple[str | None, list[bytes]]:
        """Check the files of a layer that is out, as `restore` does. Discard the layer if it is damaged."""
        assert self.manifest is not None
        self._installed.mkdir(exist_ok=True)
        damage, deleted = restore(self._installed, self.manifest, self._manifest_path)
        if damage:
            self.discard()
        return damage, deleted

    def put_in(self) -> bool:
        """Move the layer into the environment. Return False, and change nothing, if it does not fit there."""
        assert self.manifest is not None
        displaces = set(self.manifest.displaces)
        root = os.fsencode(self._venv) + b"/"
        for path in {*self.manifest.brings, *displaces}:
            if os.path.lexists(root + path) != (path in displaces):
                return False
        for path, entry in self.manifest.shares.items():
            if not os.path.isfile(root + path) or describe_file(root + path, entry)[1] != entry[1]:
                return False
        self._marker.touch()
        _move(displaces, self._venv, self._replaced)
        _move(self.manifest.brings, self._installed, self._venv)
        self._delete_ambiguous_bytecode(self._replaced)
        return True

    def discard(self) -> None:
        """Delete a layer that is out."""
        for path in self.manifest.brings if self.manifest else ():
            if path.endswith(b".py"):
                delete_bytecode(self._venv / os.fsdecode(path))
        remove_tree(self.folder)
        self.manifest = None

    def back_up(self, before: Snapshot, packages: Iterable[Path] = ()) -> None:
        """Save the files that an installer is about to replace. Call `record` after it has run.

        `packages` are the `.dist-info` folders of those that it may remove.

        An installer deletes a package's files before it writes new ones, so a hard link keeps the old content. The
        exception is `RECORD`, which uv rewrites when it marks an installed package as requested.
        """
        backup = os.fsencode(self.folder / "backup") + b"/"
        root = os.fsencode(self._venv) + b"/"
        remove_tree(self.folder / "backup")
        os.makedirs(backup)
        at_risk = {os.fsencode(os.path.relpath(path, self._venv)) for path in _files_of(packages)}
        for path in before:
            is_record = path.endswith(b".dist-info/RECORD")
            if is_record or (path in at_risk and before[path][1] != FOLDER):
                os.makedirs(os.path.dirname(backup + path), exist_ok=True)
                (shutil.copy2 if is_record else _link_or_copy)(root + path, backup + path)

    def record(self, manifest: Manifest, before: Snapshot, known: Snapshot) -> bool:
        """Make the layer of what has changed since the snapshot `before`. Return whether it can be taken out again.

        `known` may hold files of the environment as it is now, which then need not be read.
        """
        after = snapshot(self._venv, known)
        found = differences(before, after)
        manifest.brings = found.added + found.changed
        manifest.displaces = found.removed + found.changed
        manifest.files = below(after, manifest.brings)
        listed = (path for folder in found.added for path in _files_of_package(self._venv, folder))
        manifest.shares = {path: after[path] for path in listed if path in after and path not in manifest.files}
        for path in manifest.brings:
            while path := os.path.dirname(path):
                manifest.files[path] = (b"", FOLDER)
        backup = self.folder / "backup"
        if not all(os.path.lexists(backup / os.fsdecode(path)) for path in manifest.displaces):
            self.discard()
            return False
        remove_tree(self._replaced)
        _move(manifest.displaces, backup, self._replaced)
        remove_tree(backup)
        self.save(manifest)
        self._marker.touch()
        return True

    def undo(self, before: Snapshot) -> None:
        """Return the environment to the snapshot `before` as far as the backup allows, and delete the layer."""
        if self.record(Manifest(key={}), before, before):
            self.take_out()
        self.discard()

    def save(self, manifest: Manifest) -> None:
        """Store a new manifest."""
        self.manifest = manifest
        write_record(self._manifest_path, manifest)

    def _delete_ambiguous_bytecode(self, other_tree: Path) -> None:
        """Delete the bytecode of each module that Python cannot tell from the version which it has just replaced."""
        for path in self.manifest.displaces if self.manifest else ():
            if path.endswith(b".py"):
                module = os.fsdecode(path)
                with suppress(FileNotFoundError):
                    new, old = (self._venv / module).stat(), (other_tree / module).stat()
                    if (new.st_size, int(new.st_mtime)) == (old.st_size, int(old.st_mtime)):
                        delete_bytecode(self._venv / module)


def _files_of_package(venv: Path, folder: bytes) -> Iterator[bytes]:
    """Yield the paths that `RECORD` lists, if `folder` holds a package's metadata."""
    if folder.endswith(b".dist-info"):
        with suppress(FileNotFoundError):
            for row in (venv / os.fsdecode(folder) / "RECORD").read_bytes().splitlines():
                yield os.path.normpath(os.path.join(os.path.dirname(folder), row.rsplit(b",", 2)[0]))


def _refuse_links_above(paths: Iterable[bytes], venv: Path) -> None:
    """Raise `OSError` if one of the paths lies behind a link. The files there are not Lanes' own."""
    root = os.fsencode(os.path.realpath(venv))
    for folder in set(map(os.path.dirname, paths)) - {b""}:
        if os.path.realpath(os.path.join(root, folder)) != os.path.join(root, folder):
            raise OSError(errno.ELOOP, f"{display_name(folder)} was replaced by a link")


def _files_of(packages: Iterable[Path]) -> Iterator[str]:
    """Yield the path of each file that the packages with these `.dist-info` folders have installed."""
    for folder in packages:
        with suppress(FileNotFoundError), (folder / "RECORD").open(encoding="utf-8", newline="") as record:
            yield from (os.path.join(folder.parent, row[0]) for row in csv.reader(record) if row)
        yield from map(str, folder.iterdir())  # A `RECORD` may leave out some of the metadata.


def _link_or_copy(source: bytes, target: bytes) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # Some file systems have no hard links.
        shutil.copy2(source, target, follow_symlinks=False)


def _move(paths: Iterable[bytes], source: Path, target: Path) -> None:
    """Move the paths that exist from one tree to another. A later check finds what was missing."""
    for path in map(os.fsdecode, paths):
        if os.path.lexists(source / path):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            remove_tree(target / path)
            os.rename(source / path, target / path)
