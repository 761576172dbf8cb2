"""Reads what `report.html` embeds from each job's folder: its file list, log, patch, transcript and images."""

import os
from binascii import b2a_base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec import Struct

from lanes.report.html.size_budget import SizeBudget
from lanes.report.log_tail import read_last_lines
from lanes.report.sanitize import one_line
from lanes.results import GREEN, LOG, JobResult

# All jobs share these two budgets.
MAX_TOTAL_TEXT_LENGTH = 8_000_000
MAX_TOTAL_IMAGE_BYTES = 16_000_000

MAX_IMAGE_BYTES = 4_000_000
MAX_TEXT_LENGTH = 32_000
MAX_FILES = 40
MAX_LOG_LINES = 200
MAX_LOG_LINES_WHEN_GREEN = 30

PATCH_FILE = "patch.diff"
TRANSCRIPT_FILE = "transcript.txt"
CALLS_FILE = "calls.json"
EMBEDDED_FILES = (LOG, PATCH_FILE, TRANSCRIPT_FILE, CALLS_FILE)
IMAGE_MEDIA_TYPES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",  # SVG is safe here, because a browser runs no script inside an <img>.
    ".webp": "image/webp",
}


class Image(Struct):
    """An artifact that the page shows as an image."""

    path: str  # This is relative to the job's `artifacts/` folder.
    url: str  # This is a `data:` URL that holds the whole file.


class JobDetails(Struct, omit_defaults=True):
    """The content of one job's folder, as the page's script receives it."""

    job: str
    files: list[str] = []
    log: str = ""
    patch: str = ""
    transcript: str = ""
    images: list[Image] = []
    trajectory: object = None


def read_job_details(jobs: Sequence[JobResult], folder: Path) -> Iterator[JobDetails]:
    """Yield what the HTML report embeds from the folder of each job that has files or artifacts.

    All jobs share one size limit for text and one for images, so jobs late in the list may get less, or nothing.
    """
    text_budget = SizeBudget(MAX_TOTAL_TEXT_LENGTH)
    image_budget = SizeBudget(MAX_TOTAL_IMAGE_BYTES)
    for job in jobs:
        job_folder = f"{folder}/{job.dir}"  # This is a string because pathlib would double the time per job.
        files = list(islice(_list_files(job_folder), MAX_FILES)) if job.dir else []
        if not (files or job.artifacts):
            continue
        details = JobDetails(job.id)
        if _may_hold_secrets(job, job_folder, files):
            # Only the log of such a folder may be published, and this page is published too.
            files = [LOG] if LOG in files else []
        else:
            details.images = list(_read_images(job, folder, image_budget))
        details.files = [one_line(name) for name in files]
        if LOG in files:
            max_lines = MAX_LOG_LINES_WHEN_GREEN if job.outcome in GREEN else MAX_LOG_LINES
            lines = read_last_lines(f"{job_folder}/{LOG}", max_lines, MAX_TEXT_LENGTH)
            details.log = text_budget.fit_text("\n".join(lines), MAX_TEXT_LENGTH)
        if PATCH_FILE in files:
            details.patch = _read_start(Path(job_folder, PATCH_FILE), text_budget)
        if TRANSCRIPT_FILE in files:
            details.transcript = _read_start(Path(job_folder, TRANSCRIPT_FILE), text_budget)
        if CALLS_FILE in files:
            details.trajectory = _read_trajectory(Path(job_folder, CALLS_FILE), text_budget)
        yield details


def _may_hold_secrets(job: JobResult, job_folder: str, files: list[str]) -> bool:
    """Return whether the job's folder has a `MAY-HOLD-SECRETS` marker, left by a secret scan that did not succeed."""
    if not job.artifacts and {LOG, "junit.xml"}.issuperset(files):
        return False  # Both files are masked while they are written.
    from lanes.secrets.scan_folder import UNSAFE

    # A merge pools the shards' artifacts, but keeps each shard's marker in that shard's subfolder.
    path = Path(job_folder)
    return any(path.glob(UNSAFE)) or any(path.glob(f"*/{UNSAFE}"))


def _read_start(path: Path, budget: SizeBudget) -> str:
    """Return the start of a text file, with a note if the file goes on. Return "" if the file is unreadable."""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        text = budget.fit_text(file.read(MAX_TEXT_LENGTH), MAX_TEXT_LENGTH)
        if text and file.read(1):
            text += f"\n[... the rest is in {path.name} ...]"
        return text
    return ""


def _read_trajectory(path: Path, budget: SizeBudget) -> object:
    """Return the parsed `calls.json` of an agent's job, or None if it is damaged or larger than the budget allows."""
    from lanes.trajectory.transcripts.render_json import Summary

    with suppress(OSError, ValueError, msgspec.DecodeError):
        size = path.stat().st_size
        if size <= budget.remaining:
            budget.remaining -= size
            return msgspec.json.decode(path.read_bytes(), type=Summary)
    return None


def _list_files(job_folder: str) -> Iterator[str]:
    """Yield the relative paths of the files in a job's folder, except for empty files and artifacts.

    The walk is breadth-first and the `EMBEDDED_FILES` lead, so that cutting the list short does not lose them.
    """
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop(0)
        with suppress(OSError):
            entries = list(os.scandir(f"{job_folder}/{prefix}"))
            entries.sort(key=lambda entry: (entry.name not in EMBEDDED_FILES, entry.name))
            for entry in entries:
                path = prefix + entry.name
                if entry.is_file(follow_symlinks=False) and entry.stat().st_size:
                    yield path
                elif entry.is_dir(follow_symlinks=False) and path != "artifacts":
                    prefixes.append(f"{path}/")


def _read_images(job: JobResult, folder: Path, budget: SizeBudget) -> Iterator[Image]:
    """Yield each of the job's artifacts that is an image and fits the size limits."""
    for artifact in job.artifacts:
        extension = os.path.splitext(artifact.path)[1].lower()
        if extension not in IMAGE_MEDIA_TYPES:
            continue
        with suppress(OSError):
            path = (folder / job.dir / "artifacts" / artifact.path).resolve()
            # A symbolic link must not bring in a file from outside the run, which was never scanned for secrets.
            if not path.is_relative_to(folder.resolve()):
                continue
            if path.stat().st_size <= min(MAX_IMAGE_BYTES, budget.remaining):
                data = path.read_bytes()
                budget.remaining -= len(data)
                encoded = b2a_base64(data, newline=False).decode()
                yield Image(artifact.path, f"data:{IMAGE_MEDIA_TYPES[extension]};base64,{encoded}")
