import random

import pytest

from lanes.globs import matches, may_overlap

FILES = ["a.xml", "b.txt", "out/a.xml", "out/deep/b.xml", ".hidden/a.xml", ".git/a.xml", ".lanes/a.xml", "x[1].xml"]


@pytest.fixture
def tree(project):
    for name in [*FILES, "run/jobs/a.xml", "run/result.json", "run/junit.xml"]:
        project.write(name, "")
    (project / "link").symlink_to("out")
    return project.root


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.xml", ["a.xml", "x[1].xml"]),
        ("**/a.xml", [".hidden/a.xml", "a.xml", "out/a.xml"]),
        ("out", ["out/a.xml", "out/deep/b.xml"]),
        ("out/**", ["out/a.xml", "out/deep/b.xml"]),
        ("**/deep/**/*.xml", ["out/deep/b.xml"]),
        ("[ab].???", ["a.xml", "b.txt"]),
        ("x[1].xml", ["x[1].xml"]),
        ("**/junit.xml", []),
        ("absent/*", []),
    ],
)
def test_matches(tree, pattern, expected):
    assert list(matches(tree, [pattern])) == expected


def test_globs_that_share_a_file_are_always_said_to_overlap(tree):
    chance = random.Random(1)
    parts = ["**", "*", "out", "deep", "*.xml", "a.*", "a.xml", "?.xml", "o*", "*t", "[ab].xml"]
    patterns = {"/".join(chance.choices(parts, k=chance.randint(1, 3))) for _ in range(150)}
    found = {pattern: matches(tree, [pattern]).keys() for pattern in patterns}
    pairs = [(one, other) for one in patterns for other in patterns]
    assert [pair for pair in pairs if found[pair[0]] & found[pair[1]] and not may_overlap(*pair)] == []
    assert not all(may_overlap(*pair) for pair in pairs)


def test_a_link_is_entered_only_on_request_and_only_by_name(tree):
    assert list(matches(tree, ["link/**/*.xml"])) == ["link/a.xml", "link/deep/b.xml"]
    assert not matches(tree, ["l*/a.xml", "**/link/a.xml"])
