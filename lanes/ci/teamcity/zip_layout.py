"""Decides which zip holds each file of each job, so that the zips are neither too many nor too large for TeamCity.

A job normally has its own zip, `jobs/NAME.zip`. All other zips are numbered, as in `archives/1.zip`, and name each file
by its path in the run folder.
"""

from collections.abc import Mapping
from math import ceil
from pathlib import Path

from msgspec import Struct

from lanes.ci.teamcity.artifact_limits import ArtifactLimits

_HEADER_BYTES = 300  # A zip's records take less than this for each file, apart from the file's name.


class PlannedZip(Struct):
    """A zip that has not been written yet."""

    name: str  # This is relative to the folder in which Lanes publishes.
    files: dict[str, Path] = {}  # The keys are the names inside the zip.
    max_size: int = 0  # The zip cannot be larger than this, even if nothing compresses.


class ZipLayout:
    """Assigns the files of each finished job to zips. Jobs that finish one after another form a group and share zips.

    A group is a single job, unless the run has too many jobs for that.
    """

    def __init__(self, job_count: int, limits: ArtifactLimits) -> None:
        self._max_bytes = limits.max_bytes
        self._group_size = max(1, ceil(job_count / limits.max_job_groups))
        self._overflow_zips_left = limits.max_overflow_zips
        self._group_zips: list[PlannedZip] = []
        self._jobs_in_group = 0
        self._numbered_zips = 0
        self.max_zip_count = ceil(job_count / self._group_size) + limits.max_overflow_zips
        # This names the numbered zip that holds a job's folder, or a file that is not in the same zip as its folder.
        self.zips_by_path: dict[str, str] = {}

    def add_job(self, job_dir: str, files: Mapping[str, Path]) -> list[PlannedZip]:
        """Assign a job's files, keyed by their paths in its folder, and return the zips that are now complete."""
        if self._group_size == 1:
            self._group_zips = [PlannedZip(f"{job_dir}.zip")]
        else:
            self._group_zips = self._group_zips or [self._new_numbered_zip()]
            self.zips_by_path[job_dir] = self._group_zips[0].name
        sizes = {name: _max_entry_size(f"{job_dir}/{name}", file) for name, file in files.items()}
        # The smallest files come first, so that few files are outside the group's first zip.
        for name in sorted(files, key=sizes.__getitem__):
            planned = self._zip_with_room_for(sizes[name])
            if planned is not self._group_zips[0]:
                self.zips_by_path[f"{job_dir}/{name}"] = planned.name
            _, entry_name = self.locate(job_dir, name)
            planned.files[entry_name] = files[name]
            planned.max_size += sizes[name]
        self._jobs_in_group += 1
        return self.close_group() if self._jobs_in_group == self._group_size else []

    def close_group(self) -> list[PlannedZip]:
        """End the present group, however few jobs it has, and return its zips."""
        zips, self._group_zips, self._jobs_in_group = self._group_zips, [], 0
        return zips

    def locate(self, job_dir: str, name: str) -> tuple[str, str]:
        """Return the zip that holds a job's file, and the file's name in it. `fileLocation` in dom.js must agree."""
        path = f"{job_dir}/{name}"
        if numbered_zip := self.zips_by_path.get(path) or self.zips_by_path.get(job_dir):
            return numbered_zip, path
        return f"{job_dir}.zip", name

    def _zip_with_room_for(self, size: int) -> PlannedZip:
        """Return the group's first zip that has room, or else a new one.

        A file that exceeds the limit by itself gets a zip of its own, so that a refusal costs no other evidence. When
        no more zips may be added, the group's last zip grows beyond the limit.
        """
        for planned in self._group_zips:
            if not planned.files or planned.max_size + size <= self._max_bytes:
                return planned
        if self._overflow_zips_left:
            self._overflow_zips_left -= 1
            self._group_zips.append(self._new_numbered_zip())
        return self._group_zips[-1]

    def _new_numbered_zip(self) -> PlannedZip:
        self._numbered_zips += 1
        return PlannedZip(f"archives/{self._numbered_zips}.zip")


def _max_entry_size(name: str, file: Path) -> int:
    """Return the most bytes that a file can add to a zip. Deflate adds less than 0.1% to data that it cannot shrink."""
    size = file.stat().st_size
    return size + size // 1000 + 2 * len(name.encode()) + _HEADER_BYTES
