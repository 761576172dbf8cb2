"""Tells which files an attempt has written, by comparing them with a snapshot from before the attempt.

The snapshot goes into the journal, so that crash recovery finds the same files as an ordinary teardown would.
"""

import os
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lanes.engine.journal import Journal, OutputKind, Snapshot
from lanes.system.filesystem import wait_out_timestamp


class Stamp(NamedTuple):
    """Metadata that changes whenever a file is written. Comparing two stamps of a file shows whether it was."""

    content: str  # Any text that changes when the file is written, such as its modification time, size and inode.
    change_time: int = 0  # In nanoseconds, or 0 where the file system's change times cannot be trusted.
    digest: str = ""  # A digest of the file's bytes. Only an executor that works on a copy of the workspace gives one.


def take_snapshot(
    journal: Journal, job_id: str, kind: OutputKind, globs: Iterable[str], stamps: Mapping[str, Stamp]
) -> Snapshot:
    """Record the present versions of the files that match `globs` in the journal, and return that record.

    This returns only once a file that is written next would get a later timestamp than any of these files has.
    """
    fingerprints = frozenset(_fingerprint_as(kind, name, stamp) for name, stamp in stamps.items())
    snapshot = Snapshot(job_id, kind, tuple(globs), fingerprints, time.time())
    journal.write(snapshot)
    wait_out_timestamp(max((stamp.change_time for stamp in stamps.values()), default=0))
    return snapshot


def written_since(snapshot: Snapshot, stamps: Mapping[str, Stamp]) -> list[str]:
    """Return the names among `stamps` that are new, or have changed since the snapshot."""
    if not snapshot.files:
        return list(stamps)
    return [name for name, stamp in stamps.items() if _fingerprint_as(snapshot.kind, name, stamp) not in snapshot.files]


def fingerprint(name: str, version: str) -> str:
    """Return a short hash of a file's name together with `version`, a text that changes when the file is written.

    The journal stores the digest instead of the name, because a name may hold a secret.
    """
    from hashlib import blake2b

    return blake2b(os.fsencode(f"{name}\0{version}"), digest_size=10).hexdigest()


def _fingerprint_as(kind: OutputKind, name: str, stamp: Stamp) -> str:
    """Return a file's fingerprint, which covers the change time for artifacts but not for JUnit reports.

    A program can restore a modification time but not a change time, so only the latter shows every rewritten artifact.
    But `chown` and `chmod` also update it, and they must not make an old report look new.
    """
    if kind == "artifacts":
        return fingerprint(name, f"{stamp.content} {stamp.change_time}")
    return fingerprint(name, stamp.content)
