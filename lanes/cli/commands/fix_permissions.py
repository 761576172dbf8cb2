"""Make you the owner of the files in the project that containers left owned by root."""

import argparse
import os
from pathlib import Path

from lanes.config.locate import find_root
from lanes.errors import LanesError, UsageError
from lanes.executors.docker.permissions import foreign_paths, restore_ownership
from lanes.text import count, list_briefly

EXAMPLE = "lanes fix-permissions build"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a file or folder inside the project")


def execute(args: argparse.Namespace) -> int:
    root = find_root(Path.cwd()).resolve()
    path = _resolve_inside_project(root, args.path)
    if os.getuid() == 0:
        print("The caller is root, so what root owns needs no change. Run it as the user who is to own the files.")
        return 0
    restored = restore_ownership(path, root)
    print(f"Gave back {count(restored, 'path')} under {args.path}.")
    still_owned_by_root = [os.path.relpath(entry) for entry, _ in foreign_paths(path)]
    if still_owned_by_root:
        raise LanesError(
            f"Root still owns {list_briefly(still_owned_by_root)}. A file that also has a name outside "
            f"{args.path} (a hard link) is left alone: delete this name, or give a PATH that holds all of them."
        )
    return 0


def _resolve_inside_project(root: Path, typed: Path) -> Path:
    """Return the real path for the PATH argument. Raise `UsageError` if it is outside `root`, a link, or missing."""
    path = Path(os.path.realpath(typed))
    if not path.is_relative_to(root):
        raise UsageError(f"{typed} leads to {path}, outside the project. Give a path below {root}.")
    if os.path.islink(typed):
        raise UsageError(f"{typed} is a link, and no link is followed. Give the folder itself: {path}.")
    if not os.path.lexists(path):
        raise UsageError(f"{typed} does not exist, or lies in a folder that you cannot enter. Give that folder.")
    return path
