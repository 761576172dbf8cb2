"""Prepares a job's folder for publishing, as one zip with the images and videos beside it."""

import os
import shutil
import zipfile
from pathlib import Path
from typing import IO

from msgspec import Struct

from lanes.globs import files_below
from lanes.publish.compression import add_to_zip
from lanes.results import LOG
from lanes.secrets.scan_folder import UNSAFE
from lanes.system.filesystem import atomic_write

IMAGES = frozenset({".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp"})
VIDEOS = frozenset({".mov", ".mp4", ".ogv", ".webm"})


class JobArchive(Struct, frozen=True):
    """The zip of a job's folder, before it is written."""

    files: dict[str, Path]  # The keys are the names inside the zip.

    def write_to(self, destination: IO[bytes]) -> None:
        """Write the zip into an open file."""
        with zipfile.ZipFile(destination, "w", strict_timestamps=False) as archive:
            for name, path in self.files.items():
                add_to_zip(archive, path, name)


# What is published under one name.
Content = Path | JobArchive


def job_contents(run_folder: Path, job_dir: str) -> dict[str, Content]:
    """Return what to publish of a job's folder, keyed by the published names.

    First comes the zip, named `<job_dir>.zip`, and then each image and video, named by its path in the run folder. If
    the job's folder has a `MAY-HOLD-SECRETS` marker file, the zip holds only the log and the marker, and nothing else
    is published.
    """
    folder = run_folder / job_dir
    files = _regular_files(folder)
    if any(path.name == UNSAFE for path in files.values()):
        files = {name: path for name, path in files.items() if name == LOG or path.name == UNSAFE}
    if not files:
        return {}
    media = {f"{job_dir}/{name}": path for name, path in files.items() if path.suffix.lower() in IMAGES | VIDEOS}
    return {f"{job_dir}.zip": JobArchive(files), **media}


def write_content(content: Content, path: Path) -> None:
    """Write the zip, or a copy of the file, to `path`. A reader never sees half of it."""
    with atomic_write(path, sole_writer=True) as destination:
        if isinstance(content, JobArchive):
            content.write_to(destination)
        else:
            shutil.copyfile(content, destination.name)  # Given two paths, this lets the kernel do the copying.


def _regular_files(folder: Path) -> dict[str, Path]:
    """Return the files below `folder` by their published names, without symbolic links.

    A link could lead to any file of this machine, or of the machine that unpacks the zip.
    """
    if folder.is_symlink() or not folder.is_dir():
        return {}
    files = {}
    for name, entry in files_below(folder).items():
        if entry.is_file(follow_symlinks=False):
            files[_portable_name(name)] = folder / name
    return files


def _portable_name(name: str) -> str:
    """Escape bytes that are not UTF-8, which zips and URLs refuse, and backslashes, which Windows takes for `/`."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\\", "%5C")
