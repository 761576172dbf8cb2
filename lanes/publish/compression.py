"""Adds files to a zip, and compresses only those that get smaller.

Deflate is slowest on data that is compressed already, at about 40 MB/s, and saves nothing there.
"""

import os
import shutil
import zlib
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

_LEVEL = 1
_CHUNK_BYTES = 2**20
_SAMPLE_BYTES = 2**10
_BYTES_PER_SAMPLE = 2**18
_MAX_SAMPLES = 64
_MAX_USEFUL_RATIO = 0.9  # Compressing must save at least a tenth.


def add_to_zip(archive: ZipFile, file: Path, name: str) -> None:
    """Add the file to the zip under `name`. It is deflated if that makes it smaller, and otherwise stored as it is."""
    if is_compressible(file):
        archive.write(file, name, ZIP_DEFLATED, _LEVEL)
        return
    entry = ZipInfo.from_file(file, name, strict_timestamps=False)
    entry.compress_type = ZIP_STORED
    # `ZipFile.write` would copy 8 kB at a time, which is much slower.
    with file.open("rb", buffering=0) as source, archive.open(entry, "w") as destination:
        shutil.copyfileobj(source, destination, _CHUNK_BYTES)


def is_compressible(file: Path) -> bool:
    """Return whether deflating the file is worth the time, judging by samples that are spread evenly over it.

    The content decides, because a name can mislead: an image layer has no suffix, and a `.zip` may be uncompressed.
    """
    with file.open("rb", buffering=0) as content:
        size = os.fstat(content.fileno()).st_size
        count = min(1 + size // _BYTES_PER_SAMPLE, _MAX_SAMPLES)
        stretch = size // count
        # Each sample is the middle of its stretch, because even a compressed format may have a plain header.
        margin = max(0, stretch - _SAMPLE_BYTES) // 2
        samples = [os.pread(content.fileno(), _SAMPLE_BYTES, number * stretch + margin) for number in range(count)]
    sampled = b"".join(samples)
    return len(zlib.compress(sampled, _LEVEL)) < _MAX_USEFUL_RATIO * len(sampled)
