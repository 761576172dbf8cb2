"""Which lane, shard and worker runs each test.

The pytest plugin selects by this, and Lanes audits by it. A result never depends on the order of the inventory.
"""

from __future__ import annotations

import fnmatch
import heapq
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from .split_groups import NO_GROUPS, DeclaredGroups, find_groups, prerequisites_of, with_their_groups

LOCAL_ONLY = "local_only"  # stands in for the lane of such a test

_LEAST_MICROSECONDS = 1000  # even a test that takes no time has to be set up and reported
_PIECES_IN_A_PART = 16  # more pieces balance better; fewer keep a module and its fixtures in one process


class SelectionRules(NamedTuple):
    lane: str
    split: Mapping[str, Sequence[str]]
    rest: str | None  # the lane that gets what no pattern claims
    local_only: Sequence[str] = ()
    on_ci: bool = False
    filters: Sequence[str] = ()
    shard: Sequence[int] = (1, 1)
    shard_seconds: Mapping[str, float] = {}  # committed, so the same on every machine
    workers: int = 1
    worker_seconds: Mapping[str, float] = {}
    failed_before: Mapping[str, Sequence[str]] = {}  # with --failed, by the number of the call
    group_by: str = "test"


class Division(NamedTuple):
    lanes: dict[str, list[str]]  # every test that has exactly one lane
    disputed: dict[str, list[str]]  # any other test, with the lanes that claim it
    picked: list[str]  # this lane's, less what the filters leave out, and their prerequisites
    parts: list[list[str]]  # this shard's, for each worker


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """`*` and `?` match any character. Brackets are text, because ids are full of them."""
    alternatives = [fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns]
    return re.compile("|".join(alternatives) or "(?!)").match


def reaches_into(pattern: str, module: str) -> bool:
    """Whether it could match a test of a module or folder whose tests are unknown."""
    matches = matcher([pattern.partition("::")[0]])
    return bool(matches(module) or matches(module + "/") or pattern.startswith(module + "/"))


def divide(
    rules: SelectionRules,
    tests: Iterable[str],
    skipped_modules: Collection[str] = (),
    call: int = 1,
    declared: DeclaredGroups = NO_GROUPS,
    in_first_worker: bool = False,
) -> Division:
    """Divide the tests among the lanes, and this lane's among shards and workers.

    A skipped module counts as one test, so that exactly one process reports it. With `in_first_worker`, the other
    workers get nothing.
    """
    lanes: dict[str, list[str]] = {}
    disputed: dict[str, list[str]] = {}
    picked = []
    claims = [(lane, matcher(patterns)) for lane, patterns in rules.split.items()]
    is_local, is_wanted = matcher(rules.local_only), matcher(rules.filters or ["*"])
    unclaimed = [rules.rest] if rules.rest else []
    failed = rules.failed_before.get(str(call))
    for test in sorted({*tests, *skipped_modules}):
        if test in skipped_modules:
            owners = [_lane_of_module(rules, test)]
        else:
            owners = [lane for lane, claim in claims if claim(test)] or unclaimed
        if is_local(test):
            lanes.setdefault(LOCAL_ONLY, []).append(test)
            asked_for = bool(rules.filters) or test in (failed or ())
            ours = asked_for and not rules.on_ci and (owners or list(rules.split))[0] == rules.lane
        elif len(owners) == 1:
            lanes.setdefault(owners[0], []).append(test)
            ours = owners[0] == rules.lane
        else:
            disputed[test] = owners
            ours = False
        if ours and is_wanted(test):
            picked.append(test)
    if declared.prerequisites:
        picked = _with_prerequisites(rules, picked, lanes, declared)
    group_of = find_groups(picked, declared, rules.group_by)
    index, shards = rules.shard
    share = partition(picked, shards, rules.shard_seconds, group_of)[index - 1]
    # Where a failed test has gone, it may have been renamed, and only the whole share proves that it passes now.
    if failed is not None and set(failed) <= set(picked):
        # A failed test runs even if it is now dealt to another shard, because the fix has added a test.
        share = with_their_groups(failed, picked, group_of)
    if in_first_worker:
        return Division(lanes, disputed, picked, [share, *([] for _ in range(1, rules.workers))])
    return Division(lanes, disputed, picked, partition(share, rules.workers, rules.worker_seconds, group_of))


def _with_prerequisites(
    rules: SelectionRules, picked: list[str], lanes: Mapping[str, list[str]], declared: DeclaredGroups
) -> list[str]:
    """Add the tests that the picked ones need, although a filter leaves them out or another lane runs them too."""
    may_run_local = bool(rules.filters) and not rules.on_ci
    available = [test for lane, tests in lanes.items() if lane != LOCAL_ONLY or may_run_local for test in tests]
    return sorted(prerequisites_of(picked, declared).intersection(available).union(picked))


def _lane_of_module(rules: SelectionRules, module: str) -> str:
    for lane, patterns in rules.split.items():
        if any(reaches_into(pattern, module) for pattern in patterns if not pattern.startswith("*::")):
            return lane
    return rules.rest or next(iter(rules.split))


def partition(
    names: Iterable[str], count: int, seconds: Mapping[str, float], group_of: Mapping[str, str] | None = None
) -> list[list[str]]:
    """Return sorted parts that take about equally long, and that keep the names of each group together.

    A name with no recorded time counts as an average one.
    """
    ordered = sorted(names)
    if count == 1:
        return [ordered]
    # Whole numbers add up the same on every machine and Python version.
    known = {name: int(seconds[name] * 1e6) + _LEAST_MICROSECONDS for name in ordered if name in seconds}
    average = sum(known.values()) // len(known) if known else 1
    groups: dict[str, list[str]] = {}
    for name in ordered:
        groups.setdefault(group_of.get(name, name) if group_of else name, []).append(name)
    weights = [sum([known.get(name, average) for name in group]) for group in groups.values()]
    pieces = _pieces(groups.values(), weights, sum(weights) // (count * _PIECES_IN_A_PART))
    parts: list[list[str]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]
    for weight, piece in sorted(pieces, key=lambda weighed: -weighed[0]):
        load, index = loads[0]
        parts[index] += piece
        heapq.heapreplace(loads, (load + weight, index))
    return [sorted(part) for part in parts]


def _pieces(groups: Iterable[list[str]], weights: Sequence[int], heaviest: int) -> list[tuple[int, list[str]]]:
    """Join neighbouring groups from one file, and return each such piece with its weight."""
    pieces: list[tuple[int, list[str]]] = []
    previous = None
    for group, weight in zip(groups, weights):
        file = group[0].partition("::")[0]
        if file != previous or pieces[-1][0] + weight > heaviest:
            pieces.append((0, []))
        total, piece = pieces[-1]
        piece += group
        pieces[-1], previous = (total + weight, piece), file
    return pieces
