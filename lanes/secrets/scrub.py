"""Checks a finished job's folder for secrets. The folder holds copies, so they may be changed."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from lanes.secrets.masker import Masker

LOG = "output.log"
_ARTIFACTS = "artifacts"


class Findings(Struct, frozen=True):
    """Paths are relative to the folder, and masked."""

    masked: list[str] = []
    withheld: list[str] = []  # removed; each is "path (why)"


def scrub(folder: Path, masker: Masker, had_secrets: bool = True, trust_log: bool = True) -> Findings:
    """Masks text and file names, and removes any other file that holds a secret.

    A file that cannot be checked is removed too, if the job `had_secrets`. The log was masked while it was
    written, so it needs a look only if the job has written to that file itself.
    Artifacts are checked for declared secrets only, and all else for inherited credentials too.
    """
    findings = Findings()
    if not masker:
        return findings
    declared = Masker(masker.declared)
    for path in _entries(folder, folder / LOG if trust_log else None, bool(declared)):
        name = path.relative_to(folder)
        wanted = declared if _ARTIFACTS in name.parts else masker
        shown = masker.mask_text(str(name))
        try:
            changed = _scrub_content(path, wanted, had_secrets)
        except _Withhold as why:
            path.unlink()
            findings.withheld.append(f"{shown} ({why})")
            continue
        if _scrub_name(path, wanted) or changed:
            findings.masked.append(shown)
    return findings


class _Withhold(Exception):
    """Says why the file cannot be kept."""


def _entries(folder: Path, trusted: Path | None, with_artifacts: bool) -> Iterator[Path]:
    """Each folder comes after what is in it, so that it can be renamed."""
    for path in sorted(folder.iterdir()):
        if path == trusted or (path.name == _ARTIFACTS and not with_artifacts):
            continue
        if path.is_dir() and not path.is_symlink():
            path.chmod(path.stat().st_mode | 0o700)
            yield from _entries(path, trusted, with_artifacts)
        yield path


def _scrub_content(path: Path, masker: Masker, had_secrets: bool) -> bool:
    if path.is_symlink():
        if masker.holds(os.fsencode(path.readlink())):
            raise _Withhold("it links to a name that holds a secret")
        return False
    if not path.is_file():
        return False
    from lanes.secrets import contents

    try:
        if not contents.holds_secret(path, masker):
            return False
    except contents.Unreadable as error:
        if had_secrets:
            raise _Withhold(f"it cannot be checked for secrets: {masker.mask_text(str(error))}") from None
        return False
    if not contents.is_text(path):
        raise _Withhold("it holds a secret and is not text")
    try:
        contents.mask_file(path, masker)
    except OSError as error:
        raise _Withhold(f"it holds a secret and could not be masked: {error.strerror}") from None
    return True


def _scrub_name(path: Path, masker: Masker) -> bool:
    name = os.fsencode(path.name)
    if not masker.holds(name):
        return False
    # Artifact stores refuse a name with a star.
    safe = os.fsdecode(masker.mask(name)).replace("*", "_")
    while os.path.lexists(path.with_name(safe)):
        safe = "_" + safe
    path.rename(path.with_name(safe))
    return True
