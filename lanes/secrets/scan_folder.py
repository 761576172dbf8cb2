"""Removes secrets from a finished job's folder. The folder holds only copies, so its files may be changed."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from msgspec import Struct

from lanes.results import LOG
from lanes.secrets.masker import Masker

# A job's folder has this marker file if its secret scan was interrupted, or could not delete a file that it had to.
# Only the log of such a folder is published.
UNSAFE = "MAY-HOLD-SECRETS"

_ARTIFACTS = "artifacts"

# A function that returns those of the given values that appear in a tracked file.
CommittedValues = Callable[[Collection[str]], set[str]]


class Findings(Struct, frozen=True):
    """What `scrub` did to a folder. The paths are relative to the folder, and are masked themselves."""

    masked: list[str] = []  # Each entry reads "path (which values)".
    withheld: list[str] = []  # These files were removed. Each entry reads "path (why)".
    withheld_unreadable: list[str] = []  # Those entries of `withheld` that are about an archive that cannot be read.
    unchecked: list[str] = []  # These files were kept although they could not be read. Each reads "path (why)".
    altered_artifacts: dict[str, list[str]] = {}  # The variables masked in each artifact, by its new path.


def scrub(
    folder: Path,
    masker: Masker,
    withhold_unchecked: bool = True,
    trust_log: bool = True,
    committed: CommittedValues = lambda values: set(),
) -> Findings:
    """Mask the secrets in a folder's text files and file names, and delete each binary file that holds a secret.

    An artifact may keep a value that `committed` finds in the repository, such as a user name that is also the
    package's name. A file that cannot be checked is deleted if `withhold_unchecked` is set. With `trust_log`, the job's
    log is skipped, because it was masked as it was written. Turn that off if the job has written to the log file
    itself.
    """
    if not masker:
        return Findings()
    scrubber = _FolderScrubber(folder, masker, withhold_unchecked, folder / LOG if trust_log else None, committed)
    # The marker is created first, so that it remains if anything interrupts the check.
    with suppress(OSError):  # A full disk must not prevent the check.
        (folder / UNSAFE).touch()
    scrubber.visit_all()
    if not scrubber.has_unremovable_file:
        (folder / UNSAFE).unlink(missing_ok=True)
    return scrubber.findings


def describe_variables(variables: Collection[str]) -> str:
    """Return words such as "the value of API_TOKEN", for a message."""
    names = sorted(set(variables) - {""})
    if len(names) > 1:
        return f"the values of {', '.join(names[:-1])} and {names[-1]}"
    if names:
        return f"the value of {names[0]}"
    return "a secret"


class _MustWithhold(Exception):
    """A file must be removed from the folder. The message says why."""


class _UnreadableArchive(_MustWithhold):
    """A file must be removed because its content cannot be checked."""


class _FolderScrubber:
    """Visits every path below a folder, and masks or removes those that hold a secret."""

    def __init__(
        self, top: Path, masker: Masker, withhold_unchecked: bool, trusted: Path | None, committed: CommittedValues
    ) -> None:
        self.findings = Findings()
        self.has_unremovable_file = False  # A file had to be removed, but that failed.
        self._top = top
        self._masker = masker
        self._withhold_unchecked = withhold_unchecked
        self._skipped = {trusted, top / UNSAFE}
        # This stack holds the arguments for `_visit`. Recursion would fail on very deeply nested folders.
        self._pending: list[tuple[Path, Path, list[str]]] = []
        self._committed = committed
        # This masker lacks the committed values. Making it runs git, so that waits until an artifact holds a value.
        self._artifact_masker: Masker | None = None
        self._single_value_masker = cache(lambda value: Masker([value]))

    def visit_all(self) -> None:
        self._enter(self._top, Path(), [])
        while self._pending:
            self._visit(*self._pending.pop())

    def _enter(self, folder: Path, original: Path, folder_variables: list[str]) -> None:
        for path in sorted(set(folder.iterdir()) - self._skipped, reverse=True):
            self._pending.append((path, original / path.name, folder_variables))

    def _visit(self, path: Path, original: Path, folder_variables: list[str]) -> None:
        """Mask one path's name and content, or remove the file. Queue the entries of a folder.

        `original` is the path before any renaming. `folder_variables` were masked in the names of its parent folders.
        """
        shown = self._masker.clean(str(original))
        is_artifact = _ARTIFACTS in original.parts[:-1]
        variables: list[str] = []
        try:
            name = os.fsencode(path.name)
            if variables := self._search(lambda masker: masker.holds(name), is_artifact):
                path = _rename(path, self._masker_in_use(is_artifact))
            if path.is_symlink():
                self._check_link(path, is_artifact)
            elif path.is_dir():
                if self._may_enter(path):
                    self._enter(path, original, folder_variables + variables)
            elif path.is_file():
                variables += self._mask_content(path, shown, is_artifact)
                altered = {*folder_variables, *variables}
                if altered and original.parts[0] == _ARTIFACTS:
                    self.findings.altered_artifacts[str(path.relative_to(self._top))] = sorted(altered)
        except _MustWithhold as why:
            self._withhold(path, shown, str(why))
            if isinstance(why, _UnreadableArchive):
                self.findings.withheld_unreadable.append(self.findings.withheld[-1])
        except OSError as error:
            self._withhold(path, shown, f"it could not be checked or masked: {error.strerror}")
        else:
            if variables:
                self.findings.masked.append(f"{shown} ({describe_variables(variables)})")

    def _masker_in_use(self, is_artifact: bool) -> Masker:
        """Return the masker for a path. For an artifact, it lacks the committed values once those are known."""
        if is_artifact and self._artifact_masker is not None:
            return self._artifact_masker
        return self._masker

    def _search(self, is_found_by: Callable[[Masker], bool], is_artifact: bool) -> list[str]:
        """Return the names of the variables whose values occur in one file name, link target or file.

        `is_found_by` does the search: it returns whether a given masker finds a secret there. In an artifact, values
        that are committed to the repository do not count. The name "" stands for a secret that has no variable.
        """
        if not self._masker_in_use(is_artifact) or not is_found_by(self._masker_in_use(is_artifact)):
            return []
        if is_artifact and self._artifact_masker is None:
            self._artifact_masker = self._masker.without(self._committed(self._masker.variables))
            return self._search(is_found_by, is_artifact)
        from lanes.secrets.scan_file import Unreadable

        found = set()
        for value, variable in self._masker_in_use(is_artifact).variables.items():
            with suppress(Unreadable):  # Another value was found in the part of the file that can be read.
                if is_found_by(self._single_value_masker(value)):
                    found.add(variable)
        return sorted(found) or [""]

    def _check_link(self, path: Path, is_artifact: bool) -> None:
        """Raise `_MustWithhold` if the path that a link points to contains a secret."""
        target = os.fsencode(path.readlink())
        if variables := self._search(lambda masker: masker.holds(target), is_artifact):
            raise _MustWithhold(f"it links to a name that holds {describe_variables(variables)}")

    def _may_enter(self, folder: Path) -> bool:
        """Try to make a folder accessible, and return whether to list it.

        With `withhold_unchecked`, an inaccessible folder is listed anyway, so that the failure is reported.
        """
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            with suppress(PermissionError):  # A container's user may own the folder, which may still be readable.
                folder.chmod(folder.stat().st_mode | 0o700)
        return self._withhold_unchecked or os.access(folder, os.R_OK | os.X_OK)

    def _mask_content(self, path: Path, shown: str, is_artifact: bool) -> list[str]:
        """Mask a text file, and return the variables masked in it. Raise `_MustWithhold` if that is not possible."""
        from lanes.secrets import scan_file

        try:
            variables = self._search(partial(scan_file.holds_secret, path), is_artifact)
        except scan_file.Unreadable as error:
            if self._withhold_unchecked:
                raise _UnreadableArchive(f"it cannot be checked for secrets: {error}") from None
            self.findings.unchecked.append(f"{shown} ({self._masker.mask_text(str(error))})")
            return []
        if variables:
            if not scan_file.is_text(path):
                raise _MustWithhold(f"it holds {describe_variables(variables)} and is not text")
            scan_file.mask_file(path, self._masker_in_use(is_artifact))
        return variables

    def _withhold(self, path: Path, shown: str, why: str) -> None:
        """Remove a file, and record why."""
        try:
            path.unlink()
        except OSError:
            self.has_unremovable_file = True
            why += "; it could not be removed either, so only the job's log is published"
        self.findings.withheld.append(f"{shown} ({self._masker.mask_text(why)})")


def _rename(path: Path, masker: Masker) -> Path:
    """Give a file or folder a masked name that is not yet taken, and return its new path."""
    # The mask's asterisks become underscores, because artifact stores reject a name with an asterisk.
    safe = os.fsdecode(masker.mask(os.fsencode(path.name))).replace("*", "_")
    while os.path.lexists(path.with_name(safe)):
        safe = "_" + safe
    return path.rename(path.with_name(safe))
