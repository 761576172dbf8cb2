"""Recognises, from their file names, the package files that a newer build has replaced."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_PACKAGE_FILE = re.compile(
    r"(?P<stem>.+?)"
    r"\.(?P<format>whl|egg|conda|zip|tgz|tar(?:\.\w+)?|jar|war|aar|pom|gem|crate|s?nupkg|vsix|apk|deb|rpm)"
    # A package's signature or checksum file counts as that package.
    r"(?:\.(?:asc|sig|md5|sha\d+|metadata|sigstore(?:\.json)?|publish\.attestation))?",
    re.IGNORECASE,
)
# A qualifier tells builds of one release apart: rc1, .dev3+g1a2b3c, -SNAPSHOT, -beta.2. A platform's name does not.
_QUALIFIER = r"(?:[-.~]?(?:snapshot|alpha|beta|pre|post|dev|rc|a|b)(?![a-z])(?:\.?\d+)?)*(?:\+[a-z\d.]+)?"
# This matches NAME-1.2.3 and a qualifier. Each format may put its own suffix of the qualifier in the place of %s.
_DOTTED = rf"(?P<name>.+?)[-_.]v?(?P<release>\d+(?:\.\d+)+)(?P<qualifier>{_QUALIFIER}%s)"
_ANY_STEM = re.compile(_DOTTED % "", re.IGNORECASE)
_SYSTEM_STEM = re.compile(_DOTTED % r"(?:-\d+)?", re.IGNORECASE)  # A .deb or .rpm adds the packager's revision.
# https://packaging.python.org/en/latest/specifications/binary-distribution-format/#file-name-convention
_WHEEL_STEM = re.compile(r"(?P<name>[^-]+)-(?P<release>\d+(?:\.\d+)*)(?P<qualifier>[^-]*)-")
_STEMS = {"whl": _WHEEL_STEM, "deb": _SYSTEM_STEM, "rpm": _SYSTEM_STEM}


class _Package(NamedTuple):
    name: str
    release: tuple[int, ...]
    qualifier: str


def superseded(files: Iterable[str], built: Iterable[str]) -> set[str]:
    """Return the paths among `files` that hold an older version of a package among `built`.

    Qualifiers have no order that all tools agree on, so another build of the same release counts as older.
    """
    built_packages = set(filter(None, map(_parse, built)))
    older = set()
    for path in files:
        package = _parse(path)
        if package is None or package in built_packages:
            continue
        if any(other.name == package.name and other.release >= package.release for other in built_packages):
            older.add(path)
    return older


def _parse(path: str) -> _Package | None:
    """Return the package that a file name stands for, or None if the name is not that of a versioned package."""
    file = _PACKAGE_FILE.fullmatch(path.rpartition("/")[2])
    if file is None:
        return None
    stem = _STEMS.get(file["format"].lower(), _ANY_STEM).match(file["stem"])
    if stem is None:
        return None
    name = re.sub(r"[-_.]+", "-", stem["name"]).lower()
    return _Package(name, tuple(map(int, stem["release"].split("."))), stem["qualifier"].lower())
