"""Which files of a build context `.dockerignore` leaves.

The rules are those of https://github.com/moby/patternmatcher. The Docker SDK's own matcher is not used, because it
ignores case.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_TOKEN = re.compile(r"\*\*/?|\\.|\[(?:\\.|[^\]\\])+\]|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[\\]")


class Pattern:
    """One line of `.dockerignore`. Raises `ValueError` for a line that Docker refuses."""

    def __init__(self, line: str) -> None:
        self.is_exception = line.startswith("!")
        text = line.removeprefix("!").strip()
        if not text:
            raise ValueError(f"{line!r} names no file")
        self._text = posixpath.normpath(text).lstrip("/")
        try:
            self._regex = re.compile(_translate(self._text), re.DOTALL)
        except re.error:
            raise ValueError(f"{line!r} is not a valid pattern") from None

    def matches(self, path: str) -> bool:
        """Return whether the pattern matches `path`, or one of the folders that hold it."""
        while path:
            if self._regex.fullmatch(path):
                return True
            path = posixpath.dirname(path)
        return False

    def may_match_below(self, folder: str) -> bool:
        """Return False only if the pattern is sure to match nothing in `folder`."""
        fixed_start = _WILDCARD.split(self._text)[0]
        return fixed_start.startswith(f"{folder}/") or f"{folder}/".startswith(fixed_start)


def _translate(pattern: str) -> str:
    """Return the regular expression for a pattern."""
    if pattern.startswith("**") and not _WILDCARD.search(pattern[2:]) and not pattern.startswith("**/"):
        return ".*" + re.escape(pattern[2:])  # Docker takes `**.log` as "ends with .log"
    regex = ""
    for found in _TOKEN.finditer(pattern):
        token = found[0]
        if token.startswith("**"):
            regex += ".*" if found.end() == len(pattern) else "(?:.*/)?"
        elif token == "*":
            regex += "[^/]*"
        elif token == "?":
            regex += "[^/]"
        elif token.startswith(("[", "\\")):
            regex += token  # a character class or an escape, which Docker also hands to its regular expression
        else:
            regex += re.escape(token)
    return regex


def parse(text: str) -> list[Pattern]:
    """Return the patterns in the text of an ignore file. A `#` starts a comment only in the first column."""
    lines = [line.strip() for line in text.split("\n") if not line.startswith("#")]
    return [Pattern(line) for line in lines if line]


def included_paths(context: Path, patterns: list[Pattern]) -> list[str]:
    """Return the files, links and folders that belong to the build context, each folder before its content."""
    return list(_walk(context, "", patterns))


def _walk(folder: Path, prefix: str, patterns: list[Pattern]) -> Iterator[str]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        # Run folders hold logs, which no image should get, and they would give every run a new image.
        if entry.name == ".lanes":
            continue
        path = prefix + entry.name
        is_folder = entry.is_dir(follow_symlinks=False)
        if not _is_ignored(path, patterns):
            yield path
            if is_folder:
                yield from _walk(Path(entry), f"{path}/", patterns)
        elif is_folder and any(each.is_exception and each.may_match_below(path) for each in patterns):
            yield from _exceptions_in(Path(entry), path, patterns)


def _exceptions_in(folder: Path, path: str, patterns: list[Pattern]) -> Iterable[str]:
    """Return an ignored folder and what `!` patterns bring back from it, or nothing if they bring back nothing."""
    if not os.access(folder, os.R_OK | os.X_OK):  # such as a database's folder, which is ignored for that reason
        return []
    content = list(_walk(folder, f"{path}/", patterns))
    return [path, *content] if content else []


def _is_ignored(path: str, patterns: list[Pattern]) -> bool:
    """The last pattern that matches decides."""
    for pattern in reversed(patterns):
        if pattern.matches(path):
            return not pattern.is_exception
    return False
