"""Lists the files of a build context that `.dockerignore` does not exclude.

The rules are those of https://github.com/moby/patternmatcher. The Docker SDK's own matcher is not used, because it
ignores case: https://github.com/docker/docker-py/blob/main/docker/utils/fnmatch.py
"""

import os
import posixpath
import re
from collections.abc import Iterator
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
        """Return whether the pattern matches this path itself. Its parent folders are not considered."""
        return self._regex.fullmatch(path) is not None

    def may_match_below(self, folder: str) -> bool:
        """Return whether the pattern could match a path inside `folder`. When in doubt, return True."""
        fixed_start = _WILDCARD.split(self._text)[0]
        return fixed_start.startswith(f"{folder}/") or f"{folder}/".startswith(fixed_start)


def _translate(pattern: str) -> str:
    """Return the regular expression for a pattern."""
    if pattern.startswith("**") and not _WILDCARD.search(pattern[2:]) and not pattern.startswith("**/"):
        return ".*" + re.escape(pattern[2:])  # Docker takes `**.log` as "ends with .log".
    regex = ""
    for match in _TOKEN.finditer(pattern):
        token = match[0]
        if token.startswith("**"):
            regex += ".*" if match.end() == len(pattern) else "(?:.*/)?"
        elif token == "*":
            regex += "[^/]*"
        elif token == "?":
            regex += "[^/]"
        elif token.startswith(("[", "\\")):
            regex += token  # Docker also passes a character class or an escape on to its regular expression.
        else:
            regex += re.escape(token)
    return regex


def parse(text: str) -> list[Pattern]:
    """Return the patterns in the text of an ignore file. A `#` starts a comment only in the first column."""
    patterns = []
    for line in text.split("\n"):
        if line.strip() and not line.startswith("#"):
            patterns.append(Pattern(line.strip()))
    return patterns


def included_paths(context: Path, patterns: list[Pattern]) -> list[str]:
    """Return the files, links and folders that belong to the build context, each folder before its content."""
    return list(_walk(context, "", patterns, set()))


def _walk(folder: Path, prefix: str, patterns: list[Pattern], inherited: set[Pattern]) -> Iterator[str]:
    """Yield the included paths below `folder`. `inherited` are the patterns that apply to all of them."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        # Run folders hold logs, which no image should get, and they would give every run a new image.
        if entry.name == ".lanes":
            continue
        path = prefix + entry.name
        is_ignored, applied = _decide(path, patterns, inherited)
        if not entry.is_dir(follow_symlinks=False):
            if not is_ignored:
                yield path
        elif not is_ignored:
            yield path
            yield from _walk(Path(entry), f"{path}/", patterns, applied)
        elif _may_hold_exceptions(entry, path, patterns):
            content = list(_walk(Path(entry), f"{path}/", patterns, applied))
            if content:
                yield path
                yield from content


def _decide(path: str, patterns: list[Pattern], inherited: set[Pattern]) -> tuple[bool, set[Pattern]]:
    """Return whether `path` is ignored, and the patterns that also apply to everything below it.

    The last pattern that applies decides. As in BuildKit, a folder passes on only the patterns that changed the
    decision about it, so `!docs` after `docs/*` brings nothing back.
    """
    is_ignored = False
    applied = set(inherited)
    for pattern in patterns:
        if pattern in inherited or (pattern.is_exception == is_ignored and pattern.matches(path)):
            applied.add(pattern)
            is_ignored = not pattern.is_exception
    return is_ignored, applied


def _may_hold_exceptions(folder: os.DirEntry[str], path: str, patterns: list[Pattern]) -> bool:
    """Return whether an ignored folder must still be searched, because a `!` pattern may include something in it."""
    if not any(pattern.is_exception and pattern.may_match_below(path) for pattern in patterns):
        return False
    # An unreadable folder, such as a database's, is skipped. That may be the very reason why it is ignored.
    return os.access(folder, os.R_OK | os.X_OK, effective_ids=True)
