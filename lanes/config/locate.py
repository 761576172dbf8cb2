"""Finds the project's folder and its two files."""

import re
from pathlib import Path

from lanes.config.convert import mapping
from lanes.config.nodes import Node
from lanes.config.yaml_loader import read_yaml
from lanes.errors import UsageError

NOXFILE = "noxfile.py"


def find_root(start: Path) -> Path:
    """The nearest folder, from `start` up, that defines lanes."""
    for folder in (start, *start.parents):
        if yaml_file(folder) or noxfile_uses_lanes(folder):
            require_utf8(str(folder))
            return folder
    raise UsageError(
        f"No lanes are defined in {start} or above it.\n"
        "Run `lanes init` to write a lanes.yaml, or put @lanes.job on a session in noxfile.py."
    )


def require_utf8(*texts: str) -> None:
    """The reports are JSON, which cannot hold the bytes that a path or an argument may."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"{text!r} is not valid UTF-8. Rename or retype it.") from None


def yaml_file(root: Path) -> Path | None:
    found = [path for path in (root / "lanes.yaml", root / "lanes.yml") if path.is_symlink() or path.exists()]
    if len(found) > 1:
        raise UsageError(f"{root} has both lanes.yaml and lanes.yml. Keep one.")
    return found[0] if found else None


def noxfile_uses_lanes(root: Path) -> bool:
    """Loading a noxfile is slow and runs its code, so one that never says "lanes" is left alone."""
    path = root / NOXFILE
    return path.is_file() and bool(re.search(rb"(?<![a-z])lanes", path.read_bytes()))


def yaml_document(root: Path) -> dict[str, Node]:
    path = yaml_file(root)
    return mapping(read_yaml(path, path.name), "the file") if path else {}


def lanes_in_yaml(root: Path) -> list[str]:
    lanes = yaml_document(root).get("lanes")
    return list(mapping(lanes, "'lanes'")) if lanes else []
