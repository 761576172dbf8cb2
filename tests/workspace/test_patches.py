import codecs
import shutil

import pytest

from lanes.config.model.patch import Patch
from lanes.errors import JobError
from lanes.workspace.patches import Patcher
from tests.workspace.repositories import git, repository, snapshot, write

DIFF = "--- a/pins.txt\n+++ b/pins.txt\n@@ -1,2 +1,2 @@\n a==1\n-b==1\n+b==2\n"


def patcher_for(tmp_path, files, project=""):
    source = write(tmp_path / "source", files)
    shutil.copytree(source, tmp_path / "copy", symlinks=True)
    return Patcher(source / project, tmp_path / "copy", tmp_path / "copy" / project, tmp_path / "records")


def contents(folder):
    return {name: content[1] for name, content in snapshot(folder).items()}


def test_patches_apply_in_order_to_their_cells_and_globs(tmp_path):
    patcher = patcher_for(tmp_path, {"a/pins.txt": "1", "b/c/pins.txt": "1 1", "other.txt": "0", "[id].tsx": "x"})
    patches = [
        Patch(file="**/*.txt", find="1", to="2"),
        Patch(file="a/pins.txt", find="2", to="3", only={"v": ("old", "older")}),
        Patch(file="missing", find="2", to="4", only={"v": ("new",)}),
        Patch(file="[id].tsx", find="x", to="y"),
    ]

    patcher.apply(patches, {"v": "old"})

    expected = {"a/pins.txt": b"3", "b/c/pins.txt": b"2 2", "other.txt": b"0", "[id].tsx": b"y"}
    assert contents(tmp_path / "copy") == expected


def test_a_match_that_already_equals_the_target_is_fine(tmp_path):
    patcher = patcher_for(tmp_path, {"pins.txt": "b==2\n"})
    patcher.apply([Patch(file="pins.txt", regex=r"b==\d", to="b==2")], {})
    assert patcher.diff() == b""


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (Patch(file="pins.txt", find="c==1", to=""), r"pins.txt matched nothing: the text 'c==1' is not in pins.txt"),
        (Patch(file="*.txt", regex=r"c==\d", to=""), r"matched nothing: the regex 'c==\\d' is not in"),
        (Patch(file="pin.txt", find="a", to=""), "pin.txt found no such file in the copy: no file matches"),
        (Patch(file="*.toml", find="a", to=""), "found no such file"),
        (Patch(file="latin.txt", find="caf", to="€"), "cannot put '€' in latin.txt"),
        (Patch(file="pins.txt", regex="(${{ matrix.v }}+)", to=""), "pins.txt is not valid with this cell's values"),
        (Patch(diff="none.diff"), "the diff none.diff cannot be read: No such file"),
        (Patch(diff="pins.txt"), "the diff pins.txt does not apply: No valid patches"),
        (Patch(diff=DIFF.replace("-b==1", "-b==0")), "the inline diff does not apply: patch failed: pins.txt:1"),
    ],
)
def test_a_patch_that_does_not_fit_names_the_file_and_the_cause(tmp_path, patch, message):
    patcher = patcher_for(tmp_path, {"pins.txt": "a==1\nb==1\n", "latin.txt": b"caf\xe9"})
    with pytest.raises(JobError, match=message):
        patcher.apply([patch], {"v": ""})


@pytest.mark.parametrize(
    "path", ["../outside/pins.txt", "../outside/*", "link.txt", "*.txt", "folder/pins.txt", "folder/*", ".git/config"]
)
def test_a_path_that_leaves_the_copy_is_refused_before_anything_is_written(tmp_path, path):
    outside = write(tmp_path / "outside", {"pins.txt": "a==1\nb==1\n"})
    patcher = patcher_for(tmp_path, {"first": "1", ".git/config": "1"})
    (tmp_path / "copy/link.txt").symlink_to(outside / "pins.txt")
    (tmp_path / "copy/folder").symlink_to(outside)
    before = snapshot(tmp_path)

    with pytest.raises(JobError, match="leaves the copy"):
        patcher.apply([Patch(file="first", find="1", to="2"), Patch(file=path, find="1", to="2")], {})
    with pytest.raises(JobError, match="leaves the copy"):
        patcher.apply([Patch(diff=DIFF.replace("pins.txt", path.replace("*.", "link.")))], {})

    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("diff_ends", ["\n", "\r\n"])
@pytest.mark.parametrize("file_ends", ["\n", "\r\n"])
def test_a_diff_keeps_the_line_ends_and_mode_of_its_file(tmp_path, diff_ends, file_ends):
    diff = codecs.BOM_UTF8 + DIFF.rstrip().replace("\n", diff_ends).encode()
    files = {"pins.txt": "a==1\nb==1\n".replace("\n", file_ends), "b.diff": diff, ".gitattributes": "* text=auto\n"}
    patcher = patcher_for(tmp_path, files)
    (tmp_path / "copy/pins.txt").chmod(0o440)

    patcher.apply([Patch(diff="b.diff")], {})

    assert snapshot(tmp_path / "copy")["pins.txt"] == (0o100440, "a==1\nb==2\n".replace("\n", file_ends).encode())


@pytest.mark.parametrize("named", ["pins.txt", "app/pins.txt"])
def test_a_diff_in_a_subfolder_may_name_files_from_there_or_from_the_top(tmp_path, named):
    patcher = patcher_for(tmp_path, {"app/pins.txt": "a==1\nb==1\n", "shared.txt": "1"}, project="app")

    patcher.apply([Patch(diff=DIFF.replace("pins.txt", named)), Patch(file="../shared.txt", find="1", to="2")], {})

    assert contents(tmp_path / "copy") == {"app/pins.txt": b"a==1\nb==2\n", "shared.txt": b"2"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("app/pins.txt", "app/pins.txt"),
        ("app/pins.txt.orig", "app/pins.txt\t2020-01-01"),
        ("app/pins.txt", "app/pins.txt.new"),
        ("1/app/pins.txt", "2/app/pins.txt"),
        ("old/app/pins.txt", "new/app/pins.txt"),
    ],
)
def test_a_diff_patches_the_file_that_it_names_whatever_its_prefixes(tmp_path, old, new):
    patcher = patcher_for(tmp_path, dict.fromkeys(["pins.txt", "app/pins.txt"], "a==1\nb==1\n"))

    patcher.apply([Patch(diff=DIFF.replace("a/pins.txt", old).replace("b/pins.txt", new))], {})

    assert contents(tmp_path / "copy") == {"pins.txt": b"a==1\nb==1\n", "app/pins.txt": b"a==1\nb==2\n"}


@pytest.mark.parametrize(("old", "new"), [("", ""), ("a/", "b/"), ("i/", "w/")])
def test_a_diff_creates_and_deletes_the_files_that_it_names(tmp_path, old, new):
    patcher = patcher_for(tmp_path, {"gone": "x\n", "app/gone": "x\n"})
    create = f"--- /dev/null\n+++ {new}fresh/file\n@@ -0,0 +1 @@\n+y\n"
    delete = f"--- {old}app/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n"

    patcher.apply([Patch(diff=create), Patch(diff=delete)], {})

    assert contents(tmp_path / "copy") == {"gone": b"x\n", "fresh/file": b"y\n"}


def test_the_recorded_diff_turns_the_checkout_into_the_copy_and_undo_turns_the_copy_back(tmp_path):
    files = {"gone": "gone\n", "moved": "moved\n", "tool": "tool\n", "blob": b"\0\1"}
    other = repository(tmp_path / "other", files)
    (other / "gone").unlink()
    (other / "moved").rename(other / "here")
    (other / "tool").chmod(0o755)
    git(write(other, {"new/file": "new\n", "blob": b"\0\2"}), "add", "--all")
    texts = {"crlf": "v=1\r\nw\r\n", "no end": "v=1", "lätin": b"\xe9 v=1\n", "wide": "v=1\n".encode("utf-16")}
    patcher = patcher_for(tmp_path, {**files, **texts})
    before = snapshot(tmp_path / "source")

    patcher.apply([Patch(diff=git(other, "diff", "--cached", "--binary")), Patch(file="*", find="v=1", to="v=2")], {})
    (tmp_path / "patch.diff").write_bytes(patcher.diff())

    git(tmp_path / "source", "apply", tmp_path / "patch.diff")
    assert snapshot(tmp_path / "source") == snapshot(tmp_path / "copy")
    assert sorted(snapshot(tmp_path / "copy")) == sorted(["here", "tool", "blob", "new/file", *texts])
    patcher.undo()
    assert snapshot(tmp_path / "copy") == before
