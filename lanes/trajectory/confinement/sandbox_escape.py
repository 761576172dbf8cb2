"""Detects that an agent left its sandbox, by a path of the checkout in its transcript or a link in its workspace.

The checkout holds the rules and the expected answers, so such a run proves nothing.
"""

import json
import os
import re
from pathlib import Path

from lanes.globs import files_below
from lanes.trajectory.confinement.file_view import FileView
from lanes.trajectory.confinement.hidden_paths import real_path
from lanes.trajectory.tool_kinds import OTHER, kind_of
from lanes.trajectory.transcripts.model import Transcript

CHUNK = 4 * 1024 * 1024
OVERLAP = 32 * 1024  # This is longer than any path, so no path is lost at the border of two chunks.

_NAME_CONTINUES = re.compile(rb"[\w\x80-\xff-]|\.\w")
# JSON's \n is a line break, not a letter. After `:/` comes the host or the user of a URL.
_ENDS_INSIDE_PATH = re.compile(rb"(?:(?<!\\)\w|[\x80-\xff-]|(?<!\.)\.|:/)\Z")
_REST_OF_PATH = re.compile(rb"""(?:[^\s"'\\`]|\\/){,200}""")


def find_links_to_checkout(folder: Path, view: FileView) -> set[Path]:
    """Return the symbolic links below a folder that lead to something hidden."""
    links = set()
    for entry in files_below(folder).values():
        if entry.is_symlink() and view.is_hidden(real_path(entry.path)):
            links.add(Path(entry.path))
    return links


def find_checkout_path(transcript: Path, view: FileView) -> str | None:
    """Return the first hidden path that the transcript file names, or None. The path of a tool does not count."""
    search = _PathSearch(view)
    with transcript.open("rb") as file:
        for start in range(0, transcript.stat().st_size, CHUNK):
            margin = min(start, 2)  # `_is_complete_path` looks at the two bytes before a match.
            file.seek(start - margin)
            if path := search.first_path(file.read(CHUNK + OVERLAP), margin, margin + CHUNK):
                return path
    return None


def names_checkout(text: str, view: FileView) -> bool:
    """Return whether a hidden path of the checkout appears anywhere in the text."""
    data = os.fsencode(text)
    return _PathSearch(view).first_path(data, 0, len(data)) is not None


def find_read_from_outside(transcript: Transcript, view: FileView) -> str | None:
    """Describe the first call that has succeeded on a hidden path, or return None.

    Hiding does not bind a tool that runs elsewhere, such as an MCP server that the job's `setup` has started. A shell
    command, a search or a write can succeed without having found anything, so those do not count.
    """
    search = _PathSearch(view)
    calls = transcript.calls
    for call, status in enumerate(calls.statuses):
        if status != "ok":
            continue
        arguments = calls.arguments_json(call)
        path = search.first_path(arguments, 0, len(arguments))
        if path and kind_of(transcript, call) in ("read", OTHER, None):
            return f"call {call + 1} ({calls.names[call]}) succeeded on {path}"
    return None


class _PathSearch:
    """Finds the checkout's hidden paths in JSON or in plain text."""

    def __init__(self, view: FileView) -> None:
        self._view = view
        self._roots = {spelling: root for root in view.checkout_roots for spelling in _spellings(str(root))}
        self._pattern = re.compile(b"|".join(map(re.escape, sorted(self._roots, key=len, reverse=True))))

    def first_path(self, data: bytes, start: int, end: int) -> str | None:
        """Return the first hidden path that begins between the offsets `start` and `end`, or None."""
        for match in self._pattern.finditer(data, start):
            if match.start() < end and _is_complete_path(data, match):
                rest = _REST_OF_PATH.match(data, match.end())
                assert rest
                below = os.fsdecode(rest[0]).replace("\\/", "/")
                if not _is_tool(f"{self._roots[match[0]]}{below}", self._view):
                    return (match[0] + rest[0]).decode(errors="replace")
        return None


def _is_tool(path: str, view: FileView) -> bool:
    """Return whether a path in the checkout is visible. It may end in punctuation, or in a line number."""
    return not view.is_hidden(Path(os.path.normpath(re.sub(r"[:,;()<>\]].*|(?<=\w)\.$", "", path))))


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
