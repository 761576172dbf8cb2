import os
import random

import pytest

from lanes.cache.inputs import snapshot
from lanes.globs import matches


def digests(root, *patterns):
    return {name: digest for name, (digest, _) in snapshot(root, patterns).files.items()}


def test_a_link_counts_with_what_it_leads_to(project):
    project.write("elsewhere/file", "1")
    project.write("src/plain", "1")
    for name, target in {"file": "../elsewhere/file", "folder": "../elsewhere", "loop": ".", "self": "self"}.items():
        (project / "src" / name).symlink_to(target)
    os.mkfifo(project / "src/pipe")
    before = digests(project.root, "src")
    project.write("elsewhere/file", "2")
    changed = {name for name, _ in before.items() ^ digests(project.root, "src").items()}
    assert changed == {"src/file", "src/folder/file", "src/loop/file"}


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


@pytest.mark.parametrize("glob", ["src/**/*.py", "src/*/*.py", "src/vendor/*.py", "**/vendor"])
def test_a_glob_goes_through_a_link_to_a_folder(project, glob):
    project.write("src/plain/a.py", "")
    project.write("../library/b.py", "")
    (project / "src/vendor").symlink_to("../../library")
    assert "src/vendor/b.py" in digests(project.root, glob)


def test_a_link_counts_that_now_leads_to_another_folder_of_the_inputs(project):
    for name in "ab":
        project.write(f"../{name}/file", name)
        (project / name).symlink_to(f"../{name}")
    (project / "chosen").symlink_to("../current")
    seen = []
    for name in "ab":
        (project / "../current").unlink(missing_ok=True)
        (project / "../current").symlink_to(name)
        seen.append(digests(project.root, "**"))
    assert seen[0] != seen[1]


def test_a_fixture_that_looks_like_a_run_folder_counts(project):
    names = ["fixture/jobs/log", "fixture/junit.xml", "fixture/result.json"]
    for name in names:
        project.write(name, "")
    assert list(digests(project.root, "**")) == names


def test_without_links_a_glob_matches_what_it_does_elsewhere(project):
    chance = random.Random(5)
    for _ in range(80):
        folders = chance.choices(["a", "b", "[a]", ".c"], k=chance.randrange(4))
        project.write("/".join([*folders, chance.choice(["x.py", "y.txt", "[x].py", "new\nline.py"])]), "")
    for _ in range(300):
        glob = "/".join(chance.choices(["a", "[a]", "*", "**", "?", "*.py", "[x].py"], k=chance.randrange(1, 5)))
        assert sorted(digests(project.root, glob)) == list(matches(project.root, [glob])), glob
