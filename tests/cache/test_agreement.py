"""Random edits between runs: a run with the cache always agrees with one without it."""

import os
import random
import shutil

import pytest

from tests.cache.support import make_environment
from tests.support import Project

SEEDS = range(int(os.environ.get("CACHE_SEEDS", "2")))
STEPS = 10

# Each job fails if it finds the word "bad" in something that it reads.
JOBS = """
    sources: {run: '! grep -R bad src docs/linked', cache: true}
    settings: {run: '! grep -s bad .e*v conf*.py local/table.dat', cache: true}
    variable: {run: 'test "$FLAVOUR" != bad', cache: true}
    python: {run: [.venv/bin/python, -B, check.py], cache: true}
    build: {run: 'rm -rf out; cp -r src out', cache: true}
    fetch: {run: 'mkdir -p got; cp ../download got/'}
    uses-build: {run: '! grep -r bad out', needs: build}
    uses-both: {run: '! grep -r bad out got', needs: [build, fetch], cache: true}
    """
CHECK = "import dep, editable, sys; sys.exit('bad' in dep.__doc__ + editable.__doc__ + __doc__)"


class World:
    """A project, and what lies around it."""

    def __init__(self, project, in_git):
        self.project = project
        self.env = {"FLAVOUR": "fit"}
        site = make_environment(project / ".venv")
        (site / "editable.pth").write_text(f"{project.root.parent}/library\n")
        self.lasting = ["src/a", "check.py", "../linked/x", "../download", "../library/editable.py", site / "dep.py"]
        self.optional = ["src/b", "src/deep/c", ".env", "conftest.py", "local/table.dat", "out/a", "README"]
        project.write(".gitignore", ".venv\n.env\nconftest.py\nlocal/\nout/\ngot/\n")
        for name in self.lasting:
            self.write(name, "fit")
        (project / "docs").mkdir()
        (project / "docs/linked").symlink_to("../../linked")
        project.jobs(JOBS)
        if in_git:
            project.commit()

    def write(self, name, word):
        """Every edit keeps the file's size and modification time."""
        path = self.project.write(name, f"'{word}'\n{CHECK if name == 'check.py' else ''}")
        os.utime(path, (1e9, 1e9))

    def set(self, name, word):
        if name == "$FLAVOUR":
            self.env["FLAVOUR"] = word
        elif name in self.optional and word == "fit":
            (self.project / name).unlink(missing_ok=True)
        else:
            self.write(name, word)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cached_run_agrees_with_an_uncached_one(bare, bare_path, seed, request):
    if seed % 4 in (1, 2):
        request.getfixturevalue("unobserved")
    chance = random.Random(seed)
    world = World(bare, in_git=seed % 2)
    broken, hits, failures = [], 0, 0
    for step in range(STEPS):
        if broken and chance.random() < 0.7:
            world.set(broken.pop(), "fit")
        if chance.random() < 0.7:
            broken.append(chance.choice([*world.lasting, *world.optional, "$FLAVOUR"]))
            world.set(broken[-1], "bad")
        # The uncached run gets a copy, so that it cannot repair what the cached run would find in the checkout.
        twin = Project(bare.root.with_name(f"twin-{step}"))
        shutil.copytree(
            bare.root, twin.root, symlinks=True, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".lanes")
        )
        expected = twin.run("--no-cache", env=world.env | {"PATH": bare_path}).outcomes
        twin.close()
        outcomes = bare.run(env=world.env).outcomes
        assert {job: outcome.replace("cached", "passed") for job, outcome in outcomes.items()} == expected, broken
        hits += list(outcomes.values()).count("cached")
        failures += list(outcomes.values()).count("failed")
    assert hits
    assert failures
