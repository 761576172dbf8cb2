import random

from lanes.globs import matches
from lanes.plan.sharing.glob_overlap import may_overlap, overlaps_any

FILES = ["a.xml", "b.txt", "out/a.xml", "out/deep/b.xml", ".hidden/a.xml", "x[1].xml"]


def test_globs_that_share_a_file_are_always_said_to_overlap(project):
    for name in FILES:
        project.write(name, "")
    chance = random.Random(1)
    parts = ["**", "*", "out", "deep", "*.xml", "a.*", "a.xml", "?.xml", "o*", "*t", "[ab].xml"]
    patterns = {"/".join(chance.choices(parts, k=chance.randint(1, 3))) for _ in range(150)}
    found = {pattern: matches(project.root, [pattern]).keys() for pattern in patterns}
    pairs = [(one, other) for one in patterns for other in patterns]
    assert [pair for pair in pairs if found[pair[0]] & found[pair[1]] and not may_overlap(*pair)] == []
    assert not all(may_overlap(*pair) for pair in pairs)


def test_the_shortcut_for_different_beginnings_misses_no_overlap():
    generator = random.Random(1)
    names = ["a", "ab", "a.xml", "*", "**", "a*", "*.xml", "?b", "[ab]"]
    for _ in range(3000):
        first, second = ("/".join(generator.choices(names, k=generator.randint(1, 3))) for _ in range(2))
        assert overlaps_any(first, [second]) == may_overlap(first, second), (first, second)
