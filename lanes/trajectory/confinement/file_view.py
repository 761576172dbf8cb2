"""Describes which of the machine's files a sandboxed agent may see. Both the hiding and the path check follow it."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from lanes.injected.sandbox_launcher import COVER, KEEP, LINK, READ, WRITE

MountStep = tuple[str, str, str]  # The launcher describes these.

# The names that Lanes gives to its own entries in the temporary folder: scratch folders, workspaces and others.
_LANES_ENTRY = re.compile(r"ln-[0-9a-f]{12}|tmp[0-9a-f]{8}([0-9a-f]{2})?|lanes-(\w+-)?\w{8}|build-\w{8}")


class FileView:
    """A set of rules about real paths. The rule for the nearest folder above a path applies to it.

    `own_folders` are the job's scratch folder and the folder around its workspace. Of these, and of the folders that
    Lanes makes beside them for other jobs, only what a rule shows is visible.
    """

    def __init__(self, checkout_roots: Iterable[Path], own_folders: Iterable[Path]) -> None:
        self.checkout_roots = set(checkout_roots)
        self._rules: dict[Path, str] = dict.fromkeys(self.checkout_roots, COVER)
        self._links: dict[Path, str] = {}
        self._own_folders = set(own_folders)
        self._temp_folders = {folder.parent for folder in self._own_folders}
        # If Lanes runs in a job of another Lanes, its own project and folders may lie in an entry of that one.
        self._around_project = {parent for path in (*self._rules, *self._own_folders) for parent in path.parents}
        self._ancestors = self._around_project | self._own_folders

    def hide(self, path: Path) -> None:
        """Hide a file or folder."""
        self._rules[path] = COVER
        self._ancestors.update(path.parents)

    def show(self, path: Path, writable: bool = False) -> None:
        """Show a file or folder, if it is hidden."""
        if writable or self.is_hidden(path):
            self._rules[path] = WRITE if writable else READ

    def show_link(self, path: Path) -> None:
        """Show a symbolic link itself, if it is hidden. What it leads to stays as it is."""
        if self.is_hidden(path):
            self._links[path] = os.readlink(path)

    def is_hidden(self, path: Path) -> bool:
        """Return whether the agent must not read this real path."""
        if path in self._links:
            return False
        for candidate in (path, *path.parents):
            if candidate in self._rules:
                return self._rules[candidate] == COVER
            if candidate.parent in self._own_folders:
                return os.path.lexists(candidate)
            if candidate not in self._own_folders and self._is_lanes_entry(candidate):
                return True
        return False

    def shows_something_in(self, folder: Path) -> bool:
        """Return whether the agent can see this real path, or an entry of it."""
        entries = (path for path in (*self._rules, *self._links) if path.parent == folder)
        return not all(map(self.is_hidden, (folder, *entries)))

    def is_above_hidden(self, path: Path) -> bool:
        """Return whether a search from this real path would reach something that is hidden."""
        return path in self._ancestors

    def is_writable(self, path: Path) -> bool:
        """Return whether this real path lies in one of the folders that were made for the agent."""
        return any(self._rules.get(candidate) == WRITE for candidate in (path, *path.parents))

    def mount_steps(self, private_temp: Path, with_other_entries: bool) -> list[MountStep]:
        """Return the steps that give a process this view, in order.

        Other jobs come and go while the agent runs. So each temporary folder is replaced by one in `private_temp`, in
        which the present entries that are not Lanes' own appear again. A probe can save time by leaving out those
        that hold nothing hidden.
        """
        steps: list[MountStep] = []
        for number, folder in enumerate(sorted(self._temp_folders)):
            replacement = private_temp / str(number)
            replacement.mkdir(parents=True, exist_ok=True)
            replacement.chmod(0o1777)
            steps.append((WRITE, str(folder), str(replacement)))
            steps += self._steps_for_entries(folder, replacement, with_other_entries)
        for path, kind in self._rules.items():
            if kind != COVER or not self.is_hidden(path.parent):
                steps.append((kind, str(path), str(path)))
        steps += [(LINK, str(path), text) for path, text in self._links.items()]
        return sorted(steps, key=lambda step: (step[1].count("/"), step[0] != KEEP))

    def _steps_for_entries(self, folder: Path, replacement: Path, with_other_entries: bool) -> Iterator[MountStep]:
        """Make a mount point in `replacement` for each entry of `folder` that stays visible, and yield its step.

        The launcher must not make them. The result cache observes it, and would take each entry for a file of the job.
        """
        if self.is_hidden(folder):  # TMPDIR is in the checkout.
            return
        around_project = set(map(str, self._around_project))
        for entry in os.scandir(folder):
            if entry.path not in around_project and (_LANES_ENTRY.fullmatch(entry.name) or not with_other_entries):
                continue
            mount_point = replacement / entry.name
            with suppress(FileNotFoundError, FileExistsError):  # The entry has vanished, or an earlier turn has it.
                if entry.is_symlink():
                    mount_point.symlink_to(os.readlink(entry))
                elif entry.is_dir():
                    mount_point.mkdir()
                else:
                    mount_point.touch(exist_ok=False)
            if not entry.is_symlink() and not mount_point.is_symlink():
                yield KEEP, entry.path, entry.path

    def _is_lanes_entry(self, path: Path) -> bool:
        is_named_so = path.parent in self._temp_folders and bool(_LANES_ENTRY.fullmatch(path.name))
        return is_named_so and path not in self._around_project
