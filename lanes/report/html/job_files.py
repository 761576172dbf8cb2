"""Lists the files in the folder of a job or a trial, and tells whether `report.html` may show them."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from lanes.results import LOG

MAX_FILES = 40

PATCH_FILE = "patch.diff"
TRANSCRIPT_FILE = "transcript.txt"
CALLS_FILE = "calls.json"
EMBEDDED_FILES = (LOG, PATCH_FILE, TRANSCRIPT_FILE, CALLS_FILE)


def list_files(folder: str, skipped_folders: Container[str] = ()) -> list[str]:
    """Return the relative paths of the first files in a folder, except for empty files and `skipped_folders`."""
    return list(islice(_walk(folder, skipped_folders), MAX_FILES))


def may_hold_secrets(folder: str) -> bool:
    """Return whether the folder has a `MAY-HOLD-SECRETS` marker, left by a secret scan that did not succeed.

    Only the log of such a folder may be published, and the page is published too.
    """
    from lanes.secrets.scan_folder import UNSAFE

    # A merge pools the shards' artifacts, but keeps each shard's marker in that shard's subfolder.
    path = Path(folder)
    return any(path.glob(UNSAFE)) or any(path.glob(f"*/{UNSAFE}"))


def _walk(folder: str, skipped_folders: Container[str]) -> Iterator[str]:
    """Yield the files breadth-first, with the `EMBEDDED_FILES` first, so that cutting the list does not lose them."""
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop(0)
        with suppress(OSError):
            entries = list(os.scandir(f"{folder}/{prefix}"))
            entries.sort(key=lambda entry: (entry.name not in EMBEDDED_FILES, entry.name))
            for entry in entries:
                path = prefix + entry.name
                if entry.is_file(follow_symlinks=False) and entry.stat().st_size:
                    yield path
                elif entry.is_dir(follow_symlinks=False) and path not in skipped_folders:
                    prefixes.append(f"{path}/")
