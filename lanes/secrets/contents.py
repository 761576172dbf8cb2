"""Looks for secrets in one file, inside archives too."""

import bz2
import gzip
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from lanes.secrets.masker import Masker

DEEPEST = 8  # layers; a .tar.gz has two
MOST_UNPACKED = 8 << 30  # bytes, for one file and all that is in it

_CHUNK = 1 << 20
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_CLOSED_FORMATS = {
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "RAR",
    b"\x04\x22\x4d\x18": "LZ4",
}
# zipfile raises RuntimeError for an encrypted member and for a method that it lacks.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


class Unreadable(Exception):
    """An archive that is damaged, encrypted, of a format that Python cannot open, or past a limit."""


def holds_secret(file: IO[bytes], masker: Masker) -> bool:
    try:
        return _Search(masker).finds(file, depth=0)
    except _DAMAGE as error:
        raise Unreadable(error) from None


def is_text(path: Path) -> bool:
    """By git's rule, that text has no zero byte, but over the whole file."""
    with path.open("rb") as file:
        if file.read(8).startswith((*_DECOMPRESSORS, b"%PDF-")):
            return False
        file.seek(0)
        return not any(b"\0" in chunk for chunk in _chunks(file))


def mask_file(path: Path, masker: Masker) -> None:
    """Writes a new file in its place: the old one may be a hard link to the original."""
    stream = masker.stream()
    with path.open("rb") as source, tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as copy:
        copy.writelines(map(stream.feed, _chunks(source)))
        copy.write(stream.flush())
    shutil.copymode(path, copy.name)
    os.replace(copy.name, path)


class _Search:
    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._allowance = MOST_UNPACKED

    def finds(self, file: IO[bytes], depth: int) -> bool:
        if depth > DEEPEST:
            raise Unreadable(f"its archives are nested more than {DEEPEST} deep")
        if self._in_bytes(file):
            return True
        for member in _members(file):
            # Archives need to seek, which in a compressed stream means unpacking it again.
            with member, tempfile.SpooledTemporaryFile(8 * _CHUNK) as unpacked:
                for chunk in _chunks(member):
                    self._allowance -= len(chunk)
                    if self._allowance < 0:
                        raise Unreadable(f"it unpacks to more than {MOST_UNPACKED >> 30} GiB")
                    unpacked.write(chunk)
                if self.finds(unpacked, depth + 1):
                    return True
        return False

    def _in_bytes(self, file: IO[bytes]) -> bool:
        """This covers an archive's names, comments and link targets too."""
        file.seek(0)
        tail = b""
        for chunk in _chunks(file):
            data = tail + chunk
            if self._masker.holds(data):
                return True
            tail = data[self._masker.undecided(data, wrapped=True) :]
        return False


def _members(file: IO[bytes]) -> Iterator[IO[bytes]]:
    file.seek(0)
    head = file.read(512)
    file.seek(0)
    for magic, name in _CLOSED_FORMATS.items():
        if head.startswith(magic):
            raise Unreadable(f"Lanes cannot open {name} files; use zip, gzip, bzip2 or xz")
    if decompress := next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None):
        yield decompress(file)
    elif head[257:263] in (b"ustar\0", b"ustar "):
        with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar:
            yield from filter(None, (tar.extractfile(entry) for entry in tar if entry.isfile()))
    elif head.startswith(b"PK\x03\x04") or zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.open, archive.infolist())


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")
