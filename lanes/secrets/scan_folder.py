"""Checks a finished job's folder for secrets. The folder holds copies, so they may be changed."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from msgspec import Struct

from lanes.results import LOG
from lanes.secrets.masker import Masker

UNSAFE = "MAY-HOLD-SECRETS"  # in a folder where the check did not succeed; publishing then takes only the log

UNCHECKABLE = "it cannot be checked for secrets"  # how the reason starts for a withheld archive that is unreadable

_ARTIFACTS = "artifacts"

CommittedValues = Callable[[Collection[str]], set[str]]  # returns those that stand in a tracked file


class Findings(Struct, frozen=True):
    """Paths are relative to the folder, and hold no secret."""

    masked: list[str] = []  # each is "path (which values)"
    withheld: list[str] = []  # each is "path (why)"
    unchecked: list[str] = []  # kept although they could not be read; each is "path (why)"
    altered_artifacts: dict[str, list[str]] = {}  # the variables masked in each file of `artifacts/`, by its new path


def scrub(
    folder: Path,
    masker: Masker,
    withhold_unchecked: bool = True,
    trust_log: bool = True,
    committed: CommittedValues = lambda values: set(),
) -> Findings:
    """Mask text and file names, and remove any other file that holds a secret.

    An artifact may keep a value that is `committed`, such as a user name that is also the package's name. A file that
    cannot be checked is removed if `withhold_unchecked` is set. The log was masked while it was written, so it needs
    a look only if the job has written to that file itself.
    """
    if not masker:
        return Findings()
    work = _Scrub(folder, masker, withhold_unchecked, folder / LOG if trust_log else None, committed)
    with suppress(OSError):  # a full disk must not prevent the check
        (folder / UNSAFE).touch()  # first, so that it is there whatever ends the check
    work.visit_all()
    if not work.stuck:
        (folder / UNSAFE).unlink(missing_ok=True)
    return work.findings


def describe_variables(variables: Collection[str]) -> str:
    """Return words such as "the value of API_TOKEN", for a message."""
    names = sorted(set(variables) - {""})
    if len(names) > 1:
        return f"the values of {', '.join(names[:-1])} and {names[-1]}"
    return f"the value of {names[0]}" if names else "a secret"


class _Withhold(Exception):
    """Says why the file cannot be kept."""


class _Scrub:
    def __init__(
        self, top: Path, masker: Masker, withhold_unchecked: bool, trusted: Path | None, committed: CommittedValues
    ) -> None:
        self.findings = Findings()
        self.stuck = False  # something had to go, and could not be removed
        self._top = top
        self._masker = masker
        self._withhold_unchecked = withhold_unchecked
        self._skipped = {trusted, top / UNSAFE}
        self._pending: list[tuple[Path, Path, list[str]]] = []  # a stack, because folders may be nested very deep
        self._committed = committed
        self._artifact_masker: Masker | None = None  # made once an artifact holds a value, because it takes git
        self._masker_for = cache(lambda value: Masker([value]))

    def visit_all(self) -> None:
        self._enter(self._top, Path(), [])
        while self._pending:
            self._visit(*self._pending.pop())

    def _enter(self, folder: Path, original: Path, in_folder_names: list[str]) -> None:
        for path in sorted(set(folder.iterdir()) - self._skipped, reverse=True):
            self._pending.append((path, original / path.name, in_folder_names))

    def _visit(self, path: Path, original: Path, in_folder_names: list[str]) -> None:
        """`original` is the path before any renaming, and `in_folder_names` the variables masked in its folders."""
        shown, is_artifact = self._masker.clean(str(original)), _ARTIFACTS in original.parts[:-1]
        variables: list[str] = []
        try:
            name = os.fsencode(path.name)
            if variables := self._search(lambda masker: masker.holds(name), is_artifact):
                path = _rename(path, self._wanted(is_artifact))
            if path.is_symlink():
                self._check_link(path, is_artifact)
            elif path.is_dir():
                if self._may_enter(path):
                    self._enter(path, original, in_folder_names + variables)
            elif path.is_file():
                variables += self._mask_content(path, shown, is_artifact)
                if original.parts[0] == _ARTIFACTS and (altered := {*in_folder_names, *variables}):
                    self.findings.altered_artifacts[str(path.relative_to(self._top))] = sorted(altered)
        except _Withhold as why:
            self._withhold(path, shown, str(why))
        except OSError as error:
            self._withhold(path, shown, f"it could not be checked or masked: {error.strerror}")
        else:
            if variables:
                self.findings.masked.append(f"{shown} ({describe_variables(variables)})")

    def _wanted(self, is_artifact: bool) -> Masker:
        return self._artifact_masker if is_artifact and self._artifact_masker is not None else self._masker

    def _search(self, is_found_by: Callable[[Masker], bool], is_artifact: bool) -> list[str]:
        """Return the variables whose values are found and may not stay. A value without a variable is ""."""
        if not self._wanted(is_artifact) or not is_found_by(self._wanted(is_artifact)):
            return []
        if is_artifact and self._artifact_masker is None:
            self._artifact_masker = self._masker.without(self._committed(self._masker.variables))
            return self._search(is_found_by, is_artifact)
        from lanes.secrets.scan_file import Unreadable

        found = set()
        for value, variable in self._wanted(is_artifact).variables.items():
            with suppress(Unreadable):  # another value was found in the part of the file that can be read
                if is_found_by(self._masker_for(value)):
                    found.add(variable)
        return sorted(found) or [""]

    def _check_link(self, path: Path, is_artifact: bool) -> None:
        target = os.fsencode(path.readlink())
        if variables := self._search(lambda masker: masker.holds(target), is_artifact):
            raise _Withhold(f"it links to a name that holds {describe_variables(variables)}")

    def _may_enter(self, folder: Path) -> bool:
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            with suppress(PermissionError):  # a container's, which may be readable all the same
                folder.chmod(folder.stat().st_mode | 0o700)
        return self._withhold_unchecked or os.access(folder, os.R_OK | os.X_OK)

    def _mask_content(self, path: Path, shown: str, is_artifact: bool) -> list[str]:
        """Return the variables whose values were masked in the file."""
        from lanes.secrets import scan_file

        try:
            variables = self._search(partial(scan_file.holds_secret, path), is_artifact)
        except scan_file.Unreadable as error:
            if self._withhold_unchecked:
                raise _Withhold(f"{UNCHECKABLE}: {error}") from None
            self.findings.unchecked.append(f"{shown} ({self._masker.mask_text(str(error))})")
            return []
        if variables:
            if not scan_file.is_text(path):
                raise _Withhold(f"it holds {describe_variables(variables)} and is not text")
            scan_file.mask_file(path, self._wanted(is_artifact))
        return variables

    def _withhold(self, path: Path, shown: str, why: str) -> None:
        try:
            path.unlink()
        except OSError:
            self.stuck = True
            why += "; it could not be removed either, so only the job's log is published"
        self.findings.withheld.append(f"{shown} ({self._masker.mask_text(why)})")


def _rename(path: Path, masker: Masker) -> Path:
    # Artifact stores refuse a name with a star.
    safe = os.fsdecode(masker.mask(os.fsencode(path.name))).replace("*", "_")
    while os.path.lexists(path.with_name(safe)):
        safe = "_" + safe
    return path.rename(path.with_name(safe))
