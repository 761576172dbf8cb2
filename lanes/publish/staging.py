"""A job's folder as it is published: one zip, and beside it the files that a browser can show."""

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
    """Writes the zip in `into`. Returns each name to publish with its local file; nothing for a job without files.

    The names are `jobs/<name>.zip` and the paths that the images and videos have in the run folder.
    """
    folder = run_folder / job_dir
    files = {_portable(path.relative_to(folder)): path for path in _regular_files(folder)}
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
    loose = {f"{job_dir}/{name}": path for name, path in files.items() if path.suffix.lower() in IMAGES | VIDEOS}
    return {f"{job_dir}.zip": archive, **loose}


def _regular_files(folder: Path) -> list[Path]:
    """A link is left out: it could lead to any file of this machine, or of the one that unpacks it."""
    if folder.is_symlink() or not folder.is_dir():
        return []
    return sorted(Path(entry) for entry in files_below(folder).values() if entry.is_file(follow_symlinks=False))


def _portable(name: Path) -> str:
    """Zip files and URLs take only UTF-8, and on Windows a backslash would start a folder."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\\", "%5C")
