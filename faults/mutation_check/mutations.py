"""Draws a mutation of a project from a seed. The same seed always gives the same mutation."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from faults.mutation_check import source_edits
from faults.mutation_check.projects import Project, project_of
from faults.mutation_check.source_edits import Edit

# The weight of each kind. A project has fewer mutations of a kind for which it has little to change.
KINDS = {
    "function body": 28,
    "constant": 12,
    "default argument": 10,
    "docstring": 6,
    "test": 6,
    "data file": 10,
    "conftest.py": 10,
    "deleted file": 8,
    "new file": 10,
}
_FAILING_FIXTURE = """
import pytest

@pytest.fixture(autouse=True)
def mutated(request):
    assert request.path.name != {name!r}
"""
_FAILING_HOOK = """
def pytest_runtest_call(item):
    assert item.path.name != {name!r}
"""
_STRICT_MARK = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name == {name!r}:
            item.add_marker(pytest.mark.xfail(strict=True))
"""
_REPLACED_FUNCTION = """
import importlib
setattr(importlib.import_module({module!r}), {function!r}, lambda *args, **kwargs: None)
"""
_SETTINGS = ("xfail_strict = true", "python_classes = Test* *Mixin", "filterwarnings = error")
_FAILING_TEST = b"\n\ndef test_mutated():\n    assert False\n"


class Mutation(NamedTuple):
    seed: int
    kind: str
    description: str
    contents: dict[str, bytes | None]  # The new content of each changed file, or None if the file is deleted.

    @property
    def keeps_times(self) -> bool:
        """Whether the edit keeps the file's modification time, as one that a tool copies into place may."""
        return self.seed % 5 == 0

    def __str__(self) -> str:
        return f"{self.kind}: {self.description}{', with the same time' * self.keeps_times}"


class _Change(NamedTuple):
    path: Path
    content: bytes | None
    how: str


def draw_mutations(seeds: Sequence[int], root: Path) -> list[Mutation]:
    """Return the mutations of these seeds, which belong to the unchanged project in `root`.

    No two seeds give the same mutation. To ensure that, the project's lower seeds are drawn too.
    """
    project = project_of(seeds[0])
    drawn: dict[int, Mutation] = {}
    for seed in range(max(seeds) + 1):
        if project_of(seed) == project:
            earlier = [mutation.contents for mutation in drawn.values()]
            drawn[seed] = next(each for each in _candidates(seed, project, root) if each.contents not in earlier)
    return [drawn[seed] for seed in seeds]


def _candidates(seed: int, project: Project, root: Path) -> Iterator[Mutation]:
    random = Random(seed)
    mutator = _Mutator(project, root, random)
    while True:
        [kind] = random.choices(list(KINDS), list(KINDS.values()))
        change = mutator.draw(kind)
        if change and change.content != (change.path.read_bytes() if change.path.exists() else None):
            name = change.path.relative_to(root).as_posix()
            yield Mutation(seed, kind, f"{name} {change.how}", {name: change.content})


class _Mutator:
    def __init__(self, project: Project, root: Path, random: Random) -> None:
        self._project, self._root, self._random = project, root, random
        self._import_root = root / project.import_root
        self._tests = root / project.tests
        self._test_files = sorted(self._tests.glob("test_*.py"))
        self._helpers = [path for path in sorted(self._tests.glob("*.py")) if path not in self._test_files]
        package = sorted((self._import_root / project.name).rglob("*.py"))
        self._sources = [path for path in package if "tests" not in path.relative_to(root).parts]
        self._modules = [path for path in self._sources if not path.stem.startswith("__")]
        self._data_files = sorted(path for glob in project.data_files for path in root.glob(glob))

    def draw(self, kind: str) -> _Change | None:
        """Return a change of this kind, or None if the project has nothing to make it to."""
        match kind:
            case "function body":
                return self._edit(self._sources, source_edits.body_edits)
            case "constant":
                return self._edit(self._sources, source_edits.constant_edits)
            case "default argument":
                return self._edit(self._sources, source_edits.default_edits)
            case "docstring":
                return self._edit(self._sources, source_edits.docstring_edits)
            case "test":
                return self._edit([*self._test_files, *self._helpers], source_edits.body_edits)
            case "data file":
                return self._data_file()
            case "conftest.py":
                return self._conftest()
            case "deleted file":
                groups = [self._modules, self._test_files, self._helpers, self._data_files]
                return _Change(self._random.choice(self._random.choice([*filter(None, groups)])), None, "is deleted")
        return self._new_file()

    def _edit(self, paths: Sequence[Path], find_edits: Callable[[bytes], Iterable[Edit]]) -> _Change | None:
        """Choose a file, the larger the likelier, and make one of its edits."""
        [path] = self._random.choices(paths, [path.stat().st_size ** 0.5 for path in paths])
        source = path.read_bytes()
        if not (edits := list(find_edits(source))):
            return self._edit(others, find_edits) if (others := [p for p in paths if p != path]) else None
        edit = self._random.choice(edits)
        return _Change(path, edit.apply(source), f"line {edit.node.lineno} gets {edit.text[:40]!r}")

    def _data_file(self) -> _Change | None:
        """Change a file that the tests read or, less often, pytest's settings."""
        if not self._data_files or self._random.random() < 0.2:
            if self._random.random() < 0.5:
                return None
            setting = self._random.choice(_SETTINGS)
            return _Change(self._root / "pytest.ini", f"[pytest]\n{setting}\n".encode(), f"says {setting}")
        path = self._random.choice(self._data_files)
        data = path.read_bytes()
        contents = {
            "is emptied": b"",
            "is doubled": data + data,
            "has other characters": data.translate(bytes.maketrans(b";1E", b",7X")),
        }
        how = self._random.choice(list(contents))
        return _Change(path, contents[how], how)

    def _conftest(self) -> _Change | None:
        """Edit a function of the tests' conftest.py, or add code to that or to a new one."""
        path = self._tests / "conftest.py"
        if path.exists() and self._random.random() < 0.5:
            return self._edit([path], source_edits.body_edits)
        path = self._random.choice((path, self._root / "conftest.py"))
        name = self._random.choice(self._test_files).name
        module = self._random.choice(self._modules)
        additions = {
            f"a fixture that fails {name}": _FAILING_FIXTURE.format(name=name),
            f"a hook that fails {name}": _FAILING_HOOK.format(name=name),
            f"a strict xfail mark for {name}": _STRICT_MARK.format(name=name),
        }
        if functions := [node.name for node in ast.parse(module.read_bytes()).body if type(node) is ast.FunctionDef]:
            function = self._random.choice(functions)
            dotted = ".".join(module.relative_to(self._import_root).with_suffix("").parts)
            additions[f"code that replaces {function}"] = _REPLACED_FUNCTION.format(module=dotted, function=function)
        what = self._random.choice(list(additions))
        return _Change(path, (path.read_bytes() if path.exists() else b"") + additions[what].encode(), f"gets {what}")

    def _new_file(self) -> _Change:
        """Add a test file, or a module that Python finds before the one that it has imported so far."""
        module = self._random.choice(self._modules)
        edited = self._edit([module], source_edits.body_edits)
        changes = [
            _Change(self._tests / "test_new.py", _FAILING_TEST, "is new, and fails"),
            _Change(self._tests / "more/test_new.py", _FAILING_TEST, "is new, and fails"),
            _Change(self._tests / "test_new.py", b"def test_new():\n    pass\n", "is new, and passes"),
        ]
        # A package hides a module of the same name. Relative imports in the copy would start one level too low.
        if edited and edited.content and b"from ." not in edited.content:
            package = module.with_suffix("") / "__init__.py"
            changes += [_Change(package, edited.content, f"hides {module.name}, and its {edited.how}")] * 2
        for name in self._project.standard_modules:
            changes.append(_Change(self._import_root / f"{name}.py", b"", "hides the standard module"))
        return self._random.choice(changes)
