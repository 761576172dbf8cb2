"""Finds the project folder, and the `lanes.yaml` and `noxfile.py` in it."""

import re
from pathlib import Path

from lanes.config.convert import mapping
from lanes.config.nodes import Node
from lanes.config.yaml_loader import read_yaml
from lanes.errors import UsageError

NOXFILE = "noxfile.py"


def find_root(start: Path) -> Path:
    """Return the nearest folder at or above `start` that has a `lanes.yaml`, or a noxfile that mentions "lanes".

    Raise `UsageError` if there is none.
    """
    for folder in (start, *start.parents):
        if yaml_file(folder) or noxfile_uses_lanes(folder):
            require_utf8(str(folder))
            return folder
    raise UsageError(
        f"No lanes are defined in {start} or above it.\n"
        "Run `lanes init` to write a lanes.yaml, or put @lanes.job on a session in noxfile.py."
    )


def require_utf8(*texts: str) -> None:
    """Raise `UsageError` if a path or an argument has bytes that are not UTF-8, which JSON reports cannot hold."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"{text!r} is not valid UTF-8. Rename or retype it.") from None


def yaml_file(root: Path) -> Path | None:
    """Return the folder's `lanes.yaml` or `lanes.yml`, or None. Raise `UsageError` if it has both.

    A broken link counts as the file, so that it is reported instead of being passed over.
    """
    paths = [path for path in (root / "lanes.yaml", root / "lanes.yml") if path.is_symlink() or path.exists()]
    if len(paths) > 1:
        raise UsageError(f"{root} has both lanes.yaml and lanes.yml. Keep one.")
    return paths[0] if paths else None


def noxfile_uses_lanes(root: Path) -> bool:
    """Return whether the folder has a noxfile that contains the word "lanes".

    Loading a noxfile is slow and runs its code, so its text is searched first.
    """
    path = root / NOXFILE
    return path.is_file() and bool(re.search(rb"(?<![a-z])lanes", path.read_bytes()))


def yaml_document(root: Path) -> dict[str, Node]:
    """Return the top-level keys of the project's YAML file, or nothing if it has no such file."""
    path = yaml_file(root)
    return mapping(read_yaml(path, path.name), "the file") if path else {}


def lanes_in_yaml(root: Path) -> list[str]:
    """Return the names of the lanes in the project's YAML file, without loading the noxfile."""
    lanes = yaml_document(root).get("lanes")
    return list(mapping(lanes, "'lanes'")) if lanes else []
