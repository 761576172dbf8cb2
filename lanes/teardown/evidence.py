"""Evidence that no slot has checked for secrets."""

import os
from collections.abc import Mapping
from pathlib import Path

from lanes import globs
from lanes.results import LOG
from lanes.secrets.fingerprint import fingerprint
from lanes.secrets.masker import Masker
from lanes.secrets.scrub import Findings, scrub
from lanes.system.files import CLOCK_TICK, remove_tree
from lanes.words import some


def written_since(workspace: Path, patterns: tuple[str, ...], since: float) -> dict[str, Path]:
    def is_new(status: os.stat_result) -> bool:
        # Within the last tick, a file that was copied into the workspace is told by the older time that it has kept.
        return status.st_ctime > since or min(status.st_ctime, status.st_mtime) >= since - CLOCK_TICK

    found = globs.matches(workspace, patterns).items()
    return {name: Path(entry) for name, entry in found if is_new(entry.stat(follow_symlinks=False))}


def check(folder: Path, masker: Masker, run_id: str, secrets: Mapping[str, str]) -> Findings:
    """`secrets` has the fingerprint of each one that the files may hold. Without its value, they are withheld."""
    lacking = sorted(name for name, mark in secrets.items() if not _is_at_hand(name, run_id, mark))
    if not lacking:
        return scrub(folder, masker, had_secrets=bool(secrets), trust_log=False)
    unchecked = [path for path in folder.iterdir() if path.name != LOG]  # the log was masked as it was written
    for path in unchecked:
        remove_tree(path)
    # Their names are left out, because they may hold a secret too.
    why = f"its files besides the log (they cannot be checked without the run's {some(lacking)})"
    return Findings(withheld=[why] if unchecked else [])


def _is_at_hand(name: str, run_id: str, mark: str) -> bool:
    return bool(os.environ.get(name)) and fingerprint(run_id, os.environ[name]) == mark
