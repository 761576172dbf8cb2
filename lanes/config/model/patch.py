"""Patches for a job's copy of the project, and the folders that it keeps from run to run."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import PurePosixPath
from typing import Annotated

from lanes.config.model.field_types import Only, Section, Template
from lanes.config.placeholders import PLACEHOLDER, fill

# In the `to` of a regex patch: a doubled backslash, \1 or \g<name>. Any other backslash is text.
ESCAPE = re.compile(r"\\(\\|[1-9]|g<\w+>)")


class Patch(Section, frozen=True, kw_only=True):
    file: Annotated[str | None, "The file to change, or a glob."] = None
    find: Annotated[str | None, "Text to replace, wherever it occurs."] = None
    regex: Annotated[Template | None, "A Python regular expression to replace; ^ and $ match at each line."] = None
    to: Annotated[Template | None, r"The new text. After a regex, \1 and \g<name> stand for its groups."] = None
    diff: Annotated[str | None, "A unified diff, or the file that holds one."] = None
    only: Annotated[Only, "The matrix values that it is for."] = {}

    def __post_init__(self) -> None:
        given = {key for key in ("file", "find", "regex", "to", "diff") if getattr(self, key) is not None}
        if given not in ({"file", "find", "to"}, {"file", "regex", "to"}, {"diff"}):
            raise ValueError("a patch is {file, find, to}, {file, regex, to} or {diff}.")
        for key in given - {"to"}:
            if not getattr(self, key):
                raise ValueError(f"its {key!r} is empty.")
        if self.regex is not None:
            self._check_regex(self.regex)

    def pattern(self, cell: Mapping[str, str]) -> re.Pattern[str]:
        """What to replace, in text whose lines end in LF. A matrix value in it matches as text."""
        if self.regex is not None:
            return re.compile(fill(self.regex, cell, re.escape), re.MULTILINE)
        return re.compile(re.escape(str(self.find).replace("\r\n", "\n")))

    def _check_regex(self, regex: str) -> None:
        try:
            pattern = re.compile(PLACEHOLDER.sub("x", regex))
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(
                f"the regex for {self.file} is not valid: {error}. Correct it, or use 'find' for plain text."
            ) from None
        for escape in ESCAPE.finditer(self.to or ""):
            if group_of(escape) not in (None, *range(pattern.groups + 1), *pattern.groupindex):
                raise ValueError(
                    f"'to' uses {escape[0]}, but the regex for {self.file} has no such group. "
                    "For a plain backslash, double it."
                )


def group_of(escape: re.Match[str]) -> int | str | None:
    """The group that an `ESCAPE` stands for; None for a doubled backslash."""
    name = escape[1].removeprefix("g<").removesuffix(">")
    return None if name == "\\" else int(name) if name.isdecimal() else name


def in_project(cache: str) -> bool:
    return not cache.startswith(("~", "/"))


def check_caches(caches: Sequence[str], workspace: str | None, container: bool) -> None:
    """Each must be a folder of its own that Lanes can give every cell a version of. Raises `ValueError`."""
    for cache in caches:
        below = PurePosixPath(cache.removeprefix("~/").lstrip("/")).parts
        if not below or {"..", ".git"} & set(below) or below[0].startswith("~"):
            raise ValueError(f"the cache {cache!r} must be a folder below the project or below ~/, without '..'.")
        if cache.startswith("$") or "*" in cache:
            raise ValueError(f"the cache {cache!r} is not expanded. Name one folder, with ~/ for the home folder.")
        if cache.startswith("/") and not container:
            raise ValueError(f"the cache {cache!r} is an absolute path, which needs a container. Start it with ~/.")
        if in_project(cache) and workspace == "checkout":
            raise ValueError(
                f"the cache {cache!r} is in the project, so it needs a copy. Remove 'workspace: checkout'."
            )
    for outer, inner in combinations(sorted(map(PurePosixPath, caches)), 2):
        if inner.is_relative_to(outer):
            raise ValueError(f"the cache '{outer}' already holds '{inner}'. Keep one of them.")
