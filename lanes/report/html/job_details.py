"""Reads what `report.html` embeds from each job's folder: its file list, log, patch, transcript and images."""

import os
from binascii import b2a_base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from lanes.report.html.job_files import PATCH_FILE, TRANSCRIPT_FILE, list_files, may_hold_secrets
from lanes.report.html.size_budget import SizeBudget
from lanes.report.log_tail import read_last_lines
from lanes.report.sanitize import one_line
from lanes.results import GREEN, LOG, JobResult

# All jobs share these two budgets.
MAX_TOTAL_TEXT_LENGTH = 8_000_000
MAX_TOTAL_IMAGE_BYTES = 16_000_000

MAX_IMAGE_BYTES = 4_000_000
MAX_TEXT_LENGTH = 32_000
MAX_LOG_LINES = 200
MAX_LOG_LINES_WHEN_GREEN = 30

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


def read_job_details(jobs: Sequence[JobResult], folder: Path) -> Iterator[JobDetails]:
    """Yield what the HTML report embeds from the folder of each job that has files or artifacts.

    All jobs share one size limit for text and one for images, so jobs late in the list may get less, or nothing.
    """
    text_budget = SizeBudget(MAX_TOTAL_TEXT_LENGTH)
    image_budget = SizeBudget(MAX_TOTAL_IMAGE_BYTES)
    for job in jobs:
        job_folder = f"{folder}/{job.dir}"  # This is a string because pathlib would double the time per job.
        trial_folders = [trial.dir.removeprefix(f"{job.dir}/") for trial in job.trial_results]
        files = list_files(job_folder, {"artifacts", *trial_folders}) if job.dir else []
        if not (files or job.artifacts):
            continue
        details = JobDetails(job.id)
        is_masked_already = not job.artifacts and {LOG, "junit.xml"}.issuperset(files)
        if not is_masked_already and may_hold_secrets(job_folder):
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
        yield details


def _read_start(path: Path, budget: SizeBudget) -> str:
    """Return the start of a text file, with a note if the file goes on. Return "" if the file is unreadable."""
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        text = budget.fit_text(file.read(MAX_TEXT_LENGTH), MAX_TEXT_LENGTH)
        if text and file.read(1):
            text += f"\n[... the rest is in {path.name} ...]"
        return text
    return ""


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
