"""Reads and writes the folder that the CI server caches. docs/reference/ci-cache.md describes its format."""

import os
import sys
from pathlib import Path

import msgspec

from lanes.carry.state_paths import is_behind_link
from lanes.errors import JobError, UsageError
from lanes.system.filesystem import atomic_write, remove_tree
from lanes.system.git import ANY_OWNER, git
from lanes.system.working_tree import find_git_top
from lanes.text import list_briefly

FORMAT = 1

# These are the names of the archives.
RESULTS = "results"
ENVIRONMENTS = "environments"
BUILT_PACKAGES = "built-packages"

# These are the names of the folders in `downloads`.
PIP = "pip"
UV = "uv"

_MANIFEST = "lanes-cache.json"
_DOWNLOADS = "downloads"


class UnusableCache(Exception):
    """The cache folder, or a part of it, must not be restored. The message is a clause that says why."""


class _Versioned(msgspec.Struct):
    """The one field of the manifest that every version of Lanes can read."""

    format: int


class Manifest(msgspec.Struct, kw_only=True):
    """Describes what a cache folder holds. It is written last, so a folder without one is incomplete."""

    format: int = FORMAT
    platform: str
    project: str  # Environments work only at the path at which they were made.
    saved: float  # This and the other times are in Unix time.
    downloads_since: float  # The downloads were last started afresh at this time.
    archives: dict[str, str] = {}  # The SHA-256 of each archive, by its name.
    job_seconds: dict[str, float] = {}


def this_platform() -> str:
    """Return the operating system and the processor type."""
    return f"{sys.platform} {os.uname().machine}"


class CacheFolder:
    """The folder at `path`, which need not exist, for the project in the real folder `project`.

    Lanes deletes what the folder holds. So `UsageError` is raised if it holds the project, the home or Lanes itself,
    or has other files and no manifest.
    """

    def __init__(self, path: Path, project: Path) -> None:
        self._top = find_git_top(project) or project
        path = Path(os.path.abspath(path))
        if path.is_relative_to(self._top) and is_behind_link(self._top, path):
            # A pull request can commit a link that leads anywhere on the machine.
            if not path.is_symlink() or is_behind_link(self._top, path.parent):
                raise UsageError(f"{path} lies behind a link in the checkout. Remove the link, or name another folder.")
            path.unlink()
        self.path = path.resolve()
        self.downloads = self.path / _DOWNLOADS
        for folder in (project, project / ".lanes", Path.home(), Path(sys.prefix)):
            self.refuse_to_hold(folder)
        if other_files := self._list_other_files():
            raise UsageError(
                f"{self.path} cannot be the cache folder, because it holds {list_briefly(other_files)}. "
                "Name an empty folder."
            )

    def refuse_to_hold(self, folder: Path) -> None:
        """Raise `UsageError` if `folder` is the cache folder or lies in it."""
        if folder.resolve().is_relative_to(self.path):
            raise UsageError(
                f"{self.path} cannot be the cache folder, because it holds {folder}. Name an empty folder."
            )

    def archive(self, name: str) -> Path:
        """Return the path of an archive."""
        return self.path / f"{name}.tar.zst"

    def _list_other_files(self) -> list[str]:
        """Return the entries that neither Lanes, pip nor uv has made, unless a manifest shows a cache folder."""
        if not self.path.is_dir():
            return [self.path.name] if self.path.exists() else []
        if os.path.lexists(self.path / _MANIFEST):
            return []
        archives = map(self.archive, (RESULTS, ENVIRONMENTS, BUILT_PACKAGES))
        own = {*archives, *self.path.glob(f".{_MANIFEST}.*.part"), self.downloads / PIP, self.downloads / UV}
        entries = list(self.path.iterdir())
        if self.downloads.is_dir():
            entries.remove(self.downloads)
            entries += self.downloads.iterdir()
        return sorted(str(entry.relative_to(self.path)) for entry in entries if entry not in own)

    def may_be_committed(self) -> bool:
        """Return whether git may track a file in the folder, as it does after a pull request has added one."""
        if not (self.path.is_relative_to(self._top) and (self._top / ".git").exists()):
            return False
        pathspec = f":(literal,icase){self.path.relative_to(self._top)}"
        try:
            return bool(git(self._top, *ANY_OWNER, "ls-files", "--", pathspec))
        except JobError:
            return True

    def read_manifest(self) -> Manifest:
        """Return the manifest. Raise `UnusableCache` if it is missing, damaged, or not meant for this machine."""
        try:
            data = (self.path / _MANIFEST).read_bytes()
            version = msgspec.json.decode(data, type=_Versioned).format
            if version != FORMAT:
                raise UnusableCache(f"it has format {version}, and this Lanes reads format {FORMAT}")
            manifest = msgspec.json.decode(data, type=Manifest)
        except FileNotFoundError:
            raise UnusableCache("no earlier run has saved anything there") from None
        except (OSError, ValueError, RecursionError) as error:
            raise UnusableCache(f"its {_MANIFEST} cannot be read ({error})") from None
        if manifest.platform != this_platform():
            raise UnusableCache(f"it was saved on {manifest.platform}")
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        """Write the manifest, which completes the folder."""
        with atomic_write(self.path / _MANIFEST) as file:
            file.write(msgspec.json.encode(manifest))

    def clear(self, keep_downloads: bool = False) -> None:
        """Leave an empty folder, or one that holds only the downloads."""
        self.path.mkdir(parents=True, exist_ok=True)
        remove_tree(self.path / _MANIFEST)
        for entry in list(self.path.iterdir()):
            if not (keep_downloads and entry == self.downloads and entry.is_dir() and not entry.is_symlink()):
                remove_tree(entry)
