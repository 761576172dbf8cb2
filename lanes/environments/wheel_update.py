"""Brings an installed wheel up to date by writing only the files that a new build of it has changed.

This takes less time than a reinstall, and the other modules keep their bytecode.
"""

import base64
import csv
import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

from packaging.utils import canonicalize_name

from lanes.system.bytecode import delete_bytecode


def package_in_wheel(wheel: Path) -> str:
    """Return the normalized name of the package in a wheel."""
    return canonicalize_name(wheel.name.partition("-")[0])


def read_metadata(wheel: Path) -> list[bytes]:
    """Return the lines of a wheel's metadata that can affect a resolution."""
    with ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.partition("/")[2] == "METADATA" and ".dist-info/" in name]
        lines = b"".join(map(archive.read, names)).splitlines()
    return [line for line in lines if line.lower().startswith((b"version:", b"requires-", b"provides-extra:"))]


def changed_files(old_wheel: Path, new_wheel: Path) -> dict[str, bytes] | None:
    """Return the new content of each file that differs, or None if the difference takes an installer.

    It does if a file was added or removed, or if the metadata, a script or a data file has changed.
    """
    with ZipFile(old_wheel) as old, ZipFile(new_wheel) as new:
        if _names_and_modes(old) != _names_and_modes(new):
            return None
        changed = {}
        for name in new.namelist():
            content = new.read(name)
            if content == old.read(name) or name.endswith(".dist-info/RECORD"):
                continue
            if name.partition("/")[0].endswith((".dist-info", ".data")):
                return None
            changed[name] = content
    return changed


def origin_file(metadata_folder: Path, source: Path, editable: bool) -> dict[str, bytes]:
    """Return the file that says that the package came from the folder `source`, as pip would have written it."""
    origin = {"url": source.as_uri(), "dir_info": {"editable": True} if editable else {}}
    return {f"{metadata_folder.name}/direct_url.json": json.dumps(origin).encode()}


def write_files(metadata_folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Replace files of an installed package, and their entries in its `RECORD`. Return the paths that were written."""
    site = metadata_folder.parent
    files = {name: content for name, content in files.items() if (site / name).read_bytes() != content}
    if not files:
        return []
    for name, content in files.items():
        mode = (site / name).stat().st_mode
        (site / name).unlink()  # A running program may have the old file mapped into its memory.
        (site / name).write_bytes(content)
        (site / name).chmod(mode)
        delete_bytecode(site / name)
    record = metadata_folder / "RECORD"
    rows = list(csv.reader(record.read_text("utf-8").splitlines()))
    for row in rows:
        if row and row[0] in files:
            digest = base64.urlsafe_b64encode(sha256(files[row[0]]).digest()).rstrip(b"=").decode()
            row[1:] = [f"sha256={digest}", str(len(files[row[0]]))]
    with record.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return [record, *(site / name for name in files)]


def _names_and_modes(archive: ZipFile) -> dict[str, int]:
    return {info.filename: info.external_attr for info in archive.infolist()}
