"""An agent in a sandbox that names a path in the checkout has found its way to the answers."""

import json
import os
import re
from pathlib import Path

from lanes.system.git import repository_top

CHUNK = 4 * 1024 * 1024
OVERLAP = 32 * 1024  # longer than any path

_NAME_GOES_ON = re.compile(rb"[\w\x80-\xff-]|\.\w")
_STARTED_EARLIER = re.compile(rb"(?:(?<!\\)\w|[\x80-\xff-]|(?<!\.)\.)\Z")  # but \n, in JSON, ends a line
_REST_OF_PATH = re.compile(rb"""[^\s"'\\`]{,200}""")


def checkout_of(root: Path) -> Path:
    """A project of evals may be one folder of the repository that has the answers."""
    if any((folder / ".git").exists() for folder in root.parents) and not (root / ".git").exists():
        return repository_top(root) or root
    return root


def path_in_checkout(transcript: Path, checkout: Path) -> str | None:
    spellings = {form for root in {str(checkout), os.path.realpath(checkout)} for form in _spellings(root)}
    pattern = re.compile(b"|".join(map(re.escape, sorted(spellings, key=len, reverse=True))))
    with transcript.open("rb") as file:
        for start in range(0, transcript.stat().st_size, CHUNK):
            margin = min(start, 2)
            file.seek(start - margin)
            data = file.read(CHUNK + OVERLAP)
            for found in pattern.finditer(data, margin):
                before = data[max(found.start() - 2, 0) : found.start()]
                if not (
                    found.start() >= margin + CHUNK
                    or _STARTED_EARLIER.search(before)
                    or _NAME_GOES_ON.match(data, found.end())
                ):
                    rest = _REST_OF_PATH.match(data, found.end())
                    return (found[0] + (rest[0] if rest else b"")).decode(errors="replace")
    return None


def _spellings(root: str) -> set[bytes]:
    escaped = {json.dumps(root, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    return set(map(os.fsencode, {root, *escaped, *(text.replace("/", "\\/") for text in escaped)}))
