import random
import subprocess

import pytest

from lanes.containers.control import Running, listing_script
from lanes.globs import matches
from tests.containers.images import installed

NAMES = ["a", "b.xml", ".hidden", "..two", "with space", "x[1]", ".git", "-n"]
PARTS = [*NAMES, "*", "**", "**", "*.xml", "?", "[ab]*", "[!a]*"]


@pytest.mark.parametrize("shell", [["dash"], ["busybox", "sh"], ["bash", "--posix"]], ids=lambda shell: shell[0])
def test_globs_match_in_a_shell_as_on_the_host(tmp_path, shell):
    installed(shell[0])
    dice = random.Random(1)

    def fill(folder, depth):
        for name in dice.sample(NAMES, 6):
            kind = dice.choice(["file", "link", *["folder"] * depth])
            if kind == "folder":
                (folder / name).mkdir()
                fill(folder / name, depth - 1)
            elif kind == "link":
                (folder / name).symlink_to(dice.choice([tmp_path, "missing"]))
            else:
                (folder / name).touch()

    fill(tmp_path, 3)
    matched = 0
    for _ in range(60):
        glob = "/".join(dice.choices(PARTS, k=dice.randint(1, 3)))
        listed = subprocess.run(shell, input=listing_script(str(tmp_path), [glob]), capture_output=True, text=True)
        expected = {f"{tmp_path}/{name}" for name in matches(tmp_path, [glob])}
        assert set(listed.stdout.split("\0")[:-1]) == expected, glob
        matched += bool(expected)
    assert matched > 20


def test_a_process_name_may_look_like_the_rest_of_the_line():
    numbers = "7 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 105265 0 0 0 0 0 0 0 0 0 0 0 16384 0"
    process = Running.parse(f"12 (a) R (b) S {numbers}")
    assert (process.identity, process.name, process.state, process.parent) == ((12, 105265), "a) R (b", "S", 7)
    assert (process.handles("TERM"), process.handles("URG")) == (True, False)
