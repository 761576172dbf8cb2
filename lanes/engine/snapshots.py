"""Tells which files an attempt has written, by comparing them with a snapshot from before it.

The snapshot goes into the journal, so that crash recovery finds the same files as a normal end.
"""

import os
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lanes.engine.job_context import JobContext
from lanes.engine.journal import OutputKind, Snapshot
from lanes.system.filesystem import wait_out_timestamp


class Stamp(NamedTuple):
    """One version of a file."""

    content: str  # anything that differs once the file was written, such as its modification time, size and inode
    change_time: int = 0  # in nanoseconds, or 0 where the file system's change times cannot be trusted


def record_snapshot(ctx: JobContext, kind: OutputKind, globs: Iterable[str], stamps: Mapping[str, Stamp]) -> Snapshot:
    """Put the files that match `globs` now on record. Call it before the commands that may write them start."""
    fingerprints = frozenset(_fingerprint_as(kind, name, stamp) for name, stamp in stamps.items())
    snapshot = Snapshot(ctx.job.id, kind, tuple(globs), fingerprints, time.time())
    ctx.run.journal.write(snapshot)
    wait_out_timestamp(max((stamp.change_time for stamp in stamps.values()), default=0))
    return snapshot


def written_since(snapshot: Snapshot, stamps: Mapping[str, Stamp]) -> list[str]:
    """Return the names among `stamps` that are new, or have changed since the snapshot."""
    if not snapshot.files:
        return list(stamps)
    return [name for name, stamp in stamps.items() if _fingerprint_as(snapshot.kind, name, stamp) not in snapshot.files]


def fingerprint(name: str, version: str) -> str:
    """Return a digest of one version of a file. It can be stored where the name cannot, which may hold a secret."""
    from hashlib import blake2b

    return blake2b(os.fsencode(f"{name}\0{version}"), digest_size=10).hexdigest()


def _fingerprint_as(kind: OutputKind, name: str, stamp: Stamp) -> str:
    # Programs can set a modification time but not a change time, so that is what shows a rewritten artifact.
    # It also moves with a `chown` or `chmod`, which must not make an old report new.
    return fingerprint(name, f"{stamp.content} {stamp.change_time}" if kind == "artifacts" else stamp.content)
