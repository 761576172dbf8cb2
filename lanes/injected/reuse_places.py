"""Names paths in a way that stays the same in another run, checkout or machine, and knows which are never inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from .file_accesses import listing

REPOSITORY = "<repository>"
ENVIRONMENT = "<environment>"
PYTHON = "<python>"
HOME = "<home>"
WORKSPACE = "<workspace>"  # This temporary folder holds a job's copy of the repository, and its home.
JOB_FOLDER = "<job>"
NEEDS = "<needs>"
SCRATCH = "<scratch>"  # These folders are new in each run. They hold Lanes' own files, and the job's TMPDIR.

# Python, pytest and their tools rewrite these in every run. A source file stands in for its bytecode.
_TOOL_FILES = re.compile(
    r"/__pycache__(/.*\.nb[ic])?$"
    r"|/(\.hypothesis|pytest-cache-files-\w+)(/|$)"
    r"|/\.pytest_cache(/v(/cache(/.*)?|/random(ly)?_seed)?|/README\.md|/\.gitignore|/CACHEDIR\.TAG)?$"
    r"|\.(cpython|pypy)[-\w.]*\.pyc(\.\d+)?$"
)
_COVERAGE_DATA = re.compile(r"/\.coverage(\.(?!(toml|ini|cfg|json|xml|ya?ml|txt)$)[^/]*|-journal|-wal)?$")
# These appear in a folder because tools have run there, so they do not count in its listing.
_TOOL_ENTRIES = re.compile(r"(\.lanes|\.nox|\.tox|\.\w+_cache|\.DS_Store|\..*\.sw[a-p])/?$")


def is_coverage_data(path: str) -> bool:
    """Return whether a file has the name of coverage.py's data, which is no input unless a test only reads it."""
    return bool(_COVERAGE_DATA.search(path))


def is_tool_entry(name: str) -> bool:
    """Return whether an entry of a folder's listing is a tool's cache."""
    path = "/" + name.rstrip("/")
    return bool(_TOOL_ENTRIES.match(name) or _TOOL_FILES.search(path) or is_coverage_data(path))


class Places:
    """Translates between absolute paths and portable ones, such as `<repository>/src/app.py`.

    `folders` maps each place's name to its paths. The first path is the one that portable paths are turned back into.
    """

    def __init__(self, folders: Mapping[str, Sequence[str]]) -> None:
        self._folder_of: dict[str, str] = {}
        self._name_of: dict[str, str] = {}
        self.add(folders)

    def add(self, folders: Mapping[str, Sequence[str]]) -> None:
        """Add places, or further paths of a place. A path that has a name already keeps it."""
        self._add_spellings({name: [*paths, *map(os.path.realpath, paths)] for name, paths in folders.items()})

    def _add_spellings(self, spellings: Mapping[str, Sequence[str]]) -> None:
        for name, paths in spellings.items():
            self._folder_of.setdefault(name, paths[0])
            for path in paths:
                if path != "/":
                    self._name_of.setdefault(path, name)
        longest_first = sorted(self._name_of, key=len, reverse=True)
        self._folder = re.compile(f"({'|'.join(map(re.escape, longest_first))})(?![^/:;,\\s\"'])")
        self._start = re.compile(f"({'|'.join(map(re.escape, longest_first))})(?=/|$)").match

    @property
    def temporary_folder(self) -> str:
        """The job's `$TMPDIR`, as Lanes sets it."""
        return f"{self._folder_of[SCRATCH]}/tmp"

    def add_temporary_files(self) -> None:
        """Make each entry that the job's `$TMPDIR` has now an input, by giving it a place of its own.

        An earlier command may have installed or generated something there. If its name is random, the next run does not
        find it again, and so runs the tests that have used it.
        """
        names = [name.removesuffix("/") for name in listing(self.temporary_folder) or ()]
        prepared = [name for name in names if not name.startswith("pytest-of-")]
        folders = (self.temporary_folder, os.path.realpath(self.temporary_folder))  # A link's target keeps its place.
        self._add_spellings({f"<temporary {name}>": [f"{folder}/{name}" for folder in folders] for name in prepared})

    def portable(self, path: str) -> str:
        """Return the path with its place's name in front. A path outside all places stays as it is."""
        match = self._start(path)
        return self._name_of[match[0]] + path[match.end() :] if match else path

    def portable_text(self, text: str) -> str:
        """Return a text, such as the value of PATH, with the name of each place where its path was."""
        return self._folder.sub(lambda match: self._name_of[match[0]], text)

    def absolute(self, portable: str) -> str:
        """Return the path that a portable path stands for here."""
        name, slash, rest = portable.partition("/")
        return self._folder_of.get(name, name) + slash + rest

    def is_input(self, path: str) -> bool:
        """Return whether a test's result can depend on the state that this path had before the run."""
        return not (self.portable(path).startswith(SCRATCH) or _TOOL_FILES.search(path))

    def is_in_repository(self, path: str) -> bool:
        return self.portable(path).startswith(REPOSITORY)

    def is_above_a_place(self, path: str) -> bool:
        """Return whether the path is one of the folders that lead to a place, which differ between checkouts."""
        folder = path.rstrip("/") + "/"
        return any(spelling.startswith(folder) for spelling in self._name_of)

    def is_beside_the_repository(self, path: str) -> bool:
        """Return whether the path may have been reached by going up from the repository.

        In another checkout, the same code would then use another file.
        """
        portable = self.portable(path)
        if not portable.startswith(("/", HOME)) or portable.startswith(HOME + "/."):
            return False
        return os.path.commonpath([path, self._folder_of[REPOSITORY]]) != "/"


def shown(portable: str) -> str:
    """Return a portable path as a message shows it."""
    return portable.removeprefix(REPOSITORY + "/").replace(REPOSITORY, ".").replace(HOME, "~")
