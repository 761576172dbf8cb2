"""Reads uv's answer to what an installation would change, and makes a layer's key of it."""

import json
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import VERSION_PATTERN

from lanes import text
from lanes.system.file_status import hash_file

_CHANGE = re.compile(r"^ ([+-]) ([\w.-]+)(?:==| @ )(\S+)", re.MULTILINE)
# A refusal, such as 401 or 404, is an answer from the index. It is not among these.
_UNREACHABLE = re.compile(
    r"error sending request|dns error|tcp connect error|operation timed out|HTTP status server error"
    r"|network (connectivity is|was) disabled",
    re.IGNORECASE,
)
_PACKAGE = "the package "
_LOCAL_FILE = "the local file of "
_REPLACED = "the replaced package "


class Resolution(Struct, frozen=True):
    """What `uv pip install --dry-run` would install and remove."""

    installs: dict[str, str]  # Each package's version, or the URL that it comes from.
    removes: dict[str, str]

    def without(self, names: Collection[str]) -> "Resolution":
        """Return the resolution without these packages."""
        return Resolution(
            {name: source for name, source in self.installs.items() if name not in names},
            {name: source for name, source in self.removes.items() if name not in names},
        )

    def source_folders(self) -> dict[str, str]:
        """Return the path of each package that would be built from a folder on this machine."""
        paths = {name: local_path(source) for name, source in self.installs.items()}
        return {name: path for name, path in paths.items() if path and os.path.isdir(path)}

    def unpinned_urls(self) -> list[str]:
        """Return the packages that come from a URL whose content may change, such as the archive of a branch."""
        pinned = re.compile(r"^file:|^git\+.*@[0-9a-f]{40}|#sha256=")
        return [name for name, source in self.installs.items() if "://" in source and not pinned.search(source)]

    def local_files(self, find_links: Iterable[str]) -> dict[str, list[str]]:
        """Return the files on this machine that packages may come from. `find_links` are pip's folders.

        Unlike a release on an index, such a file can be replaced under the same version.
        """
        by_release = _files_by_release(find_links)
        files = {}
        for name, source in self.installs.items():
            if (path := local_path(source)) and os.path.isfile(path):
                files[name] = [path]
            elif paths := by_release.get(_release(name, source)):
                files[name] = paths
        return files

    def key(self, find_links: Iterable[str]) -> dict[str, str]:
        """Return the part of a layer's key that says which packages it holds."""
        key = {f"the version of {name} that it replaces": version for name, version in self.removes.items()}
        for name, source in self.installs.items():
            url = urlsplit(source)  # Only its end is kept, because the rest may hold a password.
            key[_PACKAGE + name] = os.path.basename(url.path) + url.fragment
        for name, paths in self.local_files(find_links).items():
            key[_LOCAL_FILE + name] = " ".join(sorted(set(map(hash_file, paths))))
        return key

    def replaced_key(self, venv: Path) -> dict[str, str]:
        """Return the part of a layer's key that says which files it replaces. An edit to a project changes those."""
        folders = metadata_folders(venv) if self.removes else {}
        records = {name: folders[name] / "RECORD" for name in self.removes if name in folders}
        return {_REPLACED + name: hash_file(str(path)) for name, path in records.items() if path.exists()}

    def matches(self, before: dict[str, str], after: dict[str, str]) -> bool:
        """Return whether an installer did what was resolved. The arguments are answers of `installed_packages`."""
        changed = {name for name, version in after.items() if before.get(name) != version}
        pinned = {name: version for name, version in self.installs.items() if "://" not in version}
        return changed <= self.installs.keys() <= after.keys() and all(
            _release(name, version) == _release(name, after[name]) for name, version in pinned.items()
        )


def parse_resolution(output: str) -> Resolution | None:
    """Return the resolution in the output of a dry run, or None if its lines do not add up to the totals it gives."""
    changes: dict[str, dict[str, str]] = {"+": {}, "-": {}}
    for sign, name, source in _CHANGE.findall(output):
        changes[sign][canonicalize_name(name)] = source
    total = re.search(r"^Would install (\d+)", output, re.MULTILINE)
    if "Would " not in output or len(changes["+"]) != (int(total[1]) if total else 0):
        return None
    return Resolution(changes["+"], changes["-"])


def is_unreachable(output: str) -> bool:
    """Return whether uv has failed because it could not reach a package index."""
    return bool(_UNREACHABLE.search(output))


def describe_changed_packages(old: dict[str, str], new: dict[str, str]) -> str | None:
    """Return a phrase for the packages in which two keys differ, such as "pytest went from 9.1 to 9.2", or None."""
    phrases = []
    for part in sorted(old | new):
        name = part.removeprefix(_PACKAGE)
        if name == part or old.get(part) == new.get(part):
            continue
        if part not in old:
            phrases.append(f"{name} {new[part]} is new")
        elif part not in new:
            phrases.append(f"{name} is no longer required")
        else:
            phrases.append(f"{name} went from {old[part]} to {new[part]}")
    return text.list_briefly(phrases) if phrases else None


def releases_in(key: dict[str, str]) -> list[str]:
    """Return the names of the packages in a layer's key, or none unless all of them are releases from an index."""
    packages = {part.removeprefix(_PACKAGE): source for part, source in key.items() if part.startswith(_PACKAGE)}
    return (
        list(packages)
        if all(re.fullmatch(VERSION_PATTERN, source, re.X | re.I) for source in packages.values())
        else []
    )


def has_local_parts(key: dict[str, str]) -> bool:
    """Return whether a layer's key depends on files on this machine, which may change while the index is away."""
    return any(part.startswith((_LOCAL_FILE, _REPLACED)) for part in key)


def metadata_folders(venv: Path) -> dict[str, Path]:
    """Return the `.dist-info` folder of each package in the environment."""
    folders = venv.glob("lib/*/site-packages/*.dist-info")
    return {canonicalize_name(folder.stem.rpartition("-")[0]): folder for folder in folders}


def installed_packages(venv: Path) -> dict[str, str]:
    """Return the version of each package in the environment."""
    return {name: folder.stem.rpartition("-")[2] for name, folder in sorted(metadata_folders(venv).items())}


def copied_projects(venv: Path) -> list[str]:
    """Return the names of the packages that were installed from a source folder, and are not editable."""
    paths = {name: folder / "direct_url.json" for name, folder in metadata_folders(venv).items()}
    origins = {name: json.loads(path.read_bytes()) for name, path in paths.items() if path.exists()}
    return [name for name, origin in origins.items() if "dir_info" in origin and not origin["dir_info"].get("editable")]


def local_path(url: str) -> str | None:
    """Return the path that a `file:` URL names, or None for any other text."""
    return unquote(urlsplit(url).path) if url.startswith("file:") else None


def _release(name: str, version: str) -> tuple[str, str]:
    return canonicalize_name(name), canonicalize_version(version)


def _files_by_release(folders: Iterable[str]) -> dict[tuple[str, str], list[str]]:
    """Return the wheels and source packages in the folders. A URL, or a folder that is missing, has none."""
    files: dict[tuple[str, str], list[str]] = {}
    for folder in folders:
        with suppress(OSError), os.scandir(local_path(folder) or folder) as entries:
            for entry in entries:
                if match := re.match(r"(.+?)-(\d[^-]*)(-.*\.whl|\.tar\.gz|\.zip)$", entry.name):
                    files.setdefault(_release(match[1], match[2]), []).append(entry.path)
    return files
