"""Compares a call's arguments with those in a rule."""

import re
from collections.abc import Iterator

from lanes.trajectory.display_text import preview
from lanes.trajectory.json_values import MISSING, Json, Object, look_up, objects, to_text
from lanes.trajectory.regex import pattern
from lanes.trajectory.rules.rule_spec import Match

_VERBS = {"exact": "expected", "partial": "expected it to hold", "regex": "expected it to match"}


def differences(wanted: Object, arguments: Json, match: Match) -> Iterator[str]:
    for path, expected in wanted.items():
        actual = look_up(arguments, path)
        if actual is MISSING:
            yield f"{path} is missing"
        elif not fits(expected, actual, match):
            yield f"{path} is {preview(actual)}, {_VERBS[match]} {preview(expected)}"


def blind_spots(wanted: Object, arguments: Json, match: Match) -> Iterator[str]:
    """Where a rule has another shape than the call, and so may miss the very thing that it forbids."""
    for path, expected in wanted.items():
        actual = look_up(arguments, path)
        if actual is MISSING:
            for start in (path[: dot.start()] for dot in re.finditer(r"\.", path)):
                if objects(look_up(arguments, start)):
                    yield f"{start} is a list, which {path} does not enter. Nest it, as in 'edits: {{path: a}}'"
        elif isinstance(expected, dict):
            for member in objects(actual) or [actual]:
                yield from blind_spots(expected, member, match)
        elif isinstance(expected, list) and isinstance(actual, str):
            yield f"{path} is a text, not a list. To forbid each of several texts, give each its own rule"
        elif isinstance(actual, list) and fits(expected, " ".join(map(to_text, actual)), match):
            yield f"{path} is a list, whose items together have {preview(expected)}. Write that as a list too"


def fits(expected: Json, actual: Json, match: Match) -> bool:
    """Single values compare as printed text, so 1 equals "1"."""
    exact = match == "exact"
    if isinstance(expected, dict) and isinstance(actual, dict):
        if exact and expected.keys() != actual.keys():
            return False
        return not any(differences(expected, actual, match))
    if isinstance(expected, list) and isinstance(actual, list):
        if exact:
            return len(expected) == len(actual) and all(map(fits, expected, actual, [match] * len(actual)))
        return all(any(fits(item, member, match) for member in actual) for item in expected)
    if isinstance(actual, list) and not exact and any(fits(expected, member, match) for member in actual):
        return True
    if isinstance(expected, dict | list):
        return False
    if match == "regex":
        return bool(pattern(to_text(expected)).search(to_text(actual)))
    if match == "partial" and expected not in (None, "") and (isinstance(expected, str) or isinstance(actual, str)):
        return to_text(expected) in to_text(actual)
    return to_text(expected) == to_text(actual)
