"""Which lane, shard and worker runs each test.

The pytest plugin selects by this, and Lanes audits by it. A result never depends on the order of the inventory.
"""

from __future__ import annotations

import fnmatch
import heapq
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

LOCAL_ONLY = "local_only"  # stands in for the lane of such a test

_LEAST_MICROSECONDS = 1000  # even a test that takes no time has to be set up and reported
_PIECES_IN_A_PART = 16  # more pieces balance better; fewer keep a module and its fixtures in one process


class Rules(NamedTuple):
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


class Division(NamedTuple):
    lanes: dict[str, list[str]]  # every test that has exactly one lane
    disputed: dict[str, list[str]]  # any other test, with the lanes that claim it
    picked: list[str]  # this lane's, less what the filters leave out
    parts: list[list[str]]  # this shard's, for each worker


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """`*` and `?` match any character. Brackets are text, because ids are full of them."""
    alternatives = [fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns]
    return re.compile("|".join(alternatives) or "(?!)").match


def reaches_into(pattern: str, module: str) -> bool:
    """Whether it could match a test of a module or folder whose tests are unknown."""
    matches = matcher([pattern.partition("::")[0]])
    return bool(matches(module) or matches(module + "/") or pattern.startswith(module + "/"))


def divide(rules: Rules, tests: Iterable[str], skipped_modules: Collection[str] = (), call: int = 1) -> Division:
    """A skipped module counts as one test, so that exactly one process reports it."""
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
    index, shards = rules.shard
    share = deal(picked, shards, rules.shard_seconds)[index - 1]
    # Where a failed test has gone, it may have been renamed, and only the whole share proves that it passes now.
    if failed is not None and set(failed) <= set(picked):
        share = list(failed)  # even one that is now dealt to another shard, because the fix has added a test
    return Division(lanes, disputed, picked, deal(share, rules.workers, rules.worker_seconds))


def _lane_of_module(rules: Rules, module: str) -> str:
    for lane, patterns in rules.split.items():
        if any(reaches_into(pattern, module) for pattern in patterns if not pattern.startswith("*::")):
            return lane
    return rules.rest or next(iter(rules.split))


def deal(names: Iterable[str], count: int, seconds: Mapping[str, float]) -> list[list[str]]:
    """Sorted parts that take about equally long. A name with no recorded time counts as an average one."""
    ordered = sorted(names)
    if count == 1:
        return [ordered]
    # Whole numbers add up the same on every machine and Python version.
    known = {name: int(seconds[name] * 1e6) + _LEAST_MICROSECONDS for name in ordered if name in seconds}
    average = sum(known.values()) // len(known) if known else 1
    weights = [known.get(name, average) for name in ordered]
    pieces = _pieces(ordered, weights, sum(weights) // (count * _PIECES_IN_A_PART))
    parts: list[list[str]] = [[] for _ in range(count)]
    loads = [(0, index) for index in range(count)]
    for weight, piece in sorted(pieces, key=lambda weighed: -weighed[0]):
        load, index = loads[0]
        parts[index] += piece
        heapq.heapreplace(loads, (load + weight, index))
    return [sorted(part) for part in parts]


def _pieces(names: Sequence[str], weights: Sequence[int], heaviest: int) -> list[tuple[int, list[str]]]:
    """Neighbours from one file, with their weight together."""
    pieces: list[tuple[int, list[str]]] = []
    previous = None
    for name, weight in zip(names, weights):
        file = name.partition("::")[0]
        if file != previous or pieces[-1][0] + weight > heaviest:
            pieces.append((0, []))
        total, piece = pieces[-1]
        piece.append(name)
        pieces[-1], previous = (total + weight, piece), file
    return pieces
