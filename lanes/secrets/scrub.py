"""Checks a finished job's folder for secrets. The folder holds copies, so they may be changed."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from lanes.results import LOG
from lanes.secrets.masker import Masker

UNSAFE = "MAY-HOLD-SECRETS"  # in a folder where the check did not succeed; publishing then takes only the log

_ARTIFACTS = "artifacts"


class Findings(Struct, frozen=True):
    """Paths are relative to the folder, and masked."""

    masked: list[str] = []
    withheld: list[str] = []  # each is "path (why)"


def scrub(folder: Path, masker: Masker, had_secrets: bool = True, trust_log: bool = True) -> Findings:
    """Masks text and file names, and removes any other file that holds a secret.

    Artifacts are checked for declared secrets only, and all else for inherited credentials too. A file that cannot
    be checked is removed if the job `had_secrets`. The log was masked while it was written, so it needs a look only
    if the job has written to that file itself.
    """
    if not masker:
        return Findings()
    work = _Scrub(folder, masker, had_secrets, folder / LOG if trust_log else None)
    with suppress(OSError):  # a full disk must not prevent the check
        (folder / UNSAFE).touch()  # first, so that it is there whatever ends the check
    work.visit_all(folder, masker)
    if not work.stuck:
        (folder / UNSAFE).unlink(missing_ok=True)
    return work.findings


class _Withhold(Exception):
    """Says why the file cannot be kept."""


class _Scrub:
    def __init__(self, top: Path, masker: Masker, had_secrets: bool, trusted: Path | None) -> None:
        self.findings = Findings()
        self.stuck = False  # something had to go, and could not be removed
        self._top = top
        self._masker = masker
        self._declared = Masker(masker.declared)
        self._had_secrets = had_secrets
        self._skipped = {trusted, top / UNSAFE}

    def visit_all(self, folder: Path, wanted: Masker) -> None:
        for path in sorted(set(folder.iterdir()) - self._skipped):
            if masker := self._declared if path.name == _ARTIFACTS else wanted:
                self._visit(path, masker)

    def _visit(self, path: Path, wanted: Masker) -> None:
        try:
            changed = self._content(path, wanted)
            if _rename(path, wanted) or changed:
                self.findings.masked.append(self._shown(path))
        except _Withhold as why:
            self._withhold(path, str(why))
        except OSError as error:
            self._withhold(path, f"it could not be checked or masked: {error.strerror}")

    def _content(self, path: Path, wanted: Masker) -> bool:
        """Whether it was changed."""
        if path.is_symlink():
            if wanted.holds(os.fsencode(path.readlink())):
                raise _Withhold("it links to a name that holds a secret")
        elif path.is_dir():
            if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                with suppress(PermissionError):  # a container's, which may be readable all the same
                    path.chmod(path.stat().st_mode | 0o700)
            if self._had_secrets or os.access(path, os.R_OK | os.X_OK):
                self.visit_all(path, wanted)
        elif path.is_file():
            return self._file(path, wanted)
        return False

    def _file(self, path: Path, wanted: Masker) -> bool:
        from lanes.secrets import contents

        try:
            if not contents.holds_secret(path, wanted):
                return False
        except contents.Unreadable as error:
            if self._had_secrets:
                raise _Withhold(f"it cannot be checked for secrets: {error}") from None
            return False
        if not contents.is_text(path):
            raise _Withhold("it holds a secret and is not text")
        contents.mask_file(path, wanted)
        return True

    def _withhold(self, path: Path, why: str) -> None:
        try:
            path.unlink()
        except OSError:
            self.stuck = True
            why += "; it could not be removed either, so only the job's log is published"
        self.findings.withheld.append(f"{self._shown(path)} ({self._masker.mask_text(why)})")

    def _shown(self, path: Path) -> str:
        return self._masker.mask_text(str(path.relative_to(self._top)))


def _rename(path: Path, masker: Masker) -> bool:
    name = os.fsencode(path.name)
    if not masker.holds(name):
        return False
    # Artifact stores refuse a name with a star.
    safe = os.fsdecode(masker.mask(name)).replace("*", "_")
    while os.path.lexists(path.with_name(safe)):
        safe = "_" + safe
    path.rename(path.with_name(safe))
    return True
