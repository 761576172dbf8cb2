import io
import tarfile

from lanes.executors.docker.tar_archives import unpack
from tests.executors.docker.sample_images import Tree


def test_an_archive_writes_plain_files_below_its_target_and_nothing_else(tmp_path):
    target, outside = tmp_path / "target", tmp_path / "outside"
    target.mkdir()
    outside.mkdir()
    (outside / "kept").write_text("original")
    (target / "old-folder-link").symlink_to(outside)
    (target / "old-file-link").symlink_to(outside / "kept")
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        tree = Tree(archive)
        tree.entry("job/deep/program", mode=0o6777, text="content")
        tree.entry("job/second-name", tarfile.LNKTYPE, link="job/deep/program")
        tree.entry("job/link", tarfile.SYMTYPE, link=str(outside))
        tree.entry("job/hard", tarfile.LNKTYPE, link=str(outside / "kept"))
        tree.entry("job/pipe", tarfile.FIFOTYPE)
        for name in ("job/../outside/a", f"{outside}/b", "job/link/c", "job/old-folder-link/d", "job/old-file-link"):
            tree.entry(name, text="new")
    file.seek(0)

    unpack(file, target, lambda _: True)

    assert {path.name: path.read_text() for path in outside.iterdir()} == {"kept": "original"}
    assert (target / "second-name").read_text() == "content"
    assert (target / "deep/program").stat().st_mode & 0o7122 == 0o100
    assert not {"hard", "pipe"} & {path.name for path in target.iterdir()}
