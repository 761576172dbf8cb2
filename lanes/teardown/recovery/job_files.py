"""Gives crash recovery the files of a job whose slot process was killed, on the host or in its container.

The two classes have the same methods, so that the teardown steps need not ask where the job ran.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lanes.engine import snapshots
from lanes.engine.journal import JobFacts, Snapshot
from lanes.engine.snapshots import Stamp
from lanes.executors.host import host_files
from lanes.runners.junit_files import is_old_behind_a_new_link
from lanes.system.filesystem import CLOCK_TICK

if TYPE_CHECKING:
    from lanes.executors.docker.crash_cleanup import RecoveredFiles


class HostFiles:
    """The `JobFiles` of a killed job that ran on the host."""

    def __init__(self, job_facts: JobFacts) -> None:
        self._root = Path(job_facts.workspace)
        self._top = self._root  # The top of the workspace, which lies above the project in a copy of a monorepo.
        for _ in Path(job_facts.project).parts:
            self._top = self._top.parent
        self._since = job_facts.since

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return host_files.stamps(self._root, globs, self._top if confined else None)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return {name: self._root / name for name in names}

    def fetch_scratch(self, globs: Sequence[str], host_scratch: Path) -> None:
        """Do nothing, because the job wrote straight to the scratch folder on the host."""

    def is_shared(self, own_folders: Sequence[Path]) -> bool:
        """Return whether the job worked in the checkout, which other runs write to, and not in one of `own_folders`."""
        return not any(self._root.is_relative_to(folder) for folder in own_folders)

    def written_since(self, snapshot: Snapshot, stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the names among `stamps` that the job has written since the snapshot.

        A new link to an old JUnit report does not count. An ordinary teardown does not count it either.
        """
        written = snapshots.written_since(snapshot, stamps)
        if snapshot.kind != "junit":
            return written
        return [name for name in written if not is_old_behind_a_new_link(self._root, name, snapshot.taken)]

    def changed_since_job_began(self, globs: Sequence[str]) -> set[str]:
        """Return the matching files that changed after the job began.

        This is for a journal written by Lanes 0.1, which has no snapshot to compare with.
        """
        written = set()
        for name in self.stamps(globs):
            path = self._root / name
            status = path.stat() if path.is_file() else path.lstat()
            # File times are coarse. Within the last tick before the job, a file that was only copied into the
            # workspace can be told apart by the older modification time that the copy preserved.
            if status.st_ctime > self._since or min(status.st_ctime, status.st_mtime) >= self._since - CLOCK_TICK:
                written.add(name)
        return written

    def complete_old_record(self, job_facts: JobFacts) -> JobFacts:
        """Return `job_facts` unchanged, because even a journal of Lanes 0.1 has a host job's globs."""
        return job_facts


class ContainerFiles:
    """The `JobFiles` of a killed job that ran in a container."""

    def __init__(self, container: RecoveredFiles, copies: Path) -> None:
        self._container = container
        self._copies = copies  # A folder on the host for the files that are fetched.

    def stamps(self, globs: Sequence[str], confined: bool = False) -> dict[str, Stamp]:
        return self._container.stamps(globs, confined)

    def fetch_files(self, names: Sequence[str]) -> dict[str, Path]:
        return self._container.copy_to_host(names, self._copies)

    def fetch_scratch(self, globs: Sequence[str], host_scratch: Path) -> None:
        """Copy the matching files of the container's scratch folder into the one on the host."""
        self._container.fetch_scratch(globs, host_scratch)

    def is_shared(self, own_folders: Sequence[Path]) -> bool:
        """Return False, because the files are read through a container that only this job has used."""
        return False

    def written_since(self, snapshot: Snapshot, stamps: Mapping[str, Stamp]) -> list[str]:
        """Return the names among `stamps` that the job has written since the snapshot."""
        return snapshots.written_since(snapshot, stamps)

    def changed_since_job_began(self, globs: Sequence[str]) -> set[str]:
        """Return the matching files that were modified after the container was created.

        This is for a journal written by Lanes 0.1, which has no snapshot to compare with.
        """
        return set(self._container.written_since(globs, self._container.created))

    def complete_old_record(self, job_facts: JobFacts) -> JobFacts:
        """Return `job_facts` with the `artifacts` and `junit` globs from the container's label.

        Call this only for a journal of Lanes 0.1, which lacks those globs.
        """
        label = self._container.workspace
        return replace(job_facts, artifacts=label.artifacts, junit=label.junit)
