"""Matches the names of lanes, jobs and cells against a glob from the command line, such as `main/tests-*`."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase


def is_glob(target: str) -> bool:
    return "*" in target or "?" in target


def matches(name: str, glob: str) -> bool:
    """Return whether the name matches. Brackets stand for themselves, because the id of every cell has them."""
    return fnmatchcase(name, glob.replace("[", "[[]"))


def literal_start(glob: str) -> str:
    """Return the text before the glob's first wildcard."""
    return re.split(r"[*?]", glob, maxsplit=1)[0]


def expand_lane_globs(targets: Iterable[str], lanes: Collection[str]) -> tuple[str, ...]:
    """Return the targets with each glob that has no slash replaced by the lanes that it matches, if there are any."""
    expanded = []
    for target in targets:
        matching = []
        if is_glob(target) and "/" not in target and target not in lanes:
            matching = [lane for lane in lanes if matches(lane, target)]
        expanded += matching or [target]
    return tuple(expanded)
