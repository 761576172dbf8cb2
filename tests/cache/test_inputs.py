import os

from lanes.cache.inputs import snapshot


def digests(root, *patterns):
    return {name: digest for name, (digest, _) in snapshot(root, patterns).items()}


def test_a_link_counts_with_what_it_leads_to(project):
    project.write("elsewhere/file", "1")
    project.write("src/plain", "1")
    for name, target in {"file": "../elsewhere/file", "folder": "../elsewhere", "loop": ".", "self": "self"}.items():
        (project / "src" / name).symlink_to(target)
    os.mkfifo(project / "src/pipe")
    before = digests(project.root, "src")
    project.write("elsewhere/file", "2")
    changed = {name for name, _ in before.items() ^ digests(project.root, "src").items()}
    assert changed == {"src/file", "src/folder/file", "src/loop/file", "src/loop/folder/file"}


def test_what_tools_derive_is_left_out_unless_it_is_named(project):
    project.write("src/a.py", "")
    project.write("src/__pycache__/a.pyc", "")
    assert list(digests(project.root, "src")) == ["src/a.py"]
    assert list(digests(project.root, "src/__pycache__/*")) == ["src/__pycache__/a.pyc"]


def test_a_named_file_may_lie_outside_the_project(project):
    outside = project.write("../fix.diff", "").resolve()
    assert list(digests(project.root, "../fix.diff", str(outside))) == ["../fix.diff", str(outside)]


def test_the_last_byte_of_a_large_file_counts(project):
    project.write("a", b"x" * 3_000_000 + b"a")
    project.write("b", b"x" * 3_000_000 + b"b")
    assert len(set(digests(project.root, "*").values())) == 2
