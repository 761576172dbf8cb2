"""Decides where the paths that an agent has used lead, on a system where the checkout could not be hidden."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from lanes.trajectory.confinement.file_view import FileView
from lanes.trajectory.confinement.hidden_paths import real_path

_MAX_FOLDERS = 200
_MAX_MATCHES = 10_000
_MAX_PATH_LENGTH = 4096
_STREAMS = re.compile(r"/dev/(null|zero|u?random|std(in|out|err)|tty|fd/\d+)|/proc/(cpuinfo|meminfo|version)")
# Links here lead elsewhere for each process, and a device holds every file of its disk.
_KERNEL_FOLDERS = re.compile(r"/+(proc|dev)/")
# What is written to these files decides what later commands do.
_SETTINGS = re.compile(r"/\.git(/|attributes$|modules$)")


class Escape(Exception):
    """A path leads into the checkout."""


class Unplaced(Exception):
    """Lanes cannot tell which files a call has read."""


class PathCheck:
    """Follows the state of an agent's shell and files through a transcript, and places each path.

    A transcript does not show which branch of a script ran, nor whether a `cd` has lasted until the next call. So the
    state is everything that is possible: a set of current folders, and a set of values for each variable.
    """

    def __init__(self, view: FileView, start: Path, env: Mapping[str, str]) -> None:
        self.folders = {str(start)}
        self.variables = {name: {value} for name, value in env.items()}
        self.has_written = False  # Code in the workspace may be the agent's own by now.
        self.has_made_links = False
        self.runs_in_background = False  # Code of the project may still be running.
        self._view = view
        self._latest = str(start)  # The current folder if each `cd` has run and lasted.
        self._home = env.get("HOME", "/")
        path = env.get("PATH", os.defpath)
        self._program_folders = {real_path(start / entry) for entry in path.split(os.pathsep)}

    @property
    def state(self) -> object:
        """A value that changes whenever something is learnt that could affect a later path."""
        values = sum(map(len, self.variables.values()))
        return len(self.folders), self._latest, values, self.has_written, self.has_made_links

    def place(self, text: str, is_glob: bool = False, searches: bool = False, writes: bool = False) -> None:
        """Raise `Escape` if the path may lead into the checkout, or `Unplaced` if that cannot be ruled out.

        `searches` says that the program may read everything below the path.
        """
        doubt = ""
        for path in self._spellings(text, is_glob):
            if _STREAMS.fullmatch(path):
                continue
            if _passes_kernel_folder(path):
                doubt = f"what {text} leads to depends on the process"
                continue
            real = real_path(path)
            if self._view.is_hidden(real):
                raise Escape(f"{text} leads to {real}" if text != str(real) else f"it used {text}")
            if searches and self._view.is_above_hidden(real):
                doubt = f"a search from {text} can reach it"
            elif writes and self._is_setting(real):
                doubt = f"it wrote to {text}, which can change what later commands do"
        if is_glob and self._may_have_matched_more(text):
            doubt = f"{text} may have matched files that are gone"
        if doubt:
            raise Unplaced(doubt)

    def note_write(self) -> None:
        """Record that the agent has written a file."""
        self.has_written = True
        if self.runs_in_background:
            raise Unplaced("it changed files while a program ran in the background")

    def change_folder(self, text: str, is_glob: bool = False) -> None:
        """Add the folders that a `cd` to this path may have led to."""
        self.place(text, is_glob)
        self._latest = os.path.normpath(os.path.join(self._latest, text))
        reached = {self._latest}
        for path in self._spellings(text, is_glob):
            # The shell takes `..` as the folder before a link, and with `cd -P` as the one above the link's target.
            for folder in (os.path.normpath(path), os.path.realpath(path)):
                if os.path.isdir(folder):
                    reached.add(folder)
        if len(self.folders | reached) > _MAX_FOLDERS:
            raise Unplaced("it changed its folder too often")
        self.folders |= reached

    def program_name(self, word: str) -> str:
        """Return the bare name if the word is the full path of a program on the PATH, and otherwise the word."""
        folder, name = os.path.split(word)
        return name if word.startswith("/") and real_path(folder) in self._program_folders else word

    def is_in_workspace(self, text: str) -> bool:
        """Return whether the path leads into the agent's own folders, from each folder that may be the current one."""
        return all(self._view.is_writable(real_path(path)) for path in self._spellings(text, is_glob=False))

    def _spellings(self, text: str, is_glob: bool) -> Iterator[str]:
        """Yield the absolute path from each possible folder, and what it matches if it is a glob."""
        if "\0" in text or len(text) > _MAX_PATH_LENGTH:  # The system refuses such a path.
            return
        for folder in ["/"] if text.startswith("/") else sorted(self.folders):
            yield os.path.join(folder, text)
            if is_glob:  # `**` counts as `*`. From a folder where that would matter, the glob is in doubt anyway.
                matches = glob.iglob(text, root_dir=folder, include_hidden=True)
                for match in islice(matches, _MAX_MATCHES):
                    yield os.path.join(folder, match)

    def _may_have_matched_more(self, pattern: str) -> bool:
        """Return whether a glob may have matched hidden paths when it ran, although it matches none now."""
        parts = pattern.split("/")
        for index, part in enumerate(parts):
            if not glob.has_magic(part):
                continue
            if part.startswith(".") and fnmatchcase("..", part) and index < len(parts) - 1:
                return True  # In most shells, `.*` matches `..`.
            prefix = "/".join([*parts[:index], ""])
            if any(self._view.is_above_hidden(real_path(path)) for path in self._spellings(prefix, is_glob=False)):
                return True
        return False

    def _is_setting(self, real: Path) -> bool:
        """Return whether a file is a shell's or a tool's setting, or may be found as a program."""
        is_dotfile_of_home = str(real).startswith(f"{self._home}/.")
        is_program = real in self._program_folders or real.parent in self._program_folders
        return is_dotfile_of_home or is_program or bool(_SETTINGS.search(str(real)))


def _passes_kernel_folder(path: str) -> bool:
    """Return whether resolving the path goes through /proc or /dev."""
    return any(_KERNEL_FOLDERS.match(f"{os.path.realpath(parent)}/") for parent in Path(path).parents)
