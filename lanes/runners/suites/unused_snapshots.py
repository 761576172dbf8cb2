"""Finds the syrupy snapshots that no test uses, where the tests ran in several processes."""

from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from msgspec import Struct

from lanes.text import count, list_briefly


class SnapshotUse(Struct, kw_only=True):
    """The tests that passed or skipped in one pytest process, and the syrupy snapshots that it did and did not use."""

    passed: list[str]
    skipped: list[str]
    used: dict[str, list[str]]  # Each snapshot file maps to the names that this process used in it.
    unused: dict[str, list[str]]  # This process did not use these. A file without names is unused as a whole.


def unused_snapshots(uses: Sequence[SnapshotUse], tests: Iterable[str], never_run: Iterable[str] = ()) -> str | None:
    """Return a sentence about the snapshots that would fail plain pytest as unused, if there are any.

    No snapshot counts as unused until each of `tests` has passed or was skipped. The tests in `never_run`, which no job
    runs, count as skipped.
    """
    passed: set[str] = set()
    skipped = set(never_run)
    used: dict[str, set[str]] = {}
    for use in uses:
        passed.update(use.passed)
        skipped.update(use.skipped)
        for file, names in use.used.items():
            used.setdefault(file, set()).update(names)
    if not uses or set(tests) - passed - skipped:
        return None
    skipped_names = _names_by_module(skipped)
    unused = set()
    for use in uses:
        for file, names in use.unused.items():
            # syrupy names a snapshot file, or the folder around it, after the test module.
            path = PurePosixPath(file)
            skipped_here = [*skipped_names.get(path.stem, ()), *skipped_names.get(path.parent.name, ())]
            if not names and file not in used and not skipped_here:
                unused.add(file)
            for name in set(names).difference(used.get(file, ())):
                if not any(_belongs_to(name, test) for test in skipped_here):
                    unused.add(f"{name} ({file})")
    if not unused:
        return None
    return (
        f"no test uses {count(len(unused), 'snapshot')}: {list_briefly(sorted(unused), 3)}. "
        "To delete what is unused, run pytest --snapshot-update on the whole suite."
    )


def _names_by_module(tests: Iterable[str]) -> dict[str, set[str]]:
    """Map each test file's stem to the snapshot names of its tests, such as `TestA.test_b`, without parameters."""
    names: dict[str, set[str]] = {}
    for test in tests:
        file, _, name = test.partition("::")
        names.setdefault(PurePosixPath(file).stem, set()).add(name.partition("[")[0].replace("::", "."))
    return names


def _belongs_to(snapshot: str, test_name: str) -> bool:
    return snapshot == test_name or snapshot.startswith((f"{test_name}[", f"{test_name}."))
