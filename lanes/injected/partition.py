"""Decides which lane, shard and worker runs each test.

The pytest plugin selects tests with this module, and Lanes audits the results with it. So that both get the same
answer, no result depends on the order of the inventory.
"""

from __future__ import annotations

import fnmatch
import heapq
import math
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from .grouping import NO_GROUPS, DeclaredGroups, find_groups, prerequisites_of, with_their_groups

LOCAL_ONLY = "local_only"  # Tests that match the suite's `local_only` are listed under this name, in place of a lane.

_OVERHEAD_MICROSECONDS = 1000  # Even a test that takes no time has to be set up and reported.
_CHUNKS_PER_PART = 16  # More chunks balance better. Fewer chunks keep a module and its fixtures in one process.
_PIECES_PER_PART = 64  # `stable_partition` places pieces by chance, so it needs more of them for the same balance.


class SelectionRules(NamedTuple):
    """Everything besides the inventory that decides which tests one job runs, and in which worker."""

    lane: str  # This is the job's own lane.
    split: Mapping[str, Sequence[str]]  # Each lane maps to the patterns of its tests.
    rest: str | None  # This lane gets the tests that match no pattern.
    local_only: Sequence[str] = ()  # Matching tests run only with `--filter` or `--failed`, and never on CI.
    on_ci: bool = False
    filters: Sequence[str] = ()  # If there are any, only the tests that match one of these run.
    shard: Sequence[int] = (1, 1)  # This is the shard's number, from 1, and the number of shards.
    shard_seconds: Mapping[str, float] = {}  # These durations are committed, so every machine has the same.
    workers: int = 1
    worker_seconds: Mapping[str, float] = {}  # These durations include those that this machine has measured.
    failed_before: Mapping[str, Sequence[str]] = {}  # `--failed` selects these tests, for each call of pytest.
    group_by: str = "test"  # With "class" or "file", the tests of each one stay together.
    processes: int = 1  # Each worker's pytest runs its tests in this many processes. See `worker_mode`.
    has_stable_shards: bool = False  # A test's shard must not depend on other files' tests. See `stable_partition`.


class Division(NamedTuple):
    """The tests of one inventory divided among lanes, and the tests that this job runs divided among its workers."""

    lanes: dict[str, list[str]]  # Each lane maps to the tests that the split gives to that lane alone.
    disputed: dict[str, list[str]]  # Each test that the split gives to no lane, or to several, maps to those lanes.
    picked: list[str]  # These are the tests of the job's lane that pass the filters, and their prerequisites.
    parts: list[list[str]]  # Each worker has one list. Together they hold the tests of `picked` that this shard runs.


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """Return a function that tells whether a whole test id matches any of the patterns.

    `*` and `?` match any character, even a slash. Brackets are plain text, because ids are full of them.
    """
    alternatives = [fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns]
    if not alternatives:
        return re.compile("(?!)").match  # This expression matches nothing.
    return re.compile("|".join(alternatives)).match


def may_match_inside(pattern: str, module: str) -> bool:
    """Return whether the pattern could match a test in `module`, a skipped file or folder whose tests are unknown."""
    matches_file = matcher([pattern.partition("::")[0]])
    return bool(matches_file(module) or matches_file(module + "/") or pattern.startswith(module + "/"))


def divide(
    rules: SelectionRules,
    tests: Iterable[str],
    skipped_modules: Collection[str] = (),
    call: int = 1,
    declared: DeclaredGroups = NO_GROUPS,
    in_first_worker: bool = False,
) -> Division:
    """Divide the tests among the lanes, and those of the job's lane among shards and workers.

    A skipped module counts as one test, so that exactly one process reports it. `call` numbers the invocations of
    pytest by the job's command. With `in_first_worker`, the first worker gets all of this job's tests.
    """
    failed = rules.failed_before.get(str(call))
    lanes, disputed, picked = _assign_lanes(rules, tests, skipped_modules, failed or ())
    if declared.prerequisites:
        picked = _with_prerequisites(rules, picked, lanes, declared)
    group_of = find_groups(picked, declared, rules.group_by)
    shard, shard_count = rules.shard
    if rules.has_stable_shards:
        _, _, timed = _assign_lanes(rules, rules.shard_seconds, (), ())
        seconds = {test: rules.shard_seconds[test] for test in timed}
        share = stable_partition(picked, shard_count, seconds, group_of)[shard - 1]
    else:
        share = partition(picked, shard_count, rules.shard_seconds, group_of)[shard - 1]
    # A failed test that no longer exists may have been renamed. Then all of the job's tests run, to include it.
    if failed is not None and set(failed) <= set(picked):
        # A failed test runs here even if it now belongs to another shard, as it may after the fix has added a test.
        share = with_their_groups(failed, picked, group_of)
    if in_first_worker:
        parts: list[list[str]] = [[] for _ in range(rules.workers)]
        parts[0] = share
    else:
        parts = partition(share, rules.workers, rules.worker_seconds, group_of)
    return Division(lanes, disputed, picked, parts)


def _assign_lanes(
    rules: SelectionRules, tests: Iterable[str], skipped_modules: Collection[str], failed: Collection[str]
) -> tuple[dict[str, list[str]], dict[str, list[str]], list[str]]:
    """Return `Division.lanes`, `Division.disputed`, and the tests of the job's lane that pass the filters."""
    # Unlike a set, the dict keeps the order of the tests, which are often sorted already.
    ordered = sorted(dict.fromkeys(chain(tests, skipped_modules)))
    if ordered and rules.rest == rules.lane and not (rules.split or rules.local_only or rules.filters):
        return {rules.lane: ordered}, {}, list(ordered)
    lanes: dict[str, list[str]] = {}
    disputed: dict[str, list[str]] = {}
    picked = []
    lane_matchers = {lane: matcher(patterns) for lane, patterns in rules.split.items()}
    is_local_only = matcher(rules.local_only)
    passes_filters = matcher(rules.filters or ["*"])
    for test in ordered:
        if test in skipped_modules:
            owners = [_lane_of_module(rules, test)]
        else:
            owners = [lane for lane, matches in lane_matchers.items() if matches(test)]
        if not owners and rules.rest:
            owners = [rules.rest]

        if is_local_only(test):
            lanes.setdefault(LOCAL_ONLY, []).append(test)
            is_requested = bool(rules.filters) or test in failed
            runs_here = is_requested and not rules.on_ci and _lane_of_local_test(rules, owners) == rules.lane
        elif len(owners) == 1:
            lanes.setdefault(owners[0], []).append(test)
            runs_here = owners[0] == rules.lane
        else:
            disputed[test] = owners
            runs_here = False
        if runs_here and passes_filters(test):
            picked.append(test)
    return lanes, disputed, picked


def _lane_of_local_test(rules: SelectionRules, owners: Sequence[str]) -> str:
    """Return the lane in which a `local_only` test runs when the user asks for it.

    That is the first of `owners`, the lanes that the split gives the test to, or else the split's first lane.
    """
    if owners:
        return owners[0]
    return next(iter(rules.split))


def _lane_of_module(rules: SelectionRules, module: str) -> str:
    """Return the lane that reports a skipped module, whose tests are unknown.

    That is the first lane with a pattern for the module's path, or else the `rest` lane, or else the split's first.
    """
    for lane, patterns in rules.split.items():
        for pattern in patterns:
            if not pattern.startswith("*::") and may_match_inside(pattern, module):
                return lane
    return rules.rest or next(iter(rules.split))


def _with_prerequisites(
    rules: SelectionRules, picked: list[str], lanes: Mapping[str, list[str]], declared: DeclaredGroups
) -> list[str]:
    """Return the picked tests and their prerequisites, even those that a filter leaves out or another lane owns."""
    may_run_local_only = bool(rules.filters) and not rules.on_ci
    available: set[str] = set()
    for lane, tests in lanes.items():
        if lane != LOCAL_ONLY or may_run_local_only:
            available.update(tests)
    needed = prerequisites_of(picked, declared) & available
    return sorted(needed.union(picked))


def partition(
    names: Iterable[str], count: int, seconds: Mapping[str, float], group_of: Mapping[str, str] | None = None
) -> list[list[str]]:
    """Divide the names into `count` sorted lists that take about equally long to run. A group is never divided.

    A name with no recorded time counts as an average one. Neighbouring names are joined into chunks, and the
    chunks are handed out longest first, each to the list with the least work so far.
    """
    ordered = sorted(names)
    if count == 1:
        return [ordered]
    group_of = group_of or {}
    groups: dict[str, list[str]] = {}
    for name in ordered:
        groups.setdefault(group_of.get(name, name), []).append(name)
    weight_of = weigh(ordered, seconds)
    max_chunk_weight = sum(weight_of[name] for name in ordered) // (count * _CHUNKS_PER_PART)
    chunks = _join_into_chunks(groups.values(), weight_of, max_chunk_weight)

    parts: list[list[str]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]  # This heap holds each part's weight so far, and its index.
    for chunk in sorted(chunks, key=lambda chunk: -chunk.weight):
        load, index = loads[0]
        parts[index] += chunk.names
        heapq.heapreplace(loads, (load + chunk.weight, index))
    return [sorted(part) for part in parts]


def stable_partition(
    names: Iterable[str], count: int, seconds: Mapping[str, float], group_of: Mapping[str, str]
) -> list[list[str]]:
    """Divide the names as `partition` does, but so that a change to one file's tests moves no test of another file.

    Under `--changed`, a shard has records only of the tests that it has run before.

    A name in `seconds` gets the list that `partition` gives it among those names, whether or not they all still exist.
    The other names of a file are cut into pieces, which go to consecutive lists from one that the file's name decides.
    The limit on a piece's size is a power of two, so it changes only when the suite has doubled or halved.
    """
    ordered = sorted(names)
    index_of = {name: index for index, part in enumerate(partition(seconds, count, seconds)) for name in part}
    groups: dict[str, list[str]] = {}
    for name in ordered:
        groups.setdefault(group_of.get(name, name), []).append(name)
    parts: list[list[str]] = [[] for _ in range(count)]
    untimed_by_file: dict[str, list[list[str]]] = {}
    for group in groups.values():
        if group[0] in index_of:
            parts[index_of[group[0]]] += group
        else:
            untimed_by_file.setdefault(group[0].partition("::")[0], []).append(group)
    groups_per_piece = 1 << (len(groups) // (count * _PIECES_PER_PART * 2)).bit_length()
    for file, untimed in untimed_by_file.items():
        pieces = min(count, math.ceil(len(untimed) / groups_per_piece))
        first = zlib.crc32(file.encode(errors="backslashreplace"))
        for position, group in enumerate(untimed):
            parts[(first + position * pieces // len(untimed)) % count] += group
    return [sorted(part) for part in parts]


def weigh(names: Sequence[str], seconds: Mapping[str, float]) -> dict[str, int]:
    """Return each name's expected duration in whole microseconds, which add up alike on every machine."""
    known = {name: int(seconds[name] * 1e6) + _OVERHEAD_MICROSECONDS for name in names if name in seconds}
    average = sum(known.values()) // len(known) if known else 1
    return dict.fromkeys(names, average) | known


class _Chunk:
    """Neighbouring tests of one file, which all go to the same shard or worker."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.names: list[str] = []
        self.weight = 0


def _join_into_chunks(groups: Iterable[list[str]], weight_of: Mapping[str, int], max_weight: int) -> list[_Chunk]:
    """Join neighbouring groups of one file, for as long as a chunk stays within `max_weight`."""
    chunks: list[_Chunk] = []
    for group in groups:
        file = group[0].partition("::")[0]
        weight = sum([weight_of[name] for name in group])
        if not chunks or chunks[-1].file != file or chunks[-1].weight + weight > max_weight:
            chunks.append(_Chunk(file))
        chunks[-1].names += group
        chunks[-1].weight += weight
    return chunks
