"""Packs files into a Zstandard-compressed tar archive, and unpacks one without writing outside the given folders.

A CI server may lose modes, links and times when it packs the cache folder, and environments need all three.
"""

import os
import shutil
import stat
import tarfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from lanes.carry.state_paths import is_behind_link
from lanes.system.filesystem import make_folders
from lanes.zstandard import zstd

# With a window of 256 MB, a package that several environments hold is stored once.
_WINDOW_LOG = 28
_BLOCK_BYTES = 1 << 20
_PERMISSIONS = 0o777

# The status of each file, folder and link, by its path from the archive's base. A folder comes before its entries.
Members = dict[str, os.stat_result]


def list_members(base: Path, paths: Iterable[Path]) -> Members:
    """Return those of the paths that exist and lie behind no link, together with everything below them."""
    members = {}
    pending = [str(path.relative_to(base)) for path in paths if path.exists() and not is_behind_link(base, path)]
    while pending:
        name = pending.pop()
        status = os.lstat(f"{base}/{name}")
        if stat.S_IFMT(status.st_mode) in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
            members[name] = status
        if stat.S_ISDIR(status.st_mode):
            pending += [f"{name}/{entry}" for entry in sorted(os.listdir(f"{base}/{name}"), reverse=True)]
    return members


def total_size(members: Members) -> int:
    """Return how many bytes the files hold."""
    return sum(status.st_size for status in members.values() if stat.S_ISREG(status.st_mode))


def pack(archive: Path, base: Path, members: Members) -> None:
    """Write the members, which lie below `base`, into a new archive."""
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {
        parameter.compression_level: 1,
        parameter.window_log: _WINDOW_LOG,
        parameter.enable_long_distance_matching: 1,
    }
    with (
        zstd.open(archive, "wb", options=options) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        for name, status in members.items():
            member = tarfile.TarInfo(name)
            member.mode = status.st_mode & _PERMISSIONS
            member.mtime = int(status.st_mtime)
            if stat.S_ISREG(status.st_mode):
                member.size = status.st_size
                with open(f"{base}/{name}", "rb") as file:
                    tar.addfile(member, file)
            elif stat.S_ISLNK(status.st_mode):
                member.type = tarfile.SYMTYPE
                member.linkname = os.readlink(f"{base}/{name}")
                tar.addfile(member)
            else:
                member.type = tarfile.DIRTYPE
                tar.addfile(member)


def unpack(archive: Path, base: Path, roots: Collection[str]) -> None:
    """Unpack the archive below the real folder `base`.

    Raise `ValueError` for a member outside the folders in `roots`, which must hold no link yet. `tarfile`'s own filters
    do not fit, because an environment's links lead to its interpreter, outside the archive.
    """
    for root in roots:
        if is_behind_link(base, root):
            raise ValueError(f"{root} lies behind a link")
    folders = []
    links = []
    with (
        zstd.open(archive, options={zstd.DecompressionParameter.window_log_max: _WINDOW_LOG}) as stream,
        tarfile.open(fileobj=stream, mode="r:") as tar,
    ):
        made = set()
        for member in _checked_members(tar, roots):
            path = f"{base}/{member.name}"
            folder = path if member.isdir() else os.path.dirname(path)
            if folder not in made:
                make_folders(Path(folder))
                made.add(folder)
            if member.isdir():
                folders.append(member)
            elif member.issym():
                links.append(member)
            else:
                _unpack_file(tar, member, path)
    # The links come last, when every folder exists. So nothing is written through a link.
    for member in links:
        os.symlink(member.linkname, f"{base}/{member.name}")
    for member in reversed(folders):
        _set_mode_and_time(member, f"{base}/{member.name}")


def _checked_members(tar: tarfile.TarFile, roots: Iterable[str]) -> Iterator[tarfile.TarInfo]:
    allowed_prefixes = tuple(f"{root}/" for root in roots)
    for member in tar:
        name = f"{member.name}/"
        is_inside = name.startswith(allowed_prefixes) and "/../" not in name
        if not is_inside or (name in allowed_prefixes and not member.isdir()):
            raise ValueError(f"{member.name!r} does not belong in it")
        if not (member.isreg() or member.isdir() or member.issym()):
            raise ValueError(f"{member.name!r} is not a file, a folder or a symbolic link")
        yield member


def _unpack_file(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
    content = tar.extractfile(member)
    assert content is not None
    with open(path, "xb") as file:
        shutil.copyfileobj(content, file, _BLOCK_BYTES)
    _set_mode_and_time(member, path)


def _set_mode_and_time(member: tarfile.TarInfo, path: str) -> None:
    os.chmod(path, member.mode & _PERMISSIONS)
    os.utime(path, (member.mtime, member.mtime))  # Python uses its bytecode only if the source keeps its time.
