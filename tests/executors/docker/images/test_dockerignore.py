import os
import random
import subprocess

import pytest

from lanes.executors.docker.images.dockerignore import included_paths, parse
from tests.support import tool, user_environment

FILES = ["BUILD", "build/out", "a.log", "src/a.log", "src/Tests/case", "src/tests/case", "src/keep.py", "x[1]", " #a"]
NAMES = ["a", "A", "ab", "b.log", ".b", "c+"]
PARTS = [*NAMES, "*", "**", "**", "*.log", "**.log", "?", "a*", "a**", "[a-b]", "[^a]*", "[!a]", "c\\+", "."]


def create(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("text", "ignored"),
    [
        ("build\n**/tests", ["build/out", "src/tests/case"]),
        ("*.log", ["a.log"]),
        ("**.log", ["a.log", "src/a.log"]),
        ("  /src/./tests/../Tests/ \r\n", ["src/Tests/case"]),
        ("src\n! src/keep.py\n!**/*.log", ["src/Tests/case", "src/tests/case"]),
        ("build/*\n!build", ["build/out"]),
        ("!a.log\na.log", ["a.log"]),
        ("x\\[1\\]\n# a.log\n?#a", ["x[1]", " #a"]),
    ],
)
def test_patterns_match_with_case_and_the_last_one_decides(tmp_path, text, ignored):
    create(tmp_path, FILES)
    assert set(FILES) - set(included_paths(tmp_path, parse(text))) == set(ignored)


@pytest.mark.parametrize("text", ["!", "a[", "[z-a]", "a\\"])
def test_a_bad_pattern_is_refused(text):
    with pytest.raises(ValueError, match=r"names no file|not a valid pattern"):
        parse(text)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DOCKERIGNORE_SEEDS", "4"))))
def test_the_context_is_the_one_that_buildkit_makes(tmp_path, with_buildkit, seed):
    dice, context, copy = random.Random(seed), tmp_path / f"context-{os.urandom(4).hex()}", tmp_path / "copy"
    lines = []
    for number in range(40):  # many small cases in one build, each in a folder of its own
        paths = sorted({"/".join(dice.choices(NAMES, k=dice.randint(1, 3))) for _ in range(12)})
        create(context / str(number), [path for path in paths if not any(p.startswith(f"{path}/") for p in paths)])
        for _ in range(dice.randint(1, 4)):
            pattern = "/".join(dice.choices(PARTS, k=dice.randint(1, 2)))
            lines.append(f"{dice.choice(['', '', '!'])}{number}/{pattern}")
    lines += ["**/A/ab", "!**/ab/a"][: seed % 3]
    (context / ".dockerignore").write_text("\n".join(lines))
    (context / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    command = [tool("docker"), "buildx", "build", "--quiet", f"--output={copy}", context]
    subprocess.run(command, env=user_environment(**with_buildkit), check=True)
    expected = {str(path.relative_to(copy)) for path in copy.rglob("*")}
    assert set(included_paths(context, parse("\n".join(lines)))) == expected
