"""Defines an entry of a job's `patches` key, which changes a file in the job's copy of the project."""

import re
from collections.abc import Mapping
from typing import Annotated

from lanes.config.model.field_types import Only, Section, Template
from lanes.config.placeholders import PLACEHOLDER, fill

# The `to` of a regex patch has three escapes: a doubled backslash, \1 and \g<name>. Any other backslash is literal.
ESCAPE = re.compile(r"\\(\\|[1-9]|g<\w+>)")


class Patch(Section, frozen=True, kw_only=True):
    """One change to the project's files: a replacement of text, a replacement by regex, or a diff."""

    file: Annotated[str | None, "The file to change, or a glob."] = None
    find: Annotated[str | None, "The text to replace, wherever it occurs."] = None
    regex: Annotated[Template | None, "A Python regular expression to replace; ^ and $ match at each line."] = None
    to: Annotated[Template | None, r"The new text. After a regex, \1 and \g<name> stand for its groups."] = None
    diff: Annotated[str | None, "A unified diff, or the file that holds one."] = None
    only: Annotated[Only, "Apply the patch only in the cells that have these matrix values."] = {}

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
        """Return the regular expression for the text to replace, in a file whose line ends have been turned into LF.

        A matrix value in `regex` is escaped, so that it matches literally.
        """
        if self.regex is not None:
            return re.compile(fill(self.regex, cell, re.escape), re.MULTILINE)
        return re.compile(re.escape(str(self.find).replace("\r\n", "\n")))

    def _check_regex(self, regex: str) -> None:
        """Raise `ValueError` if the regex is not valid, or if `to` refers to a group that the regex lacks."""
        try:
            pattern = re.compile(PLACEHOLDER.sub("x", regex))
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(
                f"the regex for {self.file} is not valid: {error}. Correct it, or use 'find' for plain text."
            ) from None
        groups = [*range(pattern.groups + 1), *pattern.groupindex]
        for escape in ESCAPE.finditer(self.to or ""):
            group = group_of(escape)
            if group is not None and group not in groups:
                raise ValueError(
                    f"'to' uses {escape[0]}, but the regex for {self.file} has no such group. "
                    "For a plain backslash, double it."
                )


def group_of(escape: re.Match[str]) -> int | str | None:
    """Return the number or name of the group that an `ESCAPE` match refers to, or None for a doubled backslash."""
    name = escape[1].removeprefix("g<").removesuffix(">")
    if name == "\\":
        return None
    return int(name) if name.isdecimal() else name
