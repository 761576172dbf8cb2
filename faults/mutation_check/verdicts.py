"""Describes how a run of tests has ended, and compares a tool's run with those of plain pytest."""

from msgspec import Struct


class Verdict(Struct, frozen=True):
    """The end of one run of a project's tests."""

    is_green: bool
    has_hung: bool = False
    has_started: bool = True  # This is false if pytest did not get as far as collecting, as with a broken conftest.py.
    tests: int = 0  # How many tests have a result.
    failed: frozenset[str] = frozenset()  # The ids of failed tests, and of the files that could not be collected.
    files: frozenset[str] = frozenset()  # The files that have a test with a result.
    files_run: frozenset[str] = frozenset()  # Those of them that really ran.

    @property
    def uncollected(self) -> frozenset[str]:
        return frozenset(name for name in self.failed if "::" not in name)


HUNG = Verdict(is_green=False, has_hung=True)


class Oracle(Struct, frozen=True):
    """What plain pytest says about a mutation."""

    full: Verdict
    per_file: Verdict


def difference(verdict: Verdict, oracle: Oracle, reports_every_test: bool) -> str | None:
    """Say how a tool's run differs from the run with one process for each file, or return None if it does not."""
    expected = oracle.per_file
    if expected.has_hung or not expected.has_started:
        return "it is green, and plain pytest hangs or does not start" if verdict.is_green else None
    if verdict.has_hung:
        return "it hangs"
    # Collection errors stop a whole session before its first test. A session may also have fewer of them than separate
    # processes have, because a failed import leaves some modules loaded.
    if verdict.failed and verdict.failed in (expected.uncollected, oracle.full.uncollected) and not verdict.is_green:
        return None
    if verdict.failed != expected.failed:
        missed, extra = sorted(expected.failed - verdict.failed), sorted(verdict.failed - expected.failed)
        return f"it misses {len(missed)} failures {missed[:3]}, and adds {len(extra)} {extra[:3]}"
    if verdict.is_green != expected.is_green:
        return f"it is {'green' if verdict.is_green else 'red'}, with the same failed tests"
    if reports_every_test and verdict.tests != expected.tests:
        return f"it reports {verdict.tests} tests, not {expected.tests}"
    return None
