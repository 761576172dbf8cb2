"""Compares a call's arguments with those in a rule."""

from collections.abc import Iterator

from lanes.trajectory.rules.model import Match
from lanes.trajectory.texts import pattern
from lanes.trajectory.values import MISSING, Json, Object, brief, look_up, printed

_VERBS = {"exact": "expected", "partial": "expected it to hold", "regex": "expected it to match"}


def differences(wanted: Object, arguments: Json, match: Match) -> Iterator[str]:
    for path, expected in wanted.items():
        actual = look_up(arguments, path)
        if actual is MISSING:
            yield f"{path} is missing"
        elif not fits(expected, actual, match):
            yield f"{path} is {brief(actual)}, {_VERBS[match]} {brief(expected)}"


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
        return bool(pattern(printed(expected)).search(printed(actual)))
    if match == "partial" and expected not in (None, "") and (isinstance(expected, str) or isinstance(actual, str)):
        return printed(expected) in printed(actual)
    return printed(expected) == printed(actual)
