"""Random pytest projects, and random edits to them. A seed decides everything."""

import random
from dataclasses import dataclass, field

PLUGINS = "-p pytest_dependency -p pytest_order.plugin -p xdist.plugin -p no:cacheprovider"

# Where the fact lives that makes a test fail. Each is a different way for an edit to reach a test.
SOURCES = ("own text", "data file", "conftest", "library", "variable", "linked data file")

MODULE_HEADER = """\
import os, pathlib
import pytest
import library

ROOT = pathlib.Path(library.__file__).parent
RAN = []
"""
CONFTEST = """\
import pytest

@pytest.fixture
def broken_in_conftest():
    return {names!r}
"""


@dataclass
class Check:
    """One test function."""

    name: str
    source: str
    broken: bool = False
    marks: list[str] = field(default_factory=list)
    prerequisite: str = ""  # It passes only if this test has run before it, in the same process.
    flaky: bool = False  # It fails on the first attempt of a job that sets $FLAKY.

    @property
    def is_dependent(self):
        """Whether pytest-dependency skips it unless another test has passed."""
        return any("depends=" in mark for mark in self.marks)

    def text(self, indent=""):
        condition = {
            "own text": str(not self.broken),
            "data file": f"{self.name!r} not in (ROOT / 'data.txt').read_text().split()",
            "linked data file": f"{self.name!r} not in (ROOT / 'linked.txt').read_text().split()",
            "conftest": f"{self.name!r} not in broken_in_conftest",
            "library": f"{self.name!r} not in library.BROKEN",
            "variable": f"{self.name!r} not in os.environ['BROKEN_TESTS'].split()",
        }[self.source]
        lines = [f"@pytest.mark.{mark}" for mark in self.marks]
        lines.append(f"def {self.name}({'self, ' if indent else ''}broken_in_conftest):")
        lines.append(f"    RAN.append({self.name!r})")
        if self.prerequisite:
            lines.append(f"    assert {self.prerequisite!r} in RAN")
        if self.flaky:
            lines.append("    assert 'FLAKY' not in os.environ or os.environ['LANES_ATTEMPT'] != '1'")
        lines.append(f"    assert {condition}")
        return "".join(f"{indent}{line}\n" for line in lines)


@dataclass
class Module:
    path: str
    functions: list[Check] = field(default_factory=list)
    methods: list[Check] = field(default_factory=list)  # They share state, which only `group_by` declares.
    skipped: bool = False

    def text(self):
        parts = [MODULE_HEADER, "pytest.importorskip('no_such_driver')\n" if self.skipped else ""]
        parts += [check.text() for check in self.functions]
        if self.methods:
            parts += ["class TestSteps:\n", *(check.text("    ") for check in self.methods)]
        return "\n".join(parts)


class RandomProject:
    """A project in a git repository. Some of its tests and data lie outside, behind links."""

    def __init__(self, project, seed):
        self._project = project
        self._random = random.Random(seed)
        self._checks = []
        self._prerequisites = []  # Other tests are skipped while one of these fails.
        self.group_by = self._random.choice(["test", "test", "class", "file"])
        folders = ["tests", "tests/deep", "../outside/tests", *self._random.choices(["tests", "../outside/tests"])]
        self._modules = [self._module(f"{folder}/test_m{number}.py") for number, folder in enumerate(folders)]
        self._session_dependency()
        self._modules[0].functions += self._dependency_chain()
        self._modules[0].skipped = False
        self._prerequisites[-1].broken = True
        sound = [check for check in self._checks if not check.broken]
        for check in self._random.sample(sound, 3):
            check.flaky = True
        project.write("pytest.ini", f"[pytest]\naddopts = {PLUGINS} -m 'not slow'\npythonpath = .\nmarkers = slow\n")
        project.write(".gitignore", "__pycache__/\n")
        self._write()
        (project / "tests/linked").symlink_to("../../outside/tests")
        (project / "linked.txt").symlink_to("../outside/linked.txt")

    @property
    def env(self):
        return {"BROKEN_TESTS": " ".join(self._broken("variable")), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    @property
    def flaky(self):
        return {check.name for check in self._checks if check.flaky}

    @property
    def dependents(self):
        return {check.name for check in self._checks if check.is_dependent}

    def repair(self):
        """Make every test pass or skip, and return what was done."""
        for check in self._checks:
            check.broken = "xfail(strict=True)" in check.marks
        self._write()
        return "repair"

    def edit(self):
        """Break a test or add one, and return what was done."""
        action = self._random.choice(["break", "break a prerequisite", "add"])
        if action == "add":
            check = self._check(broken=self._random.random() < 0.7)
            self._random.choice(self._modules).functions.append(check)
        else:
            check = self._random.choice(self._checks if action == "break" else self._prerequisites)
            check.broken = True
        self._write()
        return f"{action}: {check.name} ({check.source})"

    def _check(self, *marks, **fields):
        check = Check(f"test_{len(self._checks)}", self._random.choice(SOURCES), marks=list(marks), **fields)
        self._checks.append(check)
        return check

    def _module(self, path):
        module = Module(path)
        makers = [self._plain, self._marked, self._dependency_chain, self._xdist_group, self._ordered_pair]
        for make in self._random.choices(makers, k=self._random.randint(1, 3)):
            module.functions += make()
        if self.group_by != "test":
            first = self._check()
            module.methods = [first, self._check(prerequisite=first.name)]
        if self.group_by == "file":
            first = self._check()
            module.functions += [first, self._check(prerequisite=first.name)]
        module.skipped = self._random.random() < 0.1
        return module

    def _plain(self):
        return [self._check() for _ in range(self._random.randint(1, 3))]

    def _marked(self):
        return [self._check(self._random.choice(["skip", "xfail", "xfail(strict=True)", "slow"]), broken=True)]

    def _dependency_chain(self):
        chain = [self._check("dependency()")]
        self._prerequisites.append(chain[0])
        for _ in range(self._random.randint(1, 3)):
            chain.append(self._check(f"dependency(depends=[{self._random.choice(chain).name!r}])"))
        return chain

    def _session_dependency(self):
        """Make a test depend on one in another module. It skips if that module comes later, or is skipped."""
        first, second = self._random.sample(self._modules, 2)
        first.functions.append(self._check("dependency(name='across', scope='session')"))
        second.functions.append(self._check("dependency(depends=['across'], scope='session')"))

    def _xdist_group(self):
        mark = f"xdist_group('group{len(self._checks)}')"
        first = self._check(mark)
        return [first, self._check(mark, prerequisite=first.name)]

    def _ordered_pair(self):
        first = self._check()
        return [self._check(f"order(after={first.name!r})", prerequisite=first.name), first]

    def _broken(self, source):
        return [check.name for check in self._checks if check.broken and check.source == source]

    def _write(self):
        files = {module.path: module.text() for module in self._modules}
        files["data.txt"] = " ".join(self._broken("data file"))
        files["../outside/linked.txt"] = " ".join(self._broken("linked data file"))
        files["library.py"] = f"BROKEN = {self._broken('library')!r}\n"
        files["conftest.py"] = CONFTEST.format(names=self._broken("conftest"))
        for path, text in files.items():
            if not (self._project / path).exists() or (self._project / path).read_text() != text:
                self._project.write(path, text.encode())
