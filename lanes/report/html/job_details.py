"""What the page shows from each job's folder."""

import os
from binascii import b2a_base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from lanes.report.html.size_budget import SizeBudget
from lanes.report.log_tail import tail
from lanes.report.sanitize import one_line
from lanes.results import GREEN, LOG, JobResult

TEXT_ROOM = 8_000_000
PICTURE_ROOM = 16_000_000
LARGEST_PICTURE = 4_000_000
MAX_TEXT_LENGTH = 32_000
MAX_FILES = 40
PATCH, TRANSCRIPT, CALLS = "patch.diff", "transcript.txt", "calls.json"
EMBEDDED = (LOG, PATCH, TRANSCRIPT, CALLS)
PICTURE_TYPES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",  # an <img> runs no script
    ".webp": "image/webp",
}


class Picture(Struct):
    path: str
    url: str


class JobDetails(Struct, omit_defaults=True):
    job: str
    files: list[str] = []
    log: str = ""
    patch: str = ""
    transcript: str = ""
    pictures: list[Picture] = []
    trajectory: object = None


def evidence(jobs: Sequence[JobResult], folder: Path) -> Iterator[JobDetails]:
    text_room, picture_room = SizeBudget(TEXT_ROOM), SizeBudget(PICTURE_ROOM)
    for job in jobs:
        job_folder = f"{folder}/{job.dir}"  # as text: pathlib would double the cost of a job
        files = list(islice(_files(job_folder), MAX_FILES)) if job.dir else []
        if not (files or job.artifacts):
            continue
        if _may_hold_secrets(job, job_folder, files):
            files, pictures = [name for name in files if name == LOG], []
        else:
            pictures = list(_pictures(job, folder, picture_room))
        found = JobDetails(job.id, [one_line(name) for name in files], pictures=pictures)
        if LOG in files:
            lines = tail(f"{job_folder}/{LOG}", 30 if job.outcome in GREEN else 200, MAX_TEXT_LENGTH)
            found.log = text_room.fit("\n".join(lines), MAX_TEXT_LENGTH)
        if PATCH in files:
            found.patch = _text(Path(job_folder, PATCH), text_room)
        if TRANSCRIPT in files:
            found.transcript = _text(Path(job_folder, TRANSCRIPT), text_room)
        if CALLS in files:
            found.trajectory = _trajectory(Path(job_folder, CALLS), text_room)
        yield found


def _may_hold_secrets(job: JobResult, job_folder: str, files: list[str]) -> bool:
    """The page is published, so it takes no more from such a folder than publishing does."""
    if not job.artifacts and {LOG, "junit.xml"}.issuperset(files):
        return False  # both are masked while they are written
    from lanes.secrets.scan_folder import UNSAFE

    # A merge keeps each shard's mark in that shard's folder, and pools their artifacts.
    return any(any(Path(job_folder).glob(pattern)) for pattern in (UNSAFE, f"*/{UNSAFE}"))


def _text(path: Path, room: SizeBudget) -> str:
    """The start of a file that may be huge."""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        start = room.fit(file.read(MAX_TEXT_LENGTH), MAX_TEXT_LENGTH)
        return f"{start}\n[... the rest is in {path.name} ...]" if start and file.read(1) else start
    return ""


def _trajectory(path: Path, room: SizeBudget) -> object:
    from lanes.trajectory.transcripts.render_json import Summary

    with suppress(OSError, ValueError, msgspec.DecodeError):
        if (size := path.stat().st_size) <= room.left:
            room.left -= size
            return msgspec.json.decode(path.read_bytes(), type=Summary)
    return None


def _files(top: str) -> Iterator[str]:
    """Those that are not empty, the embedded and the nearest first. Artifacts have a list of their own."""
    folders = [""]
    for prefix in folders:  # grows while it is read
        with suppress(OSError):
            for entry in sorted(os.scandir(f"{top}/{prefix}"), key=lambda each: (each.name not in EMBEDDED, each.name)):
                if entry.is_file(follow_symlinks=False) and entry.stat().st_size:
                    yield prefix + entry.name
                elif entry.is_dir(follow_symlinks=False) and prefix + entry.name != "artifacts":
                    folders.append(f"{prefix}{entry.name}/")


def _pictures(job: JobResult, folder: Path, room: SizeBudget) -> Iterator[Picture]:
    for artifact in job.artifacts:
        if not (kind := PICTURE_TYPES.get(os.path.splitext(artifact.path)[1].lower())):
            continue
        with suppress(OSError):
            # A link must not bring a file from outside the run, which nobody has checked for secrets, into the page.
            path = (folder / job.dir / "artifacts" / artifact.path).resolve()
            if path.is_relative_to(folder.resolve()) and path.stat().st_size <= min(LARGEST_PICTURE, room.left):
                data = path.read_bytes()
                room.left -= len(data)
                yield Picture(artifact.path, f"data:{kind};base64,{b2a_base64(data, newline=False).decode()}")
