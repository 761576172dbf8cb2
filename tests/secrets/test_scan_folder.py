import bz2
import gzip
import io
import lzma
import os
import sys
import tarfile
import zipfile

import pytest

from lanes.publish.staging import job_contents
from lanes.secrets import scan_file
from lanes.secrets.masker import Masker
from lanes.secrets.scan_folder import Findings, scrub

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SECRET = b"tok_Zk3Jq8vXw2Lr7TnB5yHc"
MASKER = Masker([SECRET.decode()])


def zipped(*members, name="member"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, data in enumerate(members):
            archive.writestr(f"{name}{number}", data)
    return buffer.getvalue()


def tarred(data):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        entry = tarfile.TarInfo("../../escaped")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def zstandard_frames(data):
    skippable = b"P*M\x18\0\0\0\0"
    return skippable + zstd.compress(data[:15]) + zstd.compress(data[15:])


def debian_package(data):
    members = {b"debian-binary": b"2.0\n", b"odd": b"x", b"data.tar.zst": zstd.compress(tarred(data))}
    entries = (b"%-48s%-10d`\n%s" % (name, len(content), content) for name, content in members.items())
    return b"!<arch>\n" + b"".join(entry + b"\n" * (len(entry) % 2) for entry in entries)


def nested(data, depth):
    return nested(gzip.compress(data), depth - 1) if depth else data


@pytest.fixture
def artifacts(tmp_path):
    (tmp_path / "job/artifacts").mkdir(parents=True)
    return tmp_path / "job/artifacts"


BINARIES = {
    "plain": lambda data: b"\0" + data,
    "no zero byte": lambda data: b"\x89PNG\r\n\x1a\n" + data,
    "utf-16": lambda data: data.decode().encode("utf-16"),
    "utf-16-be": lambda data: data.decode().encode("utf-16-be"),
    "zip": zipped,
    "name in a zip": lambda data: zipped(b"", name=data.decode()),
    "zipapp": lambda data: b"#!/bin/sh\n" + zipped(data),
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "Zstandard": lambda data: zstd.compress(data * 9),
    "Zstandard frames": lambda data: zstandard_frames(gzip.compress(data)),
    "deb": lambda data: debian_package(gzip.compress(data)),
    "tar": tarred,
    "jar in a tar.gz in a zip": lambda data: zipped(b"first", gzip.compress(tarred(zipped(data)))),
    "deepest": lambda data: nested(data, scan_file.MAX_NESTING),
}


@pytest.mark.parametrize("pack", BINARIES.values(), ids=BINARIES)
def test_a_binary_is_withheld_only_if_it_holds_a_secret(artifacts, pack):
    clean = pack(b"nothing here " * 5)
    (artifacts / "clean").write_bytes(clean)
    (artifacts / "leaky").write_bytes(pack(b"token token token " + SECRET))
    assert scrub(artifacts.parent, MASKER) == Findings(withheld=["artifacts/leaky (it holds a secret and is not text)"])
    assert {path.name: path.read_bytes() for path in artifacts.iterdir()} == {"clean": clean}


@pytest.mark.parametrize("before", [b"", b"BZh ", b"caf\xe9\r\n", b"\x1b[1m\x01", b"x" * ((1 << 20) - 5)], ids=len)
def test_text_is_masked_and_a_hard_linked_original_is_not(artifacts, tmp_path, before):
    original = tmp_path / "original"
    original.write_bytes(before + SECRET + b"\n")
    original.chmod(0o555)
    os.link(original, artifacts / "copy")
    assert scrub(artifacts.parent, MASKER) == Findings(
        masked=["artifacts/copy (a secret)"], altered_artifacts={"artifacts/copy": [""]}
    )
    assert (artifacts / "copy").read_bytes() == before + b"***\n"
    assert (artifacts / "copy").stat().st_mode & 0o777 == 0o555
    assert SECRET in original.read_bytes()


def test_names_are_masked_without_losing_a_file(artifacts):
    folder = artifacts / SECRET.decode()
    folder.mkdir()
    (folder / f"{SECRET.decode()}.txt").write_text("one")
    (folder / "___.txt").write_text("two")
    findings = scrub(artifacts.parent, MASKER)
    assert {path.name: path.read_text() for path in (artifacts / "___").iterdir()} == {
        "____.txt": "one",
        "___.txt": "two",
    }
    assert findings.masked == ["artifacts/*** (a secret)", "artifacts/***/***.txt (a secret)"]
    assert set(findings.altered_artifacts) == {"artifacts/___/___.txt", "artifacts/___/____.txt"}


def test_links_are_not_followed_and_a_pipe_is_not_opened(artifacts, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_bytes(SECRET)
    (artifacts / "to-folder").symlink_to(tmp_path / "outside")
    (artifacts / "to-file").symlink_to(tmp_path / "outside/file")
    (artifacts / "telling").symlink_to(SECRET.decode())
    os.mkfifo(artifacts / "pipe")
    assert scrub(artifacts.parent, MASKER).withheld == ["artifacts/telling (it links to a name that holds a secret)"]
    assert (tmp_path / "outside/file").read_bytes() == SECRET


UNREADABLE = {
    "nested more than 8 deep": nested(b"x", scan_file.MAX_NESTING + 1),
    "not a zip file": zipped(b"x" * 100)[:-30],
    "ended before": gzip.compress(b"x" * 100)[:-10],
    "7z": b"7z\xbc\xaf\x27\x1c\0",
    "RPM": b"\xed\xab\xee\xdb\3\0",
    "Unable to decompress": b"\x28\xb5\x2f\xfd" + b"\xff" * 20,
    "unpacks to more than": gzip.compress(bytes(2 << 20)),
}


@pytest.mark.parametrize("why", UNREADABLE)
def test_what_cannot_be_checked_is_withheld_or_named(artifacts, why, monkeypatch):
    monkeypatch.setattr(scan_file, "MAX_UNPACKED", 1 << 20)
    (artifacts / "file").write_bytes(UNREADABLE[why])
    findings = scrub(artifacts.parent, MASKER, withhold_unchecked=False)
    assert (findings.withheld, len(findings.unchecked)) == ([], 1)
    [withheld] = scrub(artifacts.parent, MASKER).withheld
    assert why in withheld
    assert not any(artifacts.iterdir())


def test_a_secret_is_found_behind_a_member_that_cannot_be_read(artifacts):
    (artifacts / "file").write_bytes(zipped(UNREADABLE["7z"], SECRET * 9))
    assert scrub(artifacts.parent, MASKER, withhold_unchecked=False).withheld


def test_a_committed_value_is_masked_in_reports_but_not_in_artifacts(artifacts):
    for path in (artifacts / "built", artifacts.parent / "junit.xml"):
        path.write_bytes(SECRET)
    findings = scrub(artifacts.parent, Masker.for_environment({"GH_TOKEN": SECRET.decode()}, []), committed=set)
    assert findings == Findings(masked=["junit.xml (the value of GH_TOKEN)"])
    assert (artifacts / "built").read_bytes() == SECRET


def test_a_file_that_cannot_be_removed_keeps_the_folder_from_being_published(artifacts, tmp_path, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(path))

    (artifacts / "roots.png").write_bytes(b"\0" + SECRET)
    (artifacts / "z.txt").write_bytes(SECRET)
    (artifacts.parent / "output.log").write_text("said")
    with monkeypatch.context() as patch:  # no mode keeps root, whom tests may run as, from removing a file
        patch.setattr(type(artifacts), "unlink", refuse)
        findings = scrub(artifacts.parent, MASKER)
    assert "could not be removed" in findings.withheld[0]
    assert findings.masked == ["artifacts/z.txt (a secret)"]
    [archive] = job_contents(tmp_path, "job").values()
    assert list(archive.files) == ["MAY-HOLD-SECRETS", "output.log"]
