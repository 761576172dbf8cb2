"""Searches one file for secrets, including the files inside an archive, and masks the secrets in a text file."""

import bz2
import codecs
import gzip
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from lanes.secrets.masker import Masker

MAX_NESTING = 8  # At most this many layers of archives are opened. A .tar.gz has two.
MAX_UNPACKED = 4 << 30  # At most this many bytes are unpacked from one file, over all of its layers.

_CHUNK_BYTES = 1 << 20
_BINARY_CONTROL_BYTES = rb"[\x01-\x06\x10-\x1a\x1c-\x1f]"
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh[1-9]1AY&SY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_ZSTANDARD = rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"  # The second is a skippable frame, as pzstd writes first.
_DEBIAN_PACKAGE = b"!<arch>\ndebian-binary"
_UNSUPPORTED_FORMATS = {
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "RAR",
    b"\x04\x22\x4d\x18": "LZ4",
    b"\x02\x21\x4c\x18": "LZ4",
    b"LZIP\x01": "lzip",
    b"\xed\xab\xee\xdb": "RPM",
    b"MSCF\0\0\0\0": "cabinet",
    b"xar!\0\x1c": "xar",
}
# zipfile raises RuntimeError for an encrypted member and for a method that it lacks.
_ARCHIVE_ERRORS = (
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


def holds_secret(path: Path, masker: Masker) -> bool:
    """Return whether the file, or any file archived in it, contains a secret.

    Raise `Unreadable` if no secret was found but a part of the file could not be searched.
    """
    search = _ArchiveSearch(masker)
    try:
        with path.open("rb") as file:
            if search.finds(file, depth=0):
                return True
    except OSError as error:
        raise Unreadable(error.strerror) from None
    if search.unreadable:
        raise Unreadable(search.unreadable)
    return False


def is_text(path: Path) -> bool:
    """Return whether the file is text, and so can be masked without being corrupted.

    A file is not text if it is a PDF, if it has a zero byte, or if it has both invalid UTF-8 and control characters
    that terminal output never uses.
    """
    with path.open("rb") as file:
        if file.read(5) == b"%PDF-":
            return False
        file.seek(0)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        for chunk in _chunks(file):
            if b"\0" in chunk:
                return False
            is_utf8 = "\ufffd" not in decoder.decode(chunk)
            if not is_utf8 and re.search(_BINARY_CONTROL_BYTES, chunk):
                return False
    return True


def mask_file(path: Path, masker: Masker) -> None:
    """Replace the file with a masked copy. It is not edited in place, because it may be a hard link to the original."""
    stream = masker.stream()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "masked")
        with path.open("rb") as source, draft.open("wb") as copy:
            copy.writelines(map(stream.feed, _chunks(source)))
            copy.write(stream.flush())
        shutil.copymode(path, draft)
        draft.replace(path)


class _ArchiveSearch:
    """Searches a file and, recursively, the files archived in it.

    The search continues after an archive that cannot be read, because the next one may hold a secret. `unreadable`
    then says what was wrong with the first such archive.
    """

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._bytes_left = MAX_UNPACKED
        self.unreadable = ""

    def finds(self, file: IO[bytes], depth: int) -> bool:
        """Return whether there is a secret in the file's own bytes or in one of its members."""
        if self._in_bytes(file):
            return True
        try:
            return any(self._in_member(member, depth + 1) for member in _members(file))
        except (Unreadable, *_ARCHIVE_ERRORS) as error:
            self.unreadable = self.unreadable or str(error) or "an archive is damaged"
            return False

    def _in_member(self, member: Iterator[bytes], depth: int) -> bool:
        # Archives need to seek, which in a compressed stream would mean unpacking it again.
        with tempfile.SpooledTemporaryFile(4 * _CHUNK_BYTES) as unpacked:
            if depth > MAX_NESTING:
                raise Unreadable(f"its archives are nested more than {MAX_NESTING} deep")
            for chunk in member:
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    raise Unreadable(f"it unpacks to more than {MAX_UNPACKED >> 30} GiB")
                unpacked.write(chunk)
            return self.finds(unpacked, depth)

    def _in_bytes(self, file: IO[bytes]) -> bool:
        """Return whether the raw bytes hold a secret. This covers an archive's names, comments and link targets too."""
        file.seek(0)
        tail = b""
        for chunk in _chunks(file):
            data = tail + chunk
            if self._masker.holds(data):
                return True
            tail = data[self._masker.partial_secret_start(data, wrapped=True) :]
        return False


def _members(file: IO[bytes]) -> Iterator[Iterator[bytes]]:
    """For each file inside an archive, yield an iterator over its bytes. Yield nothing if `file` is no archive."""
    file.seek(0)
    head = file.read(512)
    file.seek(0)
    for magic, name in _UNSUPPORTED_FORMATS.items():
        if head.startswith(magic):
            raise Unreadable(f"Lanes cannot open {name} files; use zip, gzip, bzip2, xz or Zstandard")
    for magic, decompress in _DECOMPRESSORS.items():
        if re.match(magic, head):
            yield _content(decompress(file))
            return
    if re.match(_ZSTANDARD, head):
        yield _zstandard_content(file)
    elif head.startswith(_DEBIAN_PACKAGE):
        yield from _ar_members(file)
    elif head[257:263] in (b"ustar\0", b"ustar "):
        with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as tar:
            for entry in tar:
                if entry.isfile() and (member := tar.extractfile(entry)):
                    yield _content(member)
    elif head.startswith(b"PK\x03\x04") or _ends_in_zip(file):
        with zipfile.ZipFile(file) as archive:
            yield from (_content(archive.open(entry)) for entry in archive.infolist())


def _zstandard_content(file: IO[bytes]) -> Iterator[bytes]:
    try:
        from lanes.zstandard import zstd
    except ImportError:
        raise Unreadable("this Python was built without Zstandard") from None
    try:
        with zstd.open(file) as content:
            yield from iter(lambda: content.read(_CHUNK_BYTES), b"")
    except zstd.ZstdError as error:
        raise Unreadable(str(error)) from None


def _ar_members(file: IO[bytes]) -> Iterator[Iterator[bytes]]:
    """For each file inside a Debian package, yield an iterator over its bytes.

    The format is at https://manpages.debian.org/deb.5 and in ar(5).
    """
    position = len(b"!<arch>\n")
    while True:
        file.seek(position)
        if not (header := file.read(60)):
            return
        size = int(header[48:58])
        if size < 0:
            raise Unreadable("an archive is damaged")
        yield (file.read(min(_CHUNK_BYTES, size - offset)) for offset in range(0, size, _CHUNK_BYTES))
        position += len(header) + size + size % 2


def _ends_in_zip(file: IO[bytes]) -> bool:
    """Return whether a zip archive is appended to the file, as in a zipapp or an executable jar.

    The archive must have members, because a program that merely reads zip files contains their signature too.
    """
    try:
        with zipfile.ZipFile(file) as archive:
            return bool(archive.filelist)
    except _ARCHIVE_ERRORS:
        return False


def _content(member: IO[bytes]) -> Iterator[bytes]:
    with member:
        yield from _chunks(member)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK_BYTES), b"")
