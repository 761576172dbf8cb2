"""Describes files and folders, both while a build uses them and when Lanes later checks that they are unchanged."""

from __future__ import annotations

import os
import stat
from hashlib import sha256

from .file_accesses import listing

_BLOCK_BYTES = 1 << 20


def content_of(path: str) -> str:
    """Return the digest of a regular file's content, or an empty text if there is none to read."""
    if not os.path.isfile(path):
        return ""
    digest = sha256()
    try:
        with open(path, "rb", buffering=0) as file:
            while block := file.read(_BLOCK_BYTES):
                digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()


def kind_of(path: str) -> str:
    """Return a path's type and permissions, with the target if it is a link, or an empty text if it does not exist."""
    kind = ""
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            kind = f"{os.readlink(path)} -> "
            mode = os.stat(path).st_mode
    except (OSError, ValueError):
        return kind
    return kind + stat.filemode(mode)


def names_in(folder: str) -> list[str]:
    """Return the sorted names in a folder, except `__pycache__`. A folder's name ends with a slash."""
    return [name for name in listing(folder) or () if name != "__pycache__/"]
