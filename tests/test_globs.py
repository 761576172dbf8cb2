import os
import random

import pytest

from lanes.errors import JobError
from lanes.glob_walk import Walk
from lanes.globs import files_below, matches, require, unmatched
from lanes.system.filesystem import make_folders, remove_tree

FILES = ["a.xml", "b.txt", "out/a.xml", "out/deep/b.xml", ".hidden/a.xml", ".git/a.xml", ".lanes/a.xml", "x[1].xml"]


@pytest.fixture
def tree(project):
    for name in [*FILES, "run/jobs/a.xml", "run/result.json", "run/junit.xml"]:
        project.write(name, "")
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


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("link", ["link/a.xml", "link/deep/b.xml"]),
        ("link/*.xml", ["link/a.xml"]),
        ("l*/a.xml", ["link/a.xml"]),
        ("**/b.xml", ["link/deep/b.xml", "other/deep/b.xml", "out/deep/b.xml"]),
    ],
)
def test_a_link_is_followed_whether_it_is_named_or_met_by_a_wildcard(tree, pattern, expected):
    (tree / "link").symlink_to("out")
    (tree / "other").symlink_to("out")
    assert list(matches(tree, [pattern])) == expected


def test_a_cycle_adds_no_name(tree):
    (tree / "out/self").symlink_to(".")
    (tree / "out/deep/up").symlink_to("..")
    assert list(matches(tree, ["out"])) == ["out/a.xml", "out/deep/b.xml"]


def test_links_that_double_the_ways_at_each_level_are_followed_once_each(project):
    for level in range(30):
        project.write(f"{level}/file", "")
        for name in "ab":
            (project / f"{level}/{name}").symlink_to(f"../{level + 1}")
    found = matches(project.root, ["0/**/file"])
    assert len({os.path.realpath(entry) for entry in found.values()}) == 30
    assert len(found) < 60


def test_no_wildcard_reaches_private_folders_or_the_whole_machine_through_a_link(tree):
    for name, target in {"git": "../.git", "runs": "../.lanes", "run": "../run", "all": "/"}.items():
        (tree / "out" / name).symlink_to(target)
    walk = Walk(tree, "out/**/a.xml")
    assert list(walk.files) == ["out/a.xml"]
    assert walk.refused == ["out/all", "out/git", "out/runs"]


def test_a_confined_wildcard_gives_a_link_that_leaves_as_itself(tree):
    (tree / "out/deep/away").symlink_to("../../.hidden")
    assert list(matches(tree, ["out/deep"])) == ["out/deep/away/a.xml", "out/deep/b.xml"]
    assert list(matches(tree, ["out/deep"], within=tree / "out")) == ["out/deep/away", "out/deep/b.xml"]


def test_a_listing_follows_no_link_and_leaves_nothing_out(tree):
    (tree / "link").symlink_to("out")
    assert set(files_below(tree)) == {*FILES, "link", "run/jobs/a.xml", "run/result.json", "run/junit.xml"}


def test_each_required_glob_must_match_and_the_error_names_the_typo(tree):
    assert list(require(tree, ["*.txt", "out/*.xml"], "'files'")) == ["b.txt", "out/a.xml"]
    with pytest.raises(JobError, match=r"'out/depe/\*' in 'files' .* there is no out/depe, but there is out/deep"):
        require(tree, ["*.txt", "out/depe/*"], "'files'")


@pytest.mark.parametrize("pattern", ["out", "out/**/*.xml", "out/*/b.xml", "out/gone/*.xml"])
@pytest.mark.parametrize("target", ["../absent", "gone"])
def test_a_required_glob_refuses_a_dangling_link_that_might_hide_a_match(tree, pattern, target):
    (tree / "out/gone").symlink_to(target)
    with pytest.raises(JobError, match=f"meets out/gone, a link to {target} that leads nowhere"):
        require(tree, [pattern], "'files'")


def test_a_dangling_link_that_can_hide_no_match_is_no_error(tree):
    (tree / "out/gone").symlink_to("absent")
    (tree / "out/.#a.xml").symlink_to("user@host.123")
    assert list(require(tree, ["out/*.xml"], "'files'")) == ["out/a.xml"]


def test_folders_deeper_than_the_recursion_limit_are_walked(tmp_path):
    folder = tmp_path
    try:
        for _ in range(1100):
            folder /= "d"
            folder.mkdir()
        (folder / "a.log").touch()
        assert list(matches(tmp_path, ["**/*.log"])) == list(files_below(tmp_path)) == ["d/" * 1100 + "a.log"]
    finally:
        remove_tree(tmp_path / "d")


@pytest.mark.parametrize("seed", range(20))
def test_every_file_that_links_lead_to_is_found(project, seed):
    chance = random.Random(seed)
    folders = [project.write(f"{number}/sub/a.t", "").parent for number in range(8)]
    targets = {folder: chance.sample(folders, chance.randint(0, 3)) for folder in folders}
    for folder in folders:
        for number, target in enumerate(targets[folder]):
            (folder / f"link{number}").symlink_to(chance.choice([target, target.parent]))
    reachable = [folders[0]]
    for folder in reachable:
        reachable += [target for target in targets[folder] if target not in reachable]
    found = matches(project.root, ["0/**/*.t"])
    assert {os.path.realpath(entry) for entry in found.values()} == {str(folder / "a.t") for folder in reachable}


RUNNER = """
    { echo '<testsuite>'
      for test; do
        sh "$test" && failure= || failure='<failure/>'
        echo "<testcase name='$test' file='$test'>$failure</testcase>"
      done
      echo '</testsuite>'; } > "$LANES_JUNIT"
"""


@pytest.mark.parametrize("seed", range(40))
def test_several_globs_match_what_each_matches_alone(project, seed):
    rng = random.Random(seed)
    names = ["a", "b", "c", ".git"]
    folders = ["/".join(["top", *rng.choices(names, k=rng.randrange(4))]) for _ in range(12)]
    for folder in folders:
        project.write(f"{folder}/{rng.choice('xyz')}.{rng.choice(['py', 'txt'])}", "")
    for number in range(rng.randrange(5)):
        target = rng.choice([*folders, ".", "absent"])
        (project / rng.choice(folders) / f"link{number}").symlink_to(project / target)
    choices = ["**/*.py", "**/x.*", "**/a", "**/a/*/y.*", "**/b/**/*.txt", "**/link*", "**/.git/*", "a/**", "*/z.*"]
    patterns = rng.sample(choices, 4)
    root = project / "top"
    for within in (None, root):
        alone = {name for pattern in patterns for name in matches(root, [pattern], within)}
        assert list(matches(root, patterns, within)) == sorted(alone)
    if not any(path.is_symlink() for path in root.rglob("*")):
        assert unmatched(choices, files_below(root)) == [each for each in choices if not matches(root, [each])]


def test_no_test_of_a_suite_disappears_behind_a_link_a_typo_or_a_copy(project):
    suites = {
        "named": "[good/*.t, linked/shared/*.t]",
        "wildcard": "[good/*.t, 'linked/**/*.t']",
        "ignored": "['*/*.t']",
        "typo": "[good/*.t, godo/*.t]",
        "dangling": "['broken/**/*.t']",
    }
    project.write("runner.sh", RUNNER)
    project.write(".gitignore", "local\n")
    for name, code in {"good/a.t": 0, "broken/a.t": 0, "linked/a.t": 0, "../shared/b.t": 1, "local/c.t": 1}.items():
        project.write(name, f"exit {code}")
    (project / "linked/shared").symlink_to("../../shared")
    (project / "broken/shared").symlink_to("../../absent")
    run = 'run: [sh, runner.sh, "${{ tests }}"]'
    places = ("checkout", "copy")
    project.jobs(
        "".join(
            f"{name}-{place}: {{{run}, suite: {name}, workspace: {place}}}\n" for name in suites for place in places
        ),
        top="suites:\n" + "".join(f"  {name}: {{files: {files}}}\n" for name, files in suites.items()),
    )
    project.commit()

    result = project.run(expect=1)

    for place in places:
        for name in ("named", "wildcard", "ignored"):
            assert result.job(f"main/{name}-{place}")["tests"]["failed"] == 1
        assert "there is no godo, but there is good" in result.job(f"main/typo-{place}")["reason"]
        assert "broken/shared, a link to ../../absent" in result.job(f"main/dangling-{place}")["reason"]


def test_links_neither_repeat_nor_revive_junit_and_bring_nothing_into_the_run_folder(project):
    project.write("../outside/private.log", "private")
    project.write(".git/private.log", "private")
    for name in ("pass.xml", "old/a.xml"):
        project.write(name, "<testsuite><testcase name='a'/></testsuite>")
    project.jobs("""
        twice: {run: mkdir -p a/run1; cp pass.xml a/run1; ln -s run1 a/latest, junit: "a/**/*.xml"}
        stale: {run: mkdir b; ln -s ../old b/latest, junit: "b/**/*.xml"}
        out: {run: mkdir c; touch c/own.log; ln -s ../../outside ../.git c, artifacts: "c/**/*.log"}
        own: {run: mkdir $LANES_JOB_DIR/artifacts; ln -s $PWD/../outside $LANES_JOB_DIR/artifacts}
    """)

    run = project.run(expect=1)

    assert run.job("main/twice")["tests"]["passed"] == 1
    assert run.outcomes["main/stale"] == "error"
    assert [artifact["path"] for artifact in run.job("main/out")["artifacts"]] == ["c/own.log"]
    assert not run.job("main/own").get("artifacts")


def test_an_artifact_deeper_than_the_recursion_limit_reaches_the_next_job(project):
    deep = "d/" * 1100
    project.jobs(f"""
        a: {{run: echo made > {deep}a.log, artifacts: "**/*.log", workspace: copy, secrets: [KEY]}}
        b: {{run: "grep made $LANES_NEEDS/a/{deep}a.log", needs: a}}
    """)
    try:
        make_folders(project / deep)
        (project / deep / "source").touch()
        project.run(env={"KEY": "hunter2-hunter2"}, expect=0)
    finally:
        remove_tree(project.root)
