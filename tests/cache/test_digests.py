import os
import random
import time

import pytest

from lanes.cache.digests import Digests


@pytest.fixture(scope="module")
def old_folders(tmp_path_factory):
    """Folders whose files are old enough to enter an index."""
    folders = [tmp_path_factory.mktemp("old") for _ in range(3)]
    for folder in folders:
        (folder / "package").mkdir()
        (folder / "package/a").write_text("1")
    time.sleep(2.1)
    return folders


def edit_in_disguise(path):
    before = path.stat()
    path.write_text("2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_indexed_file_is_read_again_after_an_edit_that_keeps_its_size_and_time(old_folders, tmp_path):
    folder, digests = old_folders[0], Digests(tmp_path)
    before = digests.read(folder, ["package/a"])
    assert len(list(tmp_path.iterdir())) == 2  # the clock and the index
    assert digests.read(folder, ["package/a"]) == before
    edit_in_disguise(folder / "package/a")
    assert digests.read(folder, ["package/a"]) != before


def test_a_summary_is_made_again_only_after_a_change(old_folders, tmp_path):
    folder, digests, calls = old_folders[1], Digests(tmp_path), []

    def summarize():
        calls.append(None)
        return ["", "package/", "package/a"], {"call": str(len(calls))}

    assert [digests.read_tree(folder, summarize) for _ in range(2)] == [{"call": "1"}] * 2
    (folder / "package/new").touch()
    # The second call shows that so young a change is not trusted to be the last.
    assert [digests.read_tree(folder, summarize) for _ in range(2)] == [{"call": "2"}, {"call": "3"}]


def test_a_damaged_index_changes_no_digest(old_folders, tmp_path):
    folder, digests, chance = old_folders[2], Digests(tmp_path), random.Random(1)
    right = digests.read(folder, ["package/a"])
    [index] = (path for path in tmp_path.iterdir() if path.name != "clock")
    sound = index.read_bytes()
    for at in range(len(sound)):
        index.write_bytes(sound[:at] + chance.randbytes(1) + sound[at + 1 :])
        assert digests.read(folder, ["package/a"]) == right


def test_the_last_byte_of_a_large_file_counts(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(b"x" * 3_000_000 + name.encode())
    assert len(set(Digests(tmp_path / "state").read(tmp_path, ["a", "b", "missing"]).values())) == 2
