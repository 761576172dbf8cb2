"""Prepares a job's folder for publishing, as one zip with the images and videos beside it."""

import os
import zipfile
from pathlib import Path

from lanes.globs import files_below
from lanes.results import LOG
from lanes.secrets.scan_folder import UNSAFE
from lanes.system.filesystem import atomic_write

IMAGES = frozenset({".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp"})
VIDEOS = frozenset({".mov", ".mp4", ".ogv", ".webm"})


def stage(run_folder: Path, job_dir: str, into: Path) -> dict[str, Path]:
    """Zip a job's folder into the folder `into`, and return the files to publish, keyed by their published names.

    These are the zip, named `<job_dir>.zip`, and each image and video, named by its path in the run folder. If the
    job's folder has a `MAY-HOLD-SECRETS` marker file, the zip holds only the log and the marker, and nothing else is
    published.
    """
    folder = run_folder / job_dir
    files = {_portable_name(path.relative_to(folder)): path for path in _regular_files(folder)}
    if any(path.name == UNSAFE for path in files.values()):
        files = {name: path for name, path in files.items() if name == LOG or path.name == UNSAFE}
    if not files:
        return {}
    archive = into / f"{folder.name}.zip"
    with (
        atomic_write(archive) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as packed,
    ):
        for name, path in files.items():
            packed.write(path, name)
    media = {f"{job_dir}/{name}": path for name, path in files.items() if path.suffix.lower() in IMAGES | VIDEOS}
    return {f"{job_dir}.zip": archive, **media}


def _regular_files(folder: Path) -> list[Path]:
    """Return the files below `folder`, without symbolic links.

    A link could lead to any file of this machine, or of the machine that unpacks the zip.
    """
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(Path(entry) for entry in files_below(folder).values() if entry.is_file(follow_symlinks=False))


def _portable_name(name: Path) -> str:
    """Escape bytes that are not UTF-8, which zips and URLs refuse, and backslashes, which Windows takes for `/`."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\\", "%5C")
