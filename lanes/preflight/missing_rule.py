"""Describes a line that a project must add to one of its files, so that a folder stays out of its sdist."""

import os
from pathlib import Path

from msgspec import Struct


class MissingRule(Struct, frozen=True):
    """The build backend `backend` would pack `folder` into an sdist, unless `line` is added to `file`."""

    backend: str
    folder: Path
    file: Path
    line: str
    can_append: bool = True  # If this is false, Lanes leaves the file alone and tells the user what to add.
    # A `.gitignore` in a parent folder, which hatchling stops reading once `file` exists. Its lines must be copied to
    # `file`.
    inherited: Path | None = None
    place: str = ""  # Where the line belongs, if `file` is a TOML file.
    explanation: str = ""  # Why a line in .gitignore would not be enough.

    def instruction(self, start: Path) -> str:
        """Return a sentence, without its full stop, that tells the user what to add. Paths are relative to `start`."""
        place = f"{self.place} in " if self.place else ""
        explanation = f", because {self.explanation}" if self.explanation else ""
        return f"Add `{self.line}` to {place}{os.path.relpath(self.file, start)}{explanation}"
