import base64
import gzip
import random
import zipfile

import pytest

from lanes.publish.compression import add_to_zip

NOISE = random.Random(0).randbytes(2**21)
TEXT = b"".join(b"test_%d PASSED\n" % number for number in range(100_000))
CASES = {
    "app.whl": (NOISE, zipfile.ZIP_STORED),
    "layer": (gzip.compress(base64.b64encode(NOISE)), zipfile.ZIP_STORED),
    "small.png": (NOISE[:3000], zipfile.ZIP_STORED),
    "plain-header": (TEXT[:20_000] + NOISE, zipfile.ZIP_STORED),
    "empty": (b"", zipfile.ZIP_STORED),
    "output.txt": (TEXT, zipfile.ZIP_DEFLATED),
    "misnamed.zip": (TEXT, zipfile.ZIP_DEFLATED),
    "base64": (base64.b64encode(NOISE), zipfile.ZIP_DEFLATED),
    "text-at-the-end": (NOISE + TEXT, zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("name", CASES)
def test_a_file_is_compressed_only_if_its_content_gets_smaller(tmp_path, name):
    content, method = CASES[name]
    (tmp_path / name).write_bytes(content)
    (tmp_path / name).chmod(0o755)

    with zipfile.ZipFile(tmp_path / "job.zip", "w") as archive:
        add_to_zip(archive, tmp_path / name, name)

    with zipfile.ZipFile(tmp_path / "job.zip") as archive:
        entry = archive.getinfo(name)
        assert (entry.compress_type, entry.external_attr >> 16 & 0o777) == (method, 0o755)
        assert archive.read(name) == content
