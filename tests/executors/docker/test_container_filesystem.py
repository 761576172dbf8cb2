import random
import subprocess

import pytest

from lanes import globs
from lanes.executors.docker.container_filesystem import ContainerFileSystem
from lanes.glob_walk import Walk
from tests.executors.docker.sample_images import installed

NAMES = ["a", "b.xml", ".hidden", "..two", "with space", "x[1]", ".git", "-n", "line\nbreak", "*"]
PARTS = [*NAMES, "*", "**", "**", "*.xml", "?", "[ab]*", "[!a]*"]
SHELLS = [["dash"], ["busybox", "sh"], ["bash", "--posix"]]


def asking(shell, scripts):
    installed(shell[0])

    def ask(script):
        scripts.append(script)
        return subprocess.run(shell, input=script.encode(), capture_output=True).stdout

    return ask


@pytest.mark.parametrize("shell", SHELLS, ids=lambda shell: shell[0])
def test_globs_match_through_a_shell_as_on_the_host(tmp_path, shell):
    dice = random.Random(SHELLS.index(shell))
    root, outside = tmp_path / "root", tmp_path / "outside"

    def fill(folder, depth):
        folder.mkdir()
        for name in dice.sample(NAMES, 5):
            kind = dice.choice(["file", "link", *["folder"] * depth])
            if kind == "folder":
                fill(folder / name, depth - 1)
            elif kind == "link":
                (folder / name).symlink_to(dice.choice([root, outside, tmp_path, "..", "missing", *NAMES[:2]]))
            else:
                (folder / name).touch()

    fill(root, 2)
    fill(outside, 1)
    matched = 0
    file_system = ContainerFileSystem(asking(shell, []))
    for round in range(200):
        if round % 20 == 0:
            file_system = ContainerFileSystem(asking(shell, []))
        glob, within = "/".join(dice.choices(PARTS, k=dice.randint(1, 3))), dice.choice([None, root])
        expected = Walk(root, glob, within=within)
        found = Walk(root, glob, within=within, file_system=file_system)
        assert (list(found.files), found.dangling, found.refused) == (
            list(expected.files),
            expected.dangling,
            expected.refused,
        ), glob
        matched += bool(expected.files)
    assert matched > 50


def test_a_large_tree_takes_few_requests(tmp_path):
    for number in range(400):
        (tmp_path / f"{number // 20}/{number}").mkdir(parents=True)
        (tmp_path / f"{number // 20}/{number}/file").touch()
    scripts = []
    assert len(globs.matches(tmp_path, ["**"], file_system=ContainerFileSystem(asking(["dash"], scripts)))) == 400
    assert len(scripts) < 60


@pytest.mark.parametrize("shell", SHELLS, ids=lambda shell: shell[0])
def test_many_paths_are_looked_up_with_one_request_for_each_level(tmp_path, shell):
    for number in range(100):
        (tmp_path / str(number)).mkdir()
        (tmp_path / f"{number}/file").touch()
    (tmp_path / "link").symlink_to("0")
    kinds = {f"{tmp_path}/{folder}/file": "f" for folder in [*range(100), "link"]}
    kinds |= {f"{tmp_path}/{name}": None for name in ("0/absent", "99/missing", "missing/file")}
    scripts = []
    file_system = ContainerFileSystem(asking(shell, scripts))
    file_system.prefetch(kinds)
    assert {path: (entry := file_system.entry(path)) and entry.kind for path in kinds} == kinds
    assert len(scripts) <= len(tmp_path.parts) + 2
