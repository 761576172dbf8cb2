"""Detects that an agent left its sandbox, by finding a path of the real checkout in its transcript.

The checkout holds the rules and the expected answers, so such a run proves nothing.
"""

import json
import os
import re
from pathlib import Path

from lanes.system.git import repository_top
from lanes.system.working_tree import find_git_top

CHUNK = 4 * 1024 * 1024
OVERLAP = 32 * 1024  # This is longer than any path, so no path is lost at the border of two chunks.

_NAME_CONTINUES = re.compile(rb"[\w\x80-\xff-]|\.\w")
_ENDS_INSIDE_PATH = re.compile(rb"(?:(?<!\\)\w|[\x80-\xff-]|(?<!\.)\.)\Z")  # JSON's \n is a line break, not a letter.
_REST_OF_PATH = re.compile(rb"""[^\s"'\\`]{,200}""")


def find_checkout(root: Path) -> Path:
    """Return the top of the Git repository that contains the project, or `root` if there is none above it.

    A project of evals may be one folder of a larger repository, whose other folders hold the answers.
    """
    if find_git_top(root) in (root, None):
        return root
    return repository_top(root) or root


def find_checkout_path(transcript: Path, checkout: Path) -> str | None:
    """Return the first path in the transcript file that is the checkout or lies below it, or None."""
    spellings = _spellings(str(checkout)) | _spellings(os.path.realpath(checkout))
    pattern = re.compile(b"|".join(map(re.escape, sorted(spellings, key=len, reverse=True))))
    with transcript.open("rb") as file:
        for start in range(0, transcript.stat().st_size, CHUNK):
            margin = min(start, 2)  # `_is_complete_path` looks at the two bytes before a match.
            file.seek(start - margin)
            data = file.read(CHUNK + OVERLAP)
            for match in pattern.finditer(data, margin):
                if match.start() < margin + CHUNK and _is_complete_path(data, match):
                    rest = _REST_OF_PATH.match(data, match.end())
                    assert rest
                    return (match[0] + rest[0]).decode(errors="replace")
    return None


def _is_complete_path(data: bytes, match: re.Match[bytes]) -> bool:
    """Return whether a match is really the checkout's path. For the checkout /repo, /x/repo and /repo2 are not."""
    before = data[max(match.start() - 2, 0) : match.start()]
    return not _ENDS_INSIDE_PATH.search(before) and not _NAME_CONTINUES.match(data, match.end())


def _spellings(path: str) -> set[bytes]:
    """Return the path as it is, and in each form that a JSON encoder may give it."""
    spellings = {path}
    for ensure_ascii in (True, False):
        escaped = json.dumps(path, ensure_ascii=ensure_ascii)[1:-1]
        spellings.update([escaped, escaped.replace("/", "\\/")])
    return set(map(os.fsencode, spellings))
